from divsbl._kernels.scalars cimport number, scalar

include "blas_int.pxi"


cdef void gemm(char op_a, char op_b, blas_int m, blas_int n, blas_int k, double alpha,
               const number* A, blas_int lda, const number* B, blas_int ldb, double beta, number* C,
               blas_int ldc) noexcept nogil
cdef void herk(char op, blas_int n, blas_int k, const number* A, blas_int lda, number* C,
               blas_int ldc) noexcept nogil
cdef void fill_gram(blas_int m, blas_int n, const scalar* A, scalar* G) noexcept nogil
cdef void solve_lower(char op, blas_int m, blas_int n, const number* R, blas_int ldr, number* B,
                      blas_int ldb) noexcept nogil
cdef void multiply_lower(char side, char op, blas_int m, blas_int n, const scalar* R, blas_int ldr,
                         scalar* B, blas_int ldb) noexcept nogil
cdef int cholesky(blas_int n, number* A, blas_int lda) noexcept nogil
cdef void invert_lower(blas_int n, number* R, blas_int ldr) noexcept nogil
cdef double dot(Py_ssize_t n, const double* x, const double* y) noexcept nogil
cdef double norm(blas_int n, const scalar* x) noexcept nogil
cdef double energy(Py_ssize_t n, const number* x) noexcept nogil
