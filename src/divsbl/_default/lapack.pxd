"""The two factorisations that only the default solver needs. Matrices are column-major."""

from scipy.linalg cimport cython_lapack as lapack

from divsbl._kernels.blas cimport blas_int
from divsbl._kernels.scalars cimport scalar


cdef inline int pivoted_cholesky(blas_int n, scalar* A, blas_int* pivot, double tol,
                                 double* work) noexcept nogil:
    """Factor P^T A P = L L^H in place until the pivots fall to `tol`, and return the rank."""
    cdef blas_int rank, info
    if scalar is double:
        lapack.dpstrf("L", &n, A, &n, pivot, &rank, &tol, work, &info)
    else:
        lapack.zpstrf("L", &n, A, &n, pivot, &rank, &tol, work, &info)
    return rank


cdef inline double svd_work(double m, double n, int width) noexcept nogil:
    """The doubles that `svd` needs: LAPACK's bounds, and room for its blocks."""
    return 4 * min(m, n) ** 2 + 200 * (m + n) + (width - 1) * (5 * min(m, n) ** 2 + 2 * m * n)


cdef inline int svd(blas_int m, blas_int n, scalar* A, double* s, scalar* U, scalar* Vh,
                    double* work) noexcept nogil:
    """A (m, n) = U diag(s) Vh, with k = min(m, n) columns of U. A is lost. Return LAPACK's info."""
    cdef blas_int k = min(m, n), info, length = <blas_int> (2.0 * k * k + 90.0 * (m + n))
    cdef double* rest = work + 8 * k
    if scalar is double:
        length *= 2
        lapack.dgesdd("S", &m, &n, A, &m, s, U, &m, Vh, &k, rest, &length, <blas_int*> work, &info)
    else:
        lapack.zgesdd("S", &m, &n, A, &m, s, U, &m, Vh, &k, <scalar*> rest, &length,
                      rest + 2 * <Py_ssize_t> length, <blas_int*> work, &info)
    return info
