from divsbl._default.inference cimport Problem
from divsbl._kernels.arena cimport Arena
from divsbl._kernels.blas cimport blas_int


cdef struct Span:
    int rank            # negative until Phi has been factored
    bint has_gap        # the rank is plain: no pivot lies near the cut-off
    void* factor        # (k, k) the pivoted Cholesky factor of the smaller Gram matrix
    blas_int* pivot     # (k,) counting from one
    double* work        # (2k,)
    void* vectors       # 2 of (k, T)
    void* residual      # (M, T)


cdef void allocate_span(Span* span, const Problem* problem, Arena* arena) noexcept nogil
cdef int count_zero_rows(const Problem* problem) noexcept nogil
cdef void fit_least_squares(Span* span, Problem* problem) noexcept nogil
