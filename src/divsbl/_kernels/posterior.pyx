"""The Gaussian posterior of x, given its prior and the noise: the step that all methods share.

Write x = F u with F = diag(G_i K_i) and u white, and let A = Phi F / sqrt(noise), over the n
columns that are not pruned. Then u has covariance (I + A^H A)^-1 = I - H. Two forms compute it:

    wide, n > M:   R R^H = I + A A^H,  W = R^-1 A,  H = W^H W        2 M^2 n + M^3 / 3 flops
    tall, n <= M:  R R^H = I + A^H A,  W = R^-1,    I - H = W^H W    2 n^3 / 3 flops

Rows of unequal noise scale the rows of A. Their leverages then cost M^3 / 3 more flops in the wide
form, and 2 M n^2 in the tall form, which can no longer keep its Gram matrix.

Nothing divides by a variance, so variances may be as small as they like.
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport isfinite, log, sqrt
from libc.string cimport memcpy, memset

from divsbl._kernels.arena cimport take, take_doubles
from divsbl._kernels.blas cimport (
    cholesky, energy, fill_gram, gemm, herk, invert_lower, multiply_lower, solve_lower
)
from divsbl._kernels.blocks cimport (
    DIAGONAL, allocate_blocks, is_pruned, packed_size, root_times, times_root
)
from divsbl._kernels.scalars cimport cloned, number, part, power, real, zdouble, zfloat
from divsbl._kernels.status cimport BREAKDOWN, OK

# Single precision is kept while elimination leaves each pivot this share of its diagonal entry.
# About four digits of the results then hold.
cdef double SINGLE_PIVOT = 1e-3


cdef void allocate_posterior(Posterior* p, const Dictionary* d, int T, Structure structure,
                             Arena* arena) noexcept nogil:
    """Set up a zeroed `p`. If N <= M, call `add_gram` first, so that solves share that work."""
    cdef double M = d.M, N = d.N, side = min(M, N)
    cdef size_t size = sizeof(double) * d.width
    p.d, p.T = d, T
    allocate_blocks(&p.Sigma0, d, structure, arena)
    p.mean = take(arena, N * T, size)
    p.white = take(arena, N * T, size)
    p.gain = take_doubles(arena, N)
    p.residual = take(arena, M * T, size)
    p.vectors = take(arena, N * T, size)
    p.factor = take(arena, side * side, size)
    p.active = <int*> take(arena, N, sizeof(int))
    p.slot = <int*> take(arena, N, sizeof(int))
    if structure != DIAGONAL:
        p.spread = take(arena, packed_size(d), size)
    if N > M or d.gram == NULL:
        p.panel = take(arena, M * (N + T), size)
    p.gram = d.gram if d.gram else take(arena, side * side, size)
    if arena.status == OK:
        forget_gram(p)


cdef void allocate_leverage(Posterior* p, Arena* arena) noexcept nogil:
    """After `allocate_posterior`: make room for the work that a `row_scale` brings."""
    p.leverage = take_doubles(arena, p.d.M)
    if p.panel == NULL:
        p.panel = take(arena, p.d.M * (<double> p.d.N + p.T), sizeof(double) * p.d.width)


cdef void forget_gram(Posterior* p) noexcept nogil:
    """Drop the cached Gram matrix, so that a reused workspace rounds as a new one would."""
    cdef int j
    p.n_slots = p.d.N
    for j in range(p.d.N):
        p.slot[j] = j if p.gram == p.d.gram else -1


cdef Status infer(Posterior* p, const scalar* y, double noise) noexcept nogil:
    """Fill the results of `p` for y (M, T) and the prior that `p` holds."""
    cdef const Dictionary* d = p.d
    cdef double trace = energy(d.N, p.Sigma0.deviation)
    select_active(p)
    memset(p.white, 0, sizeof(scalar) * d.N * p.T)
    memset(p.gain, 0, sizeof(double) * d.N)
    # Less noise than this is lost in the rounding of Phi Sigma_0 Phi^H.
    p.noise = max(noise, 4 * DBL_EPSILON * trace, 1e-200)
    p.log_det = 0
    if p.row_scale:
        memset(p.leverage, 0, sizeof(double) * d.M)
    for _ in range(12):  # a B_i with a large diagonal needs a higher floor
        if p.n == 0 or (solve_tall(p, y) if p.n <= d.M else solve_wide_fast(p, y)):
            colour(p, y)
            return OK if isfinite(p.misfit + p.dof) else BREAKDOWN
        p.noise *= 100
    return BREAKDOWN


cdef void marginal_variances(const Posterior* p, double* variance) noexcept nogil:
    """variance (N,) = diag(Sigma)."""
    cdef const Dictionary* d = p.d
    cdef Py_ssize_t i, j, at
    cdef double share
    for i in range(d.n_blocks):
        for j in range(d.start[i], d.start[i + 1]):
            if p.Sigma0.deviation[j] == 0 or p.Sigma0.structure == DIAGONAL:
                share = 1 - p.gain[j]
            else:
                at = p.Sigma0.offset[i] + (j - d.start[i]) * (d.start[i + 1] - d.start[i] + 1)
                share = (<double*> p.spread)[at * d.width]
            variance[j] = power(p.Sigma0.deviation[j]) * max(share, 0)


cdef void select_active(Posterior* p) noexcept nogil:
    """List the columns that are not pruned: singly for a diagonal prior, else by whole blocks."""
    cdef bint whole
    cdef int i, j
    p.n = 0
    for i in range(p.d.n_blocks):
        whole = p.Sigma0.structure != DIAGONAL and not is_pruned(&p.Sigma0, p.d, i)
        for j in range(p.d.start[i], p.d.start[i + 1]):
            if whole or p.Sigma0.deviation[j] > 0:
                p.active[p.n] = j
                p.n += 1


cdef inline int next_block(const Posterior* p, int k, int* block) noexcept nogil:
    """Move `block` on to the one that starts at active column k, and return its size."""
    while p.d.start[block[0]] < p.active[k]:
        block[0] += 1
    return p.d.start[block[0] + 1] - p.d.start[block[0]]


cdef inline int run_length(const Posterior* p, int k) noexcept nogil:
    """How many active columns, from the k-th, lie side by side in Phi."""
    cdef int length = 1
    while k + length < p.n and p.active[k + length] == p.active[k] + length:
        length += 1
    return length


cdef bint solve_wide_fast(Posterior* p, const scalar* y) noexcept nogil:
    """The wide form, in the lowest precision that is allowed and enough."""
    if p.single and p.Sigma0.structure == DIAGONAL:
        if scalar is double:
            p.single = solve_wide(p, <const void*> y, <float*> p.panel)
        else:
            p.single = solve_wide(p, <const void*> y, <zfloat*> p.panel)
        if p.single:
            return True
    return solve_wide(p, <const void*> y, <scalar*> p.panel)


cdef bint solve_wide(Posterior* p, const void* y, number* W) noexcept nogil:
    """Fill `white`, `gain` and `spread` by the wide form; False if R is no good."""
    cdef Py_ssize_t M = p.d.M, N = p.d.N, i, t
    cdef int k, block = 0, size
    cdef number* R = <number*> p.factor
    cdef number* b = W + M * p.n  # y, whitened in the same call as A
    cdef number* u = <number*> p.vectors
    cdef double* diagonal = <double*> p.residual

    fill_panel(p, y, W)
    if number is double or number is zdouble:
        k = 0
        while p.Sigma0.structure != DIAGONAL and k < p.n:
            size = next_block(p, k, &block)
            times_root(&p.Sigma0, block, size, False, M, W + k * M, M)
            k += size

    herk(c"N", M, p.n, W, M, R, M)
    for i in range(M):
        R[i * (M + 1)] += 1
        diagonal[i] = real(R[i * (M + 1)])
    if cholesky(M, R, M):
        return False
    if number is float or number is zfloat:
        for i in range(M):
            if not power(R[i * (M + 1)]) > SINGLE_PIVOT * diagonal[i]:
                return False

    p.log_det = log_det(M, R)
    solve_lower(c"N", M, p.n + p.T, R, M, W, M)
    gemm(c"C", c"N", p.n, p.T, M, 1, W, M, b, M, 0, u, p.n)
    for k in range(p.n):
        p.gain[p.active[k]] = energy(M, W + k * M)
        for t in range(p.T):
            if number is float or number is double:
                (<double*> p.white)[p.active[k] + t * N] = u[k + t * p.n]
            else:
                (<zdouble*> p.white)[p.active[k] + t * N] = u[k + t * p.n]
    if number is double or number is zdouble:
        fill_spread(p, W, M)
    if p.row_scale:
        measure_wide_rows(p, R, b)
    return True


cdef void fill_panel(const Posterior* p, const void* y, number* W) noexcept nogil:
    """W (M, n + T) = row_scale [Phi G, y] / sqrt(noise), over the active columns."""
    cdef Py_ssize_t M = p.d.M, length = M * p.d.width, k
    cdef double unit = 1 / sqrt(p.noise)
    for k in range(p.n):
        scale_into(p, p.Sigma0.deviation[p.active[k]] * unit,
                   <const double*> p.d.Phi + p.active[k] * length, W + k * M)
    for k in range(p.T):
        scale_into(p, unit, <const double*> y + k * length, W + (p.n + k) * M)


cdef void measure_wide_rows(Posterior* p, number* R, number* b) noexcept nogil:
    """Fill `leverage` and `residual` from R and b = R^-1 y, and overwrite both of those.

    Where the rows are fitted closely, y - Phi mu would lose the digits that R^-H b keeps.
    """
    cdef Py_ssize_t M = p.d.M, i, t
    cdef double unit
    solve_lower(c"C", M, p.T, R, M, b, M)
    invert_lower(M, R, M)
    for i in range(M):
        p.leverage[i] = max(1 / energy(M - i, R + i * (M + 1)) - 1, 0)
        unit = sqrt(p.noise) / p.row_scale[i]
        for t in range(p.T):
            if number is float or number is double:
                (<double*> p.residual)[i + t * M] = unit * b[i + t * M]
            else:
                (<zdouble*> p.residual)[i + t * M] = unit * <zdouble> b[i + t * M]


cdef double log_det(Py_ssize_t n, const number* R) noexcept nogil:
    """log det(R R^H), for a Cholesky factor R (n, n) whose diagonal is at least about one."""
    cdef double total = 0, product = 1
    cdef Py_ssize_t i
    for i in range(n):
        product *= real(R[i * (n + 1)])
        if product > 1e100:
            total, product = total + log(product), 1
    return 2 * (total + log(product))


cdef void scale_into(const Posterior* p, double factor, const double* x,
                     number* out) noexcept nogil:
    """out (M,) = factor row_scale x."""
    if number is float or number is zfloat:
        scale_parts(p.d.M, p.d.width, factor, p.row_scale, x, <float*> out)
    else:
        scale_parts(p.d.M, p.d.width, factor, p.row_scale, x, <double*> out)


cdef cloned scale_parts(Py_ssize_t M, int width, double factor, const double* row_scale,
                        const double* x, part* out) noexcept nogil:
    cdef Py_ssize_t i
    if row_scale == NULL:
        for i in range(M * width):
            out[i] = <part> (factor * x[i])
    elif width == 1:
        for i in range(M):
            out[i] = <part> (factor * row_scale[i] * x[i])
    else:
        for i in range(2 * M):
            out[i] = <part> (factor * row_scale[i >> 1] * x[i])
    return 0


cdef bint solve_tall(Posterior* p, const scalar* y) noexcept nogil:
    """Fill `white`, `gain` and `spread` by the tall form; False if R does not exist."""
    cdef Py_ssize_t M = p.d.M, N = p.d.N, n = p.n, j, t
    cdef scalar* W = <scalar*> p.factor
    cdef scalar* u = <scalar*> p.vectors
    cdef scalar* A = <scalar*> p.panel

    if p.row_scale:
        fill_panel(p, <const void*> y, A)
        herk(c"C", n, M, A, M, W, n)
        gemm(c"C", c"N", n, p.T, M, 1, A, M, A + n * M, M, 0, u, n)
    else:
        scale_gram(p, y, W, u)
    for j in range(n):
        W[j * (n + 1)] = real(W[j * (n + 1)]) + 1
        memset(W + j * n, 0, sizeof(scalar) * j)
    if cholesky(n, W, n):
        return False
    p.log_det = log_det(n, W)
    solve_lower(c"N", n, p.T, W, n, u, n)
    solve_lower(c"C", n, p.T, W, n, u, n)
    invert_lower(n, W, n)
    for j in range(n):
        p.gain[p.active[j]] = max(1 - energy(n - j, W + j * (n + 1)), 0)
        for t in range(p.T):
            (<scalar*> p.white)[p.active[j] + t * N] = u[j + t * n]
    fill_spread(p, W, n)
    if p.row_scale:
        measure_tall_rows(p, A, W)
    return True


cdef void measure_tall_rows(Posterior* p, scalar* A, const scalar* W) noexcept nogil:
    """Fill `leverage` from the rows of A W^H, which overwrites A."""
    cdef Py_ssize_t M = p.d.M, i, j
    multiply_lower(c"R", c"C", M, p.n, W, p.n, A, M)
    for j in range(p.n):
        for i in range(M):
            p.leverage[i] += power(A[i + j * M])
    for i in range(M):
        p.leverage[i] /= max(1 - p.leverage[i], 1e-12)  # h is known no closer to one than this


cdef void scale_gram(Posterior* p, const scalar* y, scalar* W, scalar* u) noexcept nogil:
    """The lower triangle of W = A^H A, and u = A^H y / sqrt(noise), from the Gram matrix."""
    cdef Py_ssize_t M = p.d.M, n = p.n, i, j, t
    cdef double* g = p.Sigma0.deviation
    cdef const scalar* column
    cdef double weight
    cdef int k = 0, block = 0, size

    cover_with_gram(p, <scalar*> p.gram)
    while k < n:  # u = Phi^H y
        size = run_length(p, k)
        gemm(c"C", c"N", size, p.T, M, 1, <const scalar*> p.d.Phi + p.active[k] * M, M, y, M, 0,
             u + k, n)
        k += size
    for j in range(n):  # W = G Phi^H Phi G / noise, u = G u / noise
        weight = g[p.active[j]] / p.noise
        column = <scalar*> p.gram + <Py_ssize_t> p.slot[p.active[j]] * p.n_slots
        for i in range(j if p.Sigma0.structure == DIAGONAL else 0, n):
            W[i + j * n] = column[p.slot[p.active[i]]] * (g[p.active[i]] * weight)
        for t in range(p.T):
            u[j + t * n] *= weight
    k = 0
    while p.Sigma0.structure != DIAGONAL and k < n:  # W = K^H W K in its lower blocks, u = K^H u
        size = next_block(p, k, &block)
        times_root(&p.Sigma0, block, size, False, n - k, W + k * (n + 1), n)
        root_times(&p.Sigma0, block, size, True, k + size, W + k, n)
        root_times(&p.Sigma0, block, size, True, p.T, u + k, n)
        k += size


cdef void cover_with_gram(Posterior* p, scalar* gram) noexcept nogil:
    """Make the cached Gram matrix hold every active column. Pruning alone never remakes it."""
    cdef Py_ssize_t M = p.d.M
    cdef int k
    for k in range(p.n):
        if p.slot[p.active[k]] < 0:
            break
    else:
        return
    forget_gram(p)
    p.n_slots = p.n
    for k in range(p.n):
        p.slot[p.active[k]] = k
        memcpy(<scalar*> p.panel + k * M, <scalar*> p.d.Phi + p.active[k] * M, sizeof(scalar) * M)
    fill_gram(M, p.n, <scalar*> p.panel, gram)


cdef void fill_spread(Posterior* p, const scalar* W, Py_ssize_t rows) noexcept nogil:
    """spread_i = K_i (I - H_i) K_i^H for each block, from the W (rows, n) of either form."""
    cdef bint wide = p.n > p.d.M
    cdef int k = 0, block = 0, size, top
    cdef const scalar* part_of_W
    cdef scalar* S
    cdef Py_ssize_t j
    while p.Sigma0.structure != DIAGONAL and k < p.n:
        size = next_block(p, k, &block)
        S = <scalar*> p.spread + p.Sigma0.offset[block]
        top = 0 if wide else k  # a triangular W has only zeros above this row
        part_of_W = W + top + k * rows
        gemm(c"C", c"N", size, size, rows - top, -1 if wide else 1, part_of_W, rows, part_of_W,
             rows, 0, S, size)
        for j in range(size if wide else 0):
            S[j * (size + 1)] += 1
        root_times(&p.Sigma0, block, size, False, size, S, size)
        times_root(&p.Sigma0, block, size, True, size, S, size)
        k += size


cdef void colour(Posterior* p, const scalar* y) noexcept nogil:
    """Fill `mean` = G K u, and with it `residual`, `misfit` and `dof`."""
    cdef Py_ssize_t M = p.d.M, N = p.d.N, j, t
    cdef scalar* mean = <scalar*> p.mean
    cdef int k = 0, block = 0, size
    memcpy(mean, p.white, sizeof(scalar) * N * p.T)
    while p.Sigma0.structure != DIAGONAL and k < p.n:
        size = next_block(p, k, &block)
        root_times(&p.Sigma0, block, size, False, p.T, mean + p.active[k], N)
        k += size
    p.dof = 0
    for j in range(N):
        p.dof += p.gain[j]
        for t in range(p.T):
            mean[j + t * N] *= p.Sigma0.deviation[j]

    if not (p.row_scale and p.n > M):
        subtract_fit(p, y)
    p.misfit = 0 if p.row_scale else energy(M * p.T, <scalar*> p.residual) / p.T
    for t in range(p.T if p.row_scale else 0):
        for j in range(M):
            p.misfit += power(p.row_scale[j]) * power((<scalar*> p.residual)[j + t * M]) / p.T


cdef void subtract_fit(Posterior* p, const scalar* y) noexcept nogil:
    """residual = y - Phi mean."""
    cdef Py_ssize_t M = p.d.M
    cdef int k = 0, size
    memcpy(p.residual, y, sizeof(scalar) * M * p.T)
    while k < p.n:
        size = run_length(p, k)
        gemm(c"N", c"N", M, p.T, size, -1, <const scalar*> p.d.Phi + p.active[k] * M, M,
             <scalar*> p.mean + p.active[k], p.d.N, 1, <scalar*> p.residual, M)
        k += size
