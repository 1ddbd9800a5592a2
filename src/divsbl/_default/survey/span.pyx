"""What least squares says of y: which rows hold nothing new, and how small the noise must be.

Zero, repeated and projected rows leave y exactly inside a smaller space, which would read as proof
of no noise. They change no posterior at a given noise, so it is enough not to count them.
"""

from libc.string cimport memcpy

from divsbl._default.lapack cimport pivoted_cholesky
from divsbl._kernels.arena cimport take, take_doubles
from divsbl._kernels.blas cimport blas_int, cholesky, energy, gemm, herk, solve_lower
from divsbl._kernels.design cimport Dictionary
from divsbl._kernels.scalars cimport power, real, scalar, zdouble

# Shares of a squared norm. The first admits a projection that was made in single precision.
cdef double NEGLIGIBLE = 1e-12
cdef double GAP = 1e4


cdef void allocate_span(Span* span, const Problem* problem, Arena* arena) noexcept nogil:
    cdef const Dictionary* d = problem.d
    cdef double k = min(d.M, d.N)
    cdef size_t size = sizeof(double) * d.width
    span.rank, span.factor = -1, take(arena, k * k, size)
    span.pivot = <blas_int*> take(arena, k, sizeof(blas_int))
    span.work = take_doubles(arena, 2 * k)
    span.vectors = take(arena, 2 * k * problem.T, size)
    span.residual = take(arena, <double> d.M * problem.T, size)


cdef int count_zero_rows(const Problem* problem) noexcept nogil:
    """The rows that are zero in both y and a dense Phi. Cost: O(M), and O(N) for each of them."""
    cdef const Dictionary* d = problem.d
    cdef int count = 0, i
    for i in range(d.M if d.Phi else 0):
        count += is_zero(d, problem.y, problem.T, i) and is_zero(d, <double*> d.Phi, d.N, i)
    return count


cdef bint is_zero(const Dictionary* d, const double* A, Py_ssize_t n, Py_ssize_t i) noexcept nogil:
    """Whether row i of A (M, n) is."""
    cdef Py_ssize_t j
    for j in range(n):
        if A[(i + j * d.M) * d.width] or A[(i + j * d.M + 1) * d.width - 1]:
            return False
    return True


cdef void fit_least_squares(Span* span, Problem* problem) noexcept nogil:
    """Set `rows`, `spare` and `least_misfit`. Cost: a Gram matrix and its factor, once.

    With full column rank, a y inside Phi's range has one exact x, and every row counts.
    """
    cdef const Dictionary* d = problem.d
    cdef double outside
    if d.width == 1:
        outside = project(span, d, problem.T, problem.y)
    else:
        outside = project(span, d, problem.T, <const zdouble*> problem.y)
    if span.rank < d.N and span.has_gap and outside < NEGLIGIBLE * GAP * d.M:
        problem.rows = span.rank
    problem.spare, problem.least_misfit = problem.rows - span.rank, outside


cdef double project(Span* span, const Dictionary* d, int T, const scalar* y) noexcept nogil:
    """The squared residual of a signal: from least squares if Phi is tall, and otherwise from
    predicting the dependent rows by the others.
    """
    cdef Py_ssize_t M = d.M, k = min(d.M, d.N), i, t
    cdef scalar* L = <scalar*> span.factor
    cdef scalar* b = <scalar*> span.vectors
    cdef scalar* pivoted = b + k * T
    cdef scalar* residual = <scalar*> span.residual
    cdef const scalar* Phi = <const scalar*> d.Phi
    if span.rank < 0:
        factor(span, d, L)
    memcpy(residual, y, sizeof(scalar) * M * T)
    if d.N < M:
        gemm(c"C", c"N", k, T, M, 1, Phi, M, y, M, 0, b, k)
    else:
        b = residual
    for t in range(T):
        for i in range(k):
            pivoted[i + t * k] = b[span.pivot[i] - 1 + t * k]
    solve_lower(c"N", span.rank, T, L, k, pivoted, k)
    if d.N < M:
        solve_lower(c"C", span.rank, T, L, k, pivoted, k)
        for t in range(T):
            for i in range(k):
                b[span.pivot[i] - 1 + t * k] = pivoted[i + t * k] if i < span.rank else 0
        gemm(c"N", c"N", M, T, k, -1, Phi, M, b, k, 1, residual, M)
        return energy(M * T, residual) / T
    for t in range(T):
        memcpy(residual + t * (k - span.rank), pivoted + span.rank + t * k,
               sizeof(scalar) * (k - span.rank))
    if span.rank < k:
        gemm(c"N", c"N", k - span.rank, T, span.rank, -1, L + span.rank, k, pivoted, k, 1,
             residual, k - span.rank)
    return energy((k - span.rank) * T, residual) / T


cdef void factor(Span* span, const Dictionary* d, scalar* L) noexcept nogil:
    cdef Py_ssize_t k = min(d.M, d.N), i
    cdef double top = 0
    if d.gram and d.N < d.M and has_full_rank(span, k, <scalar*> d.gram, L):
        return
    if d.N >= d.M:
        herk(c"N", d.M, d.N, <const scalar*> d.Phi, d.M, L, d.M)
    elif d.gram:
        memcpy(L, d.gram, sizeof(scalar) * k * k)
    else:
        herk(c"C", d.N, d.M, <const scalar*> d.Phi, d.M, L, d.N)
    for i in range(k):
        top = max(top, real(L[i * (k + 1)]))
    span.rank = pivoted_cholesky(k, L, span.pivot, NEGLIGIBLE * top, span.work)
    span.has_gap = power(L[(span.rank - 1) * (k + 1)]) > NEGLIGIBLE * GAP * top


cdef bint has_full_rank(Span* span, Py_ssize_t k, const scalar* gram, scalar* L) noexcept nogil:
    """Factor a Gram matrix of unit columns without pivots, which takes half the time."""
    cdef Py_ssize_t i
    for i in range(k):
        memcpy(L + i * (k + 1), gram + i * (k + 1), sizeof(scalar) * (k - i))
    if cholesky(k, L, k):
        return False
    for i in range(k):
        if not power(L[i * (k + 1)]) > 1e-4:  # without pivots, a small one may hide a smaller
            return False
        span.pivot[i] = i + 1
    span.rank, span.has_gap = k, True
    return True
