from divsbl._kernels.arena cimport Arena
from divsbl._kernels.design cimport Dictionary
from divsbl._kernels.products cimport Products


cdef struct Matrix:
    const Dictionary* d
    float* vectors  # (M + N, n) both sides of a product in single precision


cdef void allocate_matrix(Matrix* matrix, const Dictionary* d, int n, Arena* arena) noexcept nogil
cdef Products double_products(Matrix* matrix) noexcept nogil
cdef Products single_products(Matrix* matrix) noexcept nogil
