"""Level-1 BLAS for the methods that work one column at a time."""

from scipy.linalg.cython_blas cimport daxpy, ddot, zaxpy, zgemv

from divsbl._kernels.blas cimport blas_int
from divsbl._kernels.scalars cimport scalar


cdef inline scalar dot(blas_int n, const scalar* a, const scalar* b) noexcept nogil:
    """a^H b. Not by zdotc, whose return convention differs between builds of BLAS."""
    cdef blas_int one = 1
    cdef scalar alpha = 1, beta = 0, out = 0
    if scalar is double:
        out = ddot(&n, <scalar*> a, &one, <scalar*> b, &one)
    else:
        zgemv("C", &n, &one, &alpha, <scalar*> a, &n, <scalar*> b, &one, &beta, &out, &one)
    return out


cdef inline double sum_of(Py_ssize_t n, const double* a) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t j
    for j in range(n):
        total += a[j]
    return total


cdef inline void axpy(blas_int n, scalar alpha, const scalar* x, scalar* y) noexcept nogil:
    """y += alpha x."""
    cdef blas_int one = 1
    if scalar is double:
        daxpy(&n, &alpha, <scalar*> x, &one, y, &one)
    else:
        zaxpy(&n, &alpha, <scalar*> x, &one, y, &one)


cdef inline double row_energy(int T, int width, const void* A, Py_ssize_t row,
                              Py_ssize_t ld) noexcept nogil:
    """||A[row]||^2 for a column-major A (ld, T) whose entries are `width` doubles."""
    cdef const double* parts = <const double*> A + row * width
    cdef double total = 0
    cdef Py_ssize_t t, k
    for t in range(T):
        for k in range(width):
            total += parts[t * ld * width + k] * parts[t * ld * width + k]
    return total


cdef inline int ascending(const void* a, const void* b) noexcept nogil:
    """The order of doubles, for qsort."""
    cdef double left = (<const double*> a)[0], right = (<const double*> b)[0]
    return (left > right) - (left < right)
