"""One fused wrapper per BLAS or LAPACK routine.

Matrices are column-major, triangles are lower, and `op` is c"N" or c"C" (conjugate transpose).
"""

from libc.math cimport sqrt
from scipy.linalg cimport cython_blas as blas, cython_lapack as lapack

from divsbl._kernels.scalars cimport cloned, conj, number, part, scalar, zdouble, zfloat


cdef void gemm(char op_a, char op_b, blas_int m, blas_int n, blas_int k, double alpha,
               const number* A, blas_int lda, const number* B, blas_int ldb, double beta, number* C,
               blas_int ldc) noexcept nogil:
    """C (m, n) = alpha op_a(A) @ op_b(B) + beta C, with inner size k."""
    cdef number a = <number> alpha, b = <number> beta
    cdef number* left = <number*> A
    cdef number* right = <number*> B
    if n == 1 and k > 0 and op_b == c"N":  # gemv skips the packing of A
        if op_a == c"N":
            gemv(op_a, m, k, a, left, lda, right, b, C)
        else:
            gemv(op_a, k, m, a, left, lda, right, b, C)
    elif number is float:
        blas.sgemm(&op_a, &op_b, &m, &n, &k, &a, left, &lda, right, &ldb, &b, C, &ldc)
    elif number is double:
        blas.dgemm(&op_a, &op_b, &m, &n, &k, &a, left, &lda, right, &ldb, &b, C, &ldc)
    elif number is zfloat:
        blas.cgemm(&op_a, &op_b, &m, &n, &k, &a, left, &lda, right, &ldb, &b, C, &ldc)
    else:
        blas.zgemm(&op_a, &op_b, &m, &n, &k, &a, left, &lda, right, &ldb, &b, C, &ldc)


cdef void gemv(char op, blas_int m, blas_int n, number alpha, number* A, blas_int lda, number* x,
               number beta, number* y) noexcept nogil:
    """y = alpha op(A) @ x + beta y, for A (m, n)."""
    cdef blas_int one = 1
    if number is float:
        blas.sgemv(&op, &m, &n, &alpha, A, &lda, x, &one, &beta, y, &one)
    elif number is double:
        blas.dgemv(&op, &m, &n, &alpha, A, &lda, x, &one, &beta, y, &one)
    elif number is zfloat:
        blas.cgemv(&op, &m, &n, &alpha, A, &lda, x, &one, &beta, y, &one)
    else:
        blas.zgemv(&op, &m, &n, &alpha, A, &lda, x, &one, &beta, y, &one)


cdef void herk(char op, blas_int n, blas_int k, const number* A, blas_int lda, number* C,
               blas_int ldc) noexcept nogil:
    """Lower triangle of C (n, n) = op(A) @ op(A)^H, with inner size k."""
    cdef float one_f = 1, zero_f = 0
    cdef double one = 1, zero = 0
    if number is float:
        blas.ssyrk("L", &op, &n, &k, &one_f, <number*> A, &lda, &zero_f, C, &ldc)
    elif number is double:
        blas.dsyrk("L", &op, &n, &k, &one, <number*> A, &lda, &zero, C, &ldc)
    elif number is zfloat:
        blas.cherk("L", &op, &n, &k, &one_f, <number*> A, &lda, &zero_f, C, &ldc)
    else:
        blas.zherk("L", &op, &n, &k, &one, <number*> A, &lda, &zero, C, &ldc)


cdef void fill_gram(blas_int m, blas_int n, const scalar* A, scalar* G) noexcept nogil:
    """G (n, n) = A^H @ A for A (m, n), both triangles."""
    cdef Py_ssize_t i, j
    herk(c"C", n, m, A, m, G, n)
    for j in range(n):
        for i in range(j):
            G[i + j * n] = conj(G[j + i * n])


