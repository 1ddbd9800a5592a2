"""Inner products of the unit columns of a dense Phi, real or complex."""

from divsbl._kernels.blas cimport gemm
from divsbl._kernels.design cimport Dictionary
from divsbl._kernels.scalars cimport zdouble


cdef inline void correlate(const Dictionary* d, int first, int count, int k, const double* x,
                           double* out) noexcept nogil:
    """out (count, k) = Phi[:, first:first + count]^H x, for x (M, k)."""
    cdef const double* columns = column_of(d, first)
    if d.width == 1:
        gemm(c"C", c"N", count, k, d.M, 1, columns, d.M, x, d.M, 0, out, count)
    else:
        gemm(c"C", c"N", count, k, d.M, 1, <const zdouble*> columns, d.M, <const zdouble*> x, d.M,
             0, <zdouble*> out, count)


cdef inline const double* column_of(const Dictionary* d, Py_ssize_t j) noexcept nogil:
    return <const double*> d.Phi + j * d.M * d.width


cdef inline zdouble inner(const Dictionary* d, int i, int j) noexcept nogil:
    """Phi[:, i]^H Phi[:, j]."""
    cdef zdouble product = 0
    correlate(d, i, 1, 1, column_of(d, j), <double*> &product)
    return product
