"""Inner products of the unit columns of a dense Phi, real or complex."""

from divsbl._kernels.blas cimport gemm
from divsbl._kernels.design cimport Dictionary
from divsbl._kernels.scalars cimport zdouble


cdef inline void multiply(const Dictionary* d, const double* A, int count, const double* x,
                          double* out) noexcept nogil:
    """out (count,) = A^H x, for A (M, count) and x (M,) of the type of Phi."""
    if d.width == 1:
        gemm(c"C", c"N", count, 1, d.M, 1, A, d.M, x, d.M, 0, out, count)
    else:
        gemm(c"C", c"N", count, 1, d.M, 1, <const zdouble*> A, d.M, <const zdouble*> x, d.M, 0,
             <zdouble*> out, count)


cdef inline const double* column_of(const Dictionary* d, Py_ssize_t j) noexcept nogil:
    return <const double*> d.Phi + j * d.M * d.width


cdef inline zdouble inner(const Dictionary* d, int i, int j) noexcept nogil:
    """Phi[:, i]^H Phi[:, j]."""
    cdef zdouble product = 0
    multiply(d, column_of(d, i), 1, column_of(d, j), <double*> &product)
    return product
