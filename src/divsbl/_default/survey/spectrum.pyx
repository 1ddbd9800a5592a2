"""The directions in which a Gaussian x and white noise are both diagonal.

x = F u with u ~ N(0, v I). For a WHITE x, F = diag(size). The other shapes also sum u along x, from
a level and a slope that are free. Direction i of y then has the variance noise + v s_i^2.
"""

from libc.math cimport sqrt

from divsbl._default.inference cimport row_scale_at, size_at
from divsbl._default.lapack cimport svd, svd_work
from divsbl._kernels.arena cimport take, take_doubles
from divsbl._kernels.blas cimport dot, energy, gemm
from divsbl._kernels.design cimport Dictionary
from divsbl._kernels.scalars cimport power, scalar, zdouble

cdef double FREE = 1e4        # the deviation of a free level or slope, over that of a step
cdef double ROUNDING = 1e-15  # singular values under this share of the largest, times sqrt(k)
cdef double GAP = 1e-10       # and those over this share are clear of them


cdef void allocate_spectrum(Spectrum* g, const Problem* problem, Arena* arena) noexcept nogil:
    cdef const Dictionary* d = problem.d
    cdef double k = min(d.M, d.N)
    cdef size_t size = sizeof(double) * d.width
    if g.power:
        return
    g.A, g.U = take(arena, <double> d.M * d.N, size), take(arena, k * d.M, size)
    g.basis, g.b = take(arena, k * d.N, size), take(arena, k * problem.T, size)
    g.work = take_doubles(arena, svd_work(d.M, d.N, d.width) + (k + d.M) * problem.T * d.width)
    g.s, g.power = take_doubles(arena, k), take_doubles(arena, k)


cdef bint load_spectrum(Spectrum* g, const Problem* problem, Shape shape) noexcept nogil:
    """Fill `g`, and say whether that worked. Cost: O(M N min(M, N)), or O(M^2 T) if it was kept."""
    cdef bint is_real = problem.d.width == 1
    if not (g.is_kept and g.shape == shape and g.size == problem.size and not problem.row_scale):
        g.shape, g.size, g.is_kept = shape, problem.size, False
        if not (decompose(g, problem, <double*> g.A) if is_real
                else decompose(g, problem, <zdouble*> g.A)):
            return False
        g.is_kept = not problem.row_scale
    g.rank = <int> min(problem.d.N, problem.rows)
    while g.s[g.rank - 1] < ROUNDING * sqrt(min(problem.d.M, problem.d.N)) * g.s[0]:
        g.rank -= 1
    if is_real:
        project(g, problem, <double*> g.work)
    else:
        project(g, problem, <zdouble*> g.work)
    return True


cdef bint decompose(Spectrum* g, const Problem* problem, scalar* A) noexcept nogil:
    cdef Py_ssize_t M = problem.d.M, N = problem.d.N, k = min(M, N), i, j
    cdef const scalar* Phi = <const scalar*> problem.d.Phi
    cdef scalar* basis = <scalar*> g.basis
    for j in range(N):
        for i in range(M):
            A[i + j * M] = Phi[i + j * M] * (size_at(problem, j) * row_scale_at(problem, i))
    times_shape(g.shape, M, N, A, False)
    if svd(M, N, A, g.s, <scalar*> g.U, basis, g.work):
        return False
    times_shape(g.shape, k, N, basis, True)
    for j in range(N):
        for i in range(k):
            basis[i + j * k] = basis[i + j * k] * size_at(problem, j)
    return True


cdef void project(Spectrum* g, const Problem* problem, scalar* rest) noexcept nogil:
    cdef Py_ssize_t M = problem.d.M, k = min(M, problem.d.N), T = problem.T, i, t
    cdef scalar* b = <scalar*> g.b
    for i in range(M * T):
        rest[i] = (<const scalar*> problem.y)[i] * row_scale_at(problem, i % M)
    gemm(c"C", c"N", g.rank, T, M, 1, <scalar*> g.U, M, rest, M, 0, b, k)
    gemm(c"N", c"N", M, T, g.rank, -1, <scalar*> g.U, M, b, k, 1, rest, M)
    g.outside = energy(M * T, rest) / T if g.rank < problem.rows else 0
    for i in range(g.rank):
        g.power[i] = 0
        for t in range(T):
            g.power[i] += power(b[i + t * k]) / T


cdef int count_idle_rows(const Spectrum* g, const Problem* problem) noexcept nogil:
    """The SVD can tell dependent rows from weak directions where a Gram matrix cannot."""
    if (g.shape == WHITE and g.rank < problem.d.N and g.outside < power(GAP) * problem.d.M
            and g.s[g.rank - 1] > GAP * g.s[0] and not problem.row_scale):
        return <int> problem.rows - g.rank
    return 0


cdef void add_variance(const Spectrum* g, const Problem* problem, const double* within, double v,
                       double* variance) noexcept nogil:
    """Add each entry's variance, where u has `within` (rank,) in the directions of V, and v in the
    others. Cost: O(N rank).
    """
    cdef Py_ssize_t N = problem.d.N, width = problem.d.width, k = min(problem.d.M, N), i, j
    cdef const double* column
    cdef double unseen
    for j in range(N):
        column = <const double*> g.basis + j * k * width
        for i in range(g.rank * width):
            variance[j] += within[i >> (width - 1)] * column[i] * column[i]
        if g.rank < N:
            unseen = prior_variance(g, problem, j) - dot(g.rank * width, column, column)
            variance[j] += v * max(unseen, 0)


cdef void times_shape(Shape shape, Py_ssize_t m, Py_ssize_t N, scalar* A,
                      bint transposed) noexcept nogil:
    """A (m, N) = A @ F or A @ F^T, without `size`."""
    cdef Py_ssize_t sums = max(shape - OFFSET, 0), i, j
    cdef scalar total
    if shape == OFFSET:  # F = I + FREE 1 1^T / N
        for i in range(m):
            total = 0
            for j in range(N):
                total = total + A[i + j * m]
            for j in range(N):
                A[i + j * m] = A[i + j * m] + total * (FREE / N)
    if not transposed:
        for _ in range(sums):
            for i in range((N - 1) * m - 1, -1, -1):
                A[i] = A[i] + A[i + m]
    for i in range(sums * m):
        A[i] = A[i] * FREE
    if transposed:
        for _ in range(sums):
            for i in range(m, N * m):
                A[i] = A[i] + A[i - m]


cdef double prior_variance(const Spectrum* g, const Problem* problem, int j) noexcept nogil:
    """Entry j of diag(F F^T)."""
    cdef double n = j, size = power(size_at(problem, j))
    if g.shape < WALK:
        return size * (1 + (g.shape == OFFSET) * FREE * (FREE + 2) / problem.d.N)
    if g.shape == WALK:
        return size * (power(FREE) + n)
    return size * (power(FREE) * (power(n + 1) + power(n)) + (n - 1) * n * (2 * n - 1) / 6)
