"""A dictionary's matrix as `Products`, in double or in single precision."""

from libc.math cimport sqrt

from divsbl._kernels.arena cimport take
from divsbl._kernels.blas cimport energy, gemm
from divsbl._kernels.scalars cimport number, zdouble, zfloat
from divsbl._kernels.status cimport OK, Status


cdef enum:
    FEW = 3  # up to this many columns, reading Phi for each is quicker than BLAS's packing of it


cdef void allocate_matrix(Matrix* matrix, const Dictionary* d, int n, Arena* arena) noexcept nogil:
    """Set up for single-precision products with up to n columns, if `d` has a copy for them."""
    matrix.d = d
    if d.narrow:
        matrix.vectors = <float*> take(arena, (<double> d.M + d.N) * d.width * n, sizeof(float))


cdef Products double_products(Matrix* matrix) noexcept nogil:
    return Products(apply_double, matrix)


cdef Products single_products(Matrix* matrix) noexcept nogil:
    return Products(apply_single, matrix) if matrix.vectors else double_products(matrix)


cdef Status apply_double(void* context, bint adjoint, int n, const double* x,
                         double* out) noexcept nogil:
    cdef const Dictionary* d = (<Matrix*> context).d
    if d.width == 1:
        multiply(d, <const double*> d.Phi, adjoint, n, x, out)
    else:
        multiply(d, <const zdouble*> d.Phi, adjoint, n, <const zdouble*> x, <zdouble*> out)
    return OK


cdef Status apply_single(void* context, bint adjoint, int n, const double* x,
                         double* out) noexcept nogil:
    cdef const Dictionary* d = (<Matrix*> context).d
    cdef Py_ssize_t n_given = <Py_ssize_t> (d.M if adjoint else d.N) * d.width * n, i
    cdef float* given = (<Matrix*> context).vectors
    cdef float* product = given + n_given
    cdef double size = max(sqrt(energy(n_given, x)), 1e-200), unit = 1 / size  # keeps x in range
    for i in range(n_given):
        given[i] = <float> (unit * x[i])
    if d.width == 1:
        multiply(d, <const float*> d.narrow, adjoint, n, <const float*> given, product)
    else:
        multiply(d, <const zfloat*> d.narrow, adjoint, n, <const zfloat*> given, <zfloat*> product)
    for i in range(<Py_ssize_t> (d.N if adjoint else d.M) * d.width * n):
        out[i] = size * product[i]
    return OK


cdef void multiply(const Dictionary* d, const number* Phi, bint adjoint, int n, const number* x,
                   number* out) noexcept nogil:
    cdef int rows = d.N if adjoint else d.M, inner = d.M + d.N - rows
    cdef int together = n if n > FEW else 1
    cdef Py_ssize_t k
    for k in range(n // together):
        gemm(c"C" if adjoint else c"N", c"N", rows, together, inner, 1, Phi, d.M, x + k * inner,
             inner, 0, out + k * rows, rows)
