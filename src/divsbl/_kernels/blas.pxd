from divsbl._kernels.scalars cimport number, scalar


cdef void gemm(char op_a, char op_b, int m, int n, int k, double alpha, const number* A, int lda,
               const number* B, int ldb, double beta, number* C, int ldc) noexcept nogil
cdef void herk(char op, int n, int k, const number* A, int lda, number* C, int ldc) noexcept nogil
cdef void fill_gram(int m, int n, const scalar* A, scalar* G) noexcept nogil
cdef void solve_lower(char op, int m, int n, const number* R, int ldr, number* B,
                      int ldb) noexcept nogil
cdef void multiply_lower(char side, char op, int m, int n, const scalar* R, int ldr, scalar* B,
                         int ldb) noexcept nogil
cdef int cholesky(int n, number* A, int lda) noexcept nogil
cdef void invert_lower(int n, number* R, int ldr) noexcept nogil
cdef double dot(Py_ssize_t n, const double* x, const double* y) noexcept nogil
cdef double norm(int n, const scalar* x) noexcept nogil
cdef double energy(Py_ssize_t n, const number* x) noexcept nogil