cdef void solve_lower(char op, blas_int m, blas_int n, const number* R, blas_int ldr, number* B,
                      blas_int ldb) noexcept nogil:
    """B (m, n) = op(R)^-1 @ B."""
    cdef number one = 1
    if number is float:
        blas.strsm("L", "L", &op, "N", &m, &n, &one, <number*> R, &ldr, B, &ldb)
    elif number is double:
        blas.dtrsm("L", "L", &op, "N", &m, &n, &one, <number*> R, &ldr, B, &ldb)
    elif number is zfloat:
        blas.ctrsm("L", "L", &op, "N", &m, &n, &one, <number*> R, &ldr, B, &ldb)
    else:
        blas.ztrsm("L", "L", &op, "N", &m, &n, &one, <number*> R, &ldr, B, &ldb)


cdef void multiply_lower(char side, char op, blas_int m, blas_int n, const scalar* R, blas_int ldr,
                         scalar* B, blas_int ldb) noexcept nogil:
    """B (m, n) = op(R) @ B for side c"L", or B @ op(R) for side c"R"."""
    cdef scalar one = 1
    if scalar is double:
        blas.dtrmm(&side, "L", &op, "N", &m, &n, &one, <scalar*> R, &ldr, B, &ldb)
    else:
        blas.ztrmm(&side, "L", &op, "N", &m, &n, &one, <scalar*> R, &ldr, B, &ldb)


cdef int cholesky(blas_int n, number* A, blas_int lda) noexcept nogil:
    """Factor A = R R^H in place, and return LAPACK's info, which can be 0 on NaN."""
    cdef blas_int info
    if number is float:
        lapack.spotrf("L", &n, A, &lda, &info)
    elif number is double:
        lapack.dpotrf("L", &n, A, &lda, &info)
    elif number is zfloat:
        lapack.cpotrf("L", &n, A, &lda, &info)
    else:
        lapack.zpotrf("L", &n, A, &lda, &info)
    return info


cdef void invert_lower(blas_int n, number* R, blas_int ldr) noexcept nogil:
    """R = R^-1, for a Cholesky factor R, which is never singular."""
    cdef blas_int info
    if number is float:
        lapack.strtri("L", "N", &n, R, &ldr, &info)
    elif number is double:
        lapack.dtrtri("L", "N", &n, R, &ldr, &info)
    elif number is zfloat:
        lapack.ctrtri("L", "N", &n, R, &ldr, &info)
    else:
        lapack.ztrtri("L", "N", &n, R, &ldr, &info)


cdef double dot(Py_ssize_t n, const double* x, const double* y) noexcept nogil:
    """x @ y. A loop, like `energy`: it wakes no BLAS thread."""
    return sum_products(n, x, y)


cdef double norm(blas_int n, const scalar* x) noexcept nogil:
    """||x||, in any units: nrm2 takes over where the plain sum of squares leaves its range."""
    cdef double total = energy(n, x)
    cdef blas_int one = 1
    if 1e-280 < total < 1e280 or total != total:
        return sqrt(total)
    if scalar is double:
        return blas.dnrm2(&n, <scalar*> x, &one)
    else:
        return blas.dznrm2(&n, <scalar*> x, &one)


cdef double energy(Py_ssize_t n, const number* x) noexcept nogil:
    """||x||^2. A loop beats a BLAS call at the lengths of one column."""
    if number is zfloat or number is zdouble:
        n *= 2
    if number is float or number is zfloat:
        return sum_products(n, <const float*> x, <const float*> x)
    else:
        return sum_products(n, <const double*> x, <const double*> x)


cdef cloned sum_products(Py_ssize_t n, const part* x, const part* y) noexcept nogil:
    # Eight running sums vectorise without licence to reorder additions.
    cdef part[8] sums = [0, 0, 0, 0, 0, 0, 0, 0]
    cdef double total = 0
    cdef Py_ssize_t i, k
    for i in range(n // 8):
        for k in range(8):
            sums[k] += x[8 * i + k] * y[8 * i + k]
    for i in range(n - n % 8, n):
        total += x[i] * y[i]
    return total + (((sums[0] + sums[4]) + (sums[2] + sums[6]))
                    + ((sums[1] + sums[5]) + (sums[3] + sums[7])))
