"""Python-callable twins of the kernels, for the tests. Only `-Dtwins=true` builds them."""

from divsbl._kernels cimport blas, scalars
from divsbl._kernels.scalars cimport number


def median(double[::1] a):
    return scalars.median(a.shape[0], &a[0])


def solve_normal(number[::1, :] A, number[::1, :] b, number[::1, :] R, number[::1, :] x):
    """x = (A^H A)^-1 A^H b by four wrappers, with room R (n, n). Return ||x||^2."""
    cdef int m = A.shape[0], n = A.shape[1], T = b.shape[1]
    blas.herk(c"C", n, m, &A[0, 0], m, &R[0, 0], n)
    blas.cholesky(n, &R[0, 0], n)
    blas.gemm(c"C", c"N", n, T, m, 1, &A[0, 0], m, &b[0, 0], m, 0, &x[0, 0], n)
    blas.solve_lower(c"N", n, T, &R[0, 0], n, &x[0, 0], n)
    blas.solve_lower(c"C", n, T, &R[0, 0], n, &x[0, 0], n)
    return blas.energy(n * T, &x[0, 0])
