"""Step 6 of Algorithm 1: one block's variances, entry by entry, each using the newest values.

The paper's update is sqrt(gamma_j) = (T + sqrt(T^2 + 4A)) / 2. Here C is the second moment
G^-1 (Sigma + mu mu^H) G^-1, and the same formula gives the `growth` of sqrt(gamma_j), its new
value over its old, with no division by a variance that is on its way to zero. With P = B^-1:

    A = P_jj C_jj,    T = Re sum_(k != j) P_jk C_kj / growth_k.
"""

from libc.math cimport sqrt

from divsbl._kernels.scalars cimport conj, power, real


cdef inline double positive_root(double T, double A) noexcept nogil:
    """Solve g^2 = T g + A without cancellation. Rounding must not make g zero: it is a divisor."""
    cdef double radical
    A = max(A, 1e-30)
    radical = sqrt(T * T + 4 * A)
    return (T + radical) / 2 if T > 0 else 2 * A / (radical - T)


cdef void ar1_growth(int L, scalar r, const scalar* C, double* growth) noexcept nogil:
    """Fill `growth` (L,) for an AR(1) B, whose inverse is tridiagonal. Cost: O(L)."""
    cdef double unit = 1 / (1 - power(r)), A, T
    cdef Py_ssize_t j, at
    for j in range(L):
        at = j * (L + 1)
        A = real(C[at]) * (1 + power(r) * ((j > 0) + (j < L - 1) - 1))
        T = 0
        if j > 0:
            T -= real(r * C[at - 1]) / growth[j - 1]
        if j < L - 1:
            T -= real(conj(r) * C[at + 1])
        growth[j] = positive_root(T * unit, A * unit)


cdef void dense_growth(int L, const scalar* P, const scalar* C, double* growth) noexcept nogil:
    """Fill `growth` (L,) for any P = B^-1. Cost: O(L^2)."""
    cdef Py_ssize_t j, k
    cdef double T
    for j in range(L):
        T = 0
        for k in range(L):
            if k != j:
                T += real(conj(P[k + j * L]) * C[k + j * L]) / (growth[k] if k < j else 1)
        growth[j] = positive_root(T, real(P[j * (L + 1)]) * real(C[j * (L + 1)]))
