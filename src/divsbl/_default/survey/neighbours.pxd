"""Near-parallel neighbours have correlated errors in z, which a prior would mistake for signal."""

from divsbl._kernels.blas cimport dot
from divsbl._kernels.design cimport Dictionary
from divsbl._kernels.scalars cimport power


cdef inline void measure_neighbours(const Dictionary* d, double* distinct) noexcept nogil:
    """Fill `Problem.distinct` for a dense Phi."""
    cdef Py_ssize_t n = <Py_ssize_t> d.M * d.width, i, j
    cdef const double* column
    cdef double along, across
    distinct[0] = 0
    for j in range(1, d.N):
        column = <const double*> d.Phi + j * n
        along, across = dot(n, column, column - n), 0
        for i in range(d.M if d.width == 2 else 0):
            across += column[2 * i + 1] * column[2 * i - n] - column[2 * i] * column[2 * i + 1 - n]
        distinct[j] = distinctness(along * along + across * across)


cdef inline double distinctness(double coherence) noexcept nogil:
    """The share of r to keep between two columns, from their squared inner product."""
    return max(1 - power(power(coherence)), 0)
