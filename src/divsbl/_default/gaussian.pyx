"""The Gaussian models, whose evidence is exact for every variance and noise after one SVD.

x = F u with u ~ N(0, v I). For the model "dense", F = diag(size). For "smooth", F also sums u once
or twice along x, from a level and a slope that are free. With Phi F = U diag(s) V^H and
ratio = v / noise, direction i of y has variance noise (1 + ratio s_i^2). The estimate is averaged
over the ratio's posterior. Cost: O(M N min(M, N)).
"""

from libc.math cimport INFINITY, exp, log, sqrt
from libc.string cimport memcpy, memset

from divsbl._default.ep.attempts cimport leaves_outliers
from divsbl._default.survey.columns cimport multiply
from divsbl._default.inference cimport TIE, Estimate, hold_out, is_underfit, power_at, size_at
from divsbl._default.lapack cimport svd, svd_work
from divsbl._kernels.arena cimport Arena, take, take_doubles
from divsbl._kernels.blas cimport energy, gemm
from divsbl._kernels.design cimport Dictionary
from divsbl._kernels.scalars cimport power, scalar, zdouble
from divsbl._kernels.status cimport BREAKDOWN, CONVERGED, OK, Status

cdef double FREE = 1e4       # the deviation of a free level or slope, over that of a step
cdef double ROUNDING = 1e-15  # singular values under this share of the largest, times sqrt(k)
cdef double GAP = 1e-10      # and those over this share are clear of them
cdef double EXACT = 4.5       # nats in favour of solving a square system exactly
cdef double SPARSE = 0.3     # nats a row by which a fit that found sparsity beats a Gaussian,
cdef double FLATTERY = 50    # and more on coherent columns, where a wrong support confirms itself
cdef int WINDOWS = 8         # in which to look for a trend
cdef double REACH = 12       # nats under the best ratio at which the grid may end


cdef Inference gaussian_inference(Gaussian* state, Spectrum* spectrum, Shape shape,
                                  Role role) noexcept nogil:
    state.spectrum, state.shape, state.role = spectrum, shape, role
    return Inference(state, can_run, is_due, allocate, start, step, report)


cdef bint can_run(void* _state, const Problem* problem) noexcept nogil:
    return problem.d.Phi != NULL


cdef bint is_due(void* state, const Problem* problem, const Estimate* best) noexcept nogil:
    """A dense x is worth trying if the best fit lost to least squares or found no sparsity.

    That holds unless Phi is well conditioned and far from square: then that fit is as good.
    A smooth x is worth trying if that fit follows its neighbours, or if y shows a trend in x.
    """
    cdef Gaussian* self = <Gaussian*> state
    cdef const Dictionary* d = problem.d
    cdef bint is_dense = best.sparsity < (
        3 * TIE + SPARSE * problem.rows * d.width + FLATTERY * best.is_coherent) * problem.draws
    self.v = 0
    if self.role != CANDIDATE:  # only such columns can cancel, and only so many rows show it
        return best.is_coherent and 2 * problem.rows > d.N and (
            self.role == GUIDE or leaves_outliers(problem, best))
    if self.shape != WHITE:
        return problem.ordered and not d.grouped and d.N > 2 * WINDOWS and (
            is_smooth(problem, best) or is_dense and has_trend(problem))
    return is_underfit(problem, best.misfit, best.free) or is_dense and (
        best.is_coherent or 0.5 * d.N < problem.rows < 1.5 * d.N)


cdef bint is_smooth(const Problem* problem, const Estimate* best) noexcept nogil:
    cdef Py_ssize_t N = problem.d.N, width = problem.d.width, j, t, at
    cdef double steps = 0, total = 0, nonzeros = 0
    for j in range(1, N):
        nonzeros += best.p_nonzero[j]
        for t in range(problem.T):
            for at in range((j + t * N) * width, (j + t * N + 1) * width):
                total += power(best.mean[at] / size_at(problem, j))
                steps += power(best.mean[at] / size_at(problem, j)
                               - best.mean[at - width] / size_at(problem, j - 1))
    return nonzeros > 0.7 * N and steps < total


cdef bint has_trend(const Problem* problem) noexcept nogil:
    """Whether a few long windows' means hold much of Phi^H y. Cost: one product for each signal.

    For a white x, the share below is chi-squared with WINDOWS degrees. For a constant x and a
    random Phi it is M N / (M + N).
    """
    cdef const Dictionary* d = problem.d
    cdef Py_ssize_t n = <Py_ssize_t> d.M * d.width, j, k, t
    cdef double windows = 0, total = 0
    cdef zdouble window, along = 0
    for t in range(problem.T):
        for k in range(WINDOWS):
            window = 0
            for j in range(k * d.N // WINDOWS, (k + 1) * d.N // WINDOWS):
                multiply(d, <double*> d.Phi + j * n, 1, problem.y + t * n, <double*> &along)
                window += along * size_at(problem, j)
                total += power(along * size_at(problem, j))
            windows += power(window)
    return WINDOWS * windows > total * (2 * WINDOWS + 0.25 * d.M * d.N / (d.M + d.N))


cdef void allocate(void* state, const Problem* problem, Arena* arena) noexcept nogil:
    cdef Spectrum* g = (<Gaussian*> state).spectrum
    cdef const Dictionary* d = problem.d
    cdef double k = min(d.M, d.N)
    cdef size_t size = sizeof(double) * d.width
    if g.filter:
        return
    g.A, g.U = take(arena, <double> d.M * d.N, size), take(arena, k * d.M, size)
    g.basis, g.b = take(arena, k * d.N, size), take(arena, k * problem.T, size)
    g.work = take_doubles(arena, svd_work(d.M, d.N, d.width)
                          + (k + d.M) * problem.T * d.width)
    g.s, g.power, g.filter = take_doubles(arena, k), take_doubles(arena, k), take_doubles(arena, k)


cdef Status start(void* state, const Problem* problem, const Estimate* _best) noexcept nogil:
    cdef Gaussian* self = <Gaussian*> state
    self.spectrum.problem, self.spectrum.shape = problem, self.shape
    return OK


cdef Status step(void* state) noexcept nogil:
    cdef Gaussian* self = <Gaussian*> state
    cdef Spectrum* g = self.spectrum
    cdef int i
    if not (decompose(g, <double*> g.A) if g.problem.d.width == 1
            else decompose(g, <zdouble*> g.A)):
        return BREAKDOWN
    weigh_ratios(g)
    self.evidence, self.fits_y = g.evidence, g.fits_y
    for i in range(RATIOS):
        if g.weight[i] > exp(-TIE) / RATIOS:
            self.v, self.noise = g.ratio[i] * g.noise[i], g.noise[i]
    if self.role != CANDIDATE:  # its evidence is blind to what outliers hide: allow least squares
        for i in range(g.rank):
            if g.s[i] > sqrt(GAP) * g.s[0]:
                self.v = max(self.v, 10 * g.power[i] / power(g.s[i]))
        self.fits_y, self.evidence = False, INFINITY if cancels(g.problem, self.v) else -INFINITY
    return CONVERGED


cdef bint cancels(const Problem* problem, double v) noexcept nogil:
    """Whether entries of this variance would give far more than y, if their columns did not."""
    cdef double total = 0
    cdef int j
    for j in range(problem.d.N):
        total += power(size_at(problem, j))
    return v * total > 10 * problem.d.M


cdef bint decompose(Spectrum* g, scalar* A) noexcept nogil:
    """Fill all of `g` that does not depend on the ratio."""
    cdef const Problem* problem = g.problem
    cdef Py_ssize_t M = problem.d.M, N = problem.d.N, k = min(M, N), T = problem.T, i, j, t
    cdef scalar* basis = <scalar*> g.basis
    cdef scalar* b = <scalar*> g.b
    cdef scalar* rest = <scalar*> g.work
    for j in range(N):
        for i in range(M):
            A[i + j * M] = (<const scalar*> problem.d.Phi)[i + j * M] * size_at(problem, j)
    times_shape(g.shape, M, N, A, False)
    if svd(M, N, A, g.s, <scalar*> g.U, basis, g.work):
        return False
    times_shape(g.shape, k, N, basis, True)
    for j in range(N):
        for i in range(k):
            basis[i + j * k] = basis[i + j * k] * size_at(problem, j)

    g.rank = <int> min(k, problem.rows)
    while g.s[g.rank - 1] < ROUNDING * sqrt(k) * g.s[0]:
        g.rank -= 1
    memcpy(rest, problem.y, sizeof(scalar) * M * T)
    gemm(c"C", c"N", g.rank, T, M, 1, <scalar*> g.U, M, rest, M, 0, b, k)
    gemm(c"N", c"N", M, T, g.rank, -1, <scalar*> g.U, M, b, k, 1, rest, M)
    g.outside = energy(M * T, rest) / T if g.rank < problem.rows else 0
    for i in range(g.rank):
        g.power[i] = 0
        for t in range(T):
            g.power[i] += power(b[i + t * k]) / T
    return True


cdef double score(const Spectrum* g, double ratio, double* noise, double* dof) noexcept nogil:
    """The log evidence at one ratio, with the best `noise` for it and the fit's `dof`."""
    cdef const Problem* problem = g.problem
    cdef double quadratic = g.outside, misfit = g.outside, log_det = 0, left
    cdef int i
    dof[0] = 0
    for i in range(g.rank):
        left = 1 / (1 + ratio * g.s[i] * g.s[i])
        log_det -= log(left)
        quadratic += g.power[i] * left
        misfit += g.power[i] * left * left
        dof[0] += 1 - left
    noise[0] = max(quadratic / problem.rows, problem.least_noise) if problem.noise < 0 else (
        least_noise(g))
    for i in range(min(g.rank, (g.shape != WHITE) + (g.shape == BEND))):
        # A free level or slope costs a tie, however wide FREE makes its prior at this ratio.
        log_det -= max(log((1 + ratio * g.s[i] * g.s[i]) / max(g.power[i] / noise[0], 1))
                       - 2 * TIE, 0)
    if dof[0] < g.rank - 0.01 and is_underfit(problem, misfit, problem.rows - dof[0]):
        return -INFINITY
    return -0.5 * problem.d.width * problem.draws * (
        log_det + problem.rows * log(noise[0]) + quadratic / noise[0])


cdef double least_noise(const Spectrum* g) noexcept nogil:
    """The least that the noise can be: as stated, unless no x fits y that well."""
    cdef double unfitted = g.outside / g.problem.rows
    return max(g.problem.noise if unfitted < 4 * g.problem.noise else unfitted,
               g.problem.least_noise)


cdef void weigh_ratios(Spectrum* g) noexcept nogil:
    """Close the grid in on the likely ratios, and fill their weights and the `evidence`.

    The prior is uniform over the fit's degrees of freedom, plus a share that is uniform over
    log(ratio), which gives the extremes of no noise and no signal their due. A square system
    that could well have no noise is solved exactly, since that is what its user expects.
    """
    cdef double[RATIOS] scores, dof
    cdef double low = 1e-3 / power(g.s[0]), high = 0, best, total = 0, spacing, exact, silent
    cdef int first, last, i
    for i in range(g.rank):
        high = max(high, 1e3 * max(g.power[i] / least_noise(g), 1) / power(g.s[i]))
    if g.problem.noise < 0 and g.rank == g.problem.rows:  # past this, nothing changes
        high = 1e8 / power(g.s[g.rank - 1])
    silent = score(g, 0, &g.noise[0], &dof[0])
    exact = score(g, high, &g.noise[0], &dof[0])
    for _ in range(3):
        spacing, best = log(high / low) / (RATIOS - 1), -INFINITY
        for i in range(RATIOS):
            g.ratio[i] = low * exp(i * spacing)
            scores[i] = score(g, g.ratio[i], &g.noise[i], &dof[i])
            best = max(best, scores[i])
        first, last = 0, RATIOS - 1
        while scores[first + 1] < best - REACH and first < RATIOS - 2:
            first += 1
        while scores[last - 1] < best - REACH and last > first + 1:
            last -= 1
        low, high = g.ratio[first], g.ratio[last]
    for i in range(RATIOS):
        g.weight[i] = exp(scores[i] - best) * (
            (dof[min(i + 1, RATIOS - 1)] - dof[max(i - 1, 0)]) / (2 * g.rank) + 0.03 * spacing)
        total += g.weight[i]
    for i in range(RATIOS):
        g.weight[i] /= total
    g.fits_y = (g.problem.noise < 0 and g.rank == g.problem.rows == g.problem.d.N
                and exact > best - EXACT)
    g.evidence = exact + EXACT if g.fits_y else best
    g.p_signal = 1 / (1 + exp(silent - g.evidence + TIE))


cdef void report(void* state, Estimate* out) noexcept nogil:
    cdef Spectrum* g = (<Gaussian*> state).spectrum
    cdef const Problem* problem = g.problem
    cdef Py_ssize_t i, j, n
    out.model, out.evidence = "dense" if g.shape < WALK else "smooth", g.evidence
    # The SVD can tell dependent rows from weak directions where the Gram matrix of span.pyx cannot.
    if (g.shape == WHITE and g.rank < problem.d.N and g.outside < power(GAP) * problem.d.M
            and g.s[g.rank - 1] > GAP * g.s[0]):
        out.idle = problem.rows - g.rank
    out.noise, out.misfit, out.free, out.sparsity = 0, g.outside, problem.rows, 0
    for i in range(g.rank):
        g.filter[i] = 0
        for n in range(RATIOS):
            g.filter[i] += g.weight[n] * (1 if g.fits_y else fitted_share(g, n, i))
        out.free -= g.filter[i]
        out.misfit += g.power[i] * power(1 - g.filter[i])
    for n in range(RATIOS):
        out.noise += g.weight[n] * g.noise[n]
    out.unexplained = out.noise * problem.rows / max(out.free, 1)
    if problem.d.width == 1:
        fill_moments(g, <double*> g.work, out)
    else:
        fill_moments(g, <zdouble*> g.work, out)
    for j in range(problem.d.n_blocks if g.shape >= WALK else 0):
        out.r[j] = 0.99
    if g.fits_y:
        out.noise = problem.least_noise


cdef inline double fitted_share(const Spectrum* g, Py_ssize_t n, Py_ssize_t i) noexcept nogil:
    """The share of direction i of y that ratio n fits."""
    return 1 / (1 + 1 / (g.ratio[n] * g.s[i] * g.s[i]))


cdef void fill_moments(Spectrum* g, scalar* c, Estimate* out) noexcept nogil:
    """The variance is that within each ratio, plus each ratio's distance from the estimate."""
    cdef const Problem* problem = g.problem
    cdef Py_ssize_t N = problem.d.N, k = min(problem.d.M, N), T = problem.T, i, j, n, t
    cdef scalar* basis = <scalar*> g.basis
    cdef double* within = <double*> c
    cdef double v = 0, prior, unseen
    cdef double widening = 1 + (problem.noise < 0) * 2 / max(
        out.free * problem.draws * problem.d.width, 10)
    memset(within, 0, sizeof(double) * k)
    for n in range(RATIOS):
        v += g.weight[n] * g.ratio[n] * g.noise[n]
        for i in range(g.rank):
            within[i] += g.weight[n] * g.noise[n] * fitted_share(g, n, i) / power(g.s[i])
    for j in range(N):
        prior = unseen = prior_variance(g.shape, j, N) * power(size_at(problem, j))
        out.variance[j] = 0
        for i in range(g.rank):
            unseen -= power(basis[i + j * k])
            out.variance[j] += widening * within[i] * power(basis[i + j * k])
        out.variance[j] += v * max(unseen, 0) if g.rank < N else 0
        out.p_nonzero[j], out.site[j] = g.p_signal, v * prior

    for n in range(RATIOS + 1):  # the last turn is the estimate's
        if n < RATIOS and g.weight[n] < 1e-4:
            continue
        for t in range(T):
            for i in range(g.rank):
                c[i + t * k] = (<scalar*> g.b)[i + t * k] * (
                    (fitted_share(g, n, i) - g.filter[i] if n < RATIOS else g.filter[i]) / g.s[i])
        gemm(c"C", c"N", N, T, g.rank, 1, basis, k, c, k, 0, <scalar*> out.mean, N)
        for j in range(N if n < RATIOS else 0):
            out.variance[j] += g.weight[n] * power_at(problem, out.mean, j)
    memcpy(out.error, problem.y, sizeof(scalar) * problem.d.M * T)
    gemm(c"N", c"N", problem.d.M, T, N, -1, <const scalar*> problem.d.Phi, problem.d.M,
         <scalar*> out.mean, N, 1, <scalar*> out.error, problem.d.M)
    hold_out(problem, out.error, out)
    for j in range(N):
        if g.shape != WHITE:  # the free level's variance means nothing to a user
            out.site[j] = out.variance[j] + power_at(problem, out.mean, j)
        out.gamma[j] = out.site[j]


cdef void times_shape(Shape shape, Py_ssize_t m, Py_ssize_t N, scalar* A,
                      bint transposed) noexcept nogil:
    """A (m, N) = A @ F or A @ F^T, without `size`."""
    cdef Py_ssize_t sums = max(shape - OFFSET, 0), i, j
    cdef scalar total
    for i in range(m if shape == OFFSET else 0):  # F = I + FREE 1 1^T / N
        total = 0
        for j in range(N):
            total = total + A[i + j * m]
        for j in range(N):
            A[i + j * m] = A[i + j * m] + total * (FREE / N)
    for _ in range(0 if transposed else sums):
        for i in range((N - 1) * m - 1, -1, -1):
            A[i] = A[i] + A[i + m]
    for i in range(sums * m):
        A[i] = A[i] * FREE
    for _ in range(sums if transposed else 0):
        for i in range(m, N * m):
            A[i] = A[i] + A[i - m]


cdef double prior_variance(Shape shape, double j, double N) noexcept nogil:
    """Entry j of diag(F F^T), without `size`."""
    if shape < WALK:
        return 1 + (shape == OFFSET) * FREE * (FREE + 2) / N
    if shape == WALK:
        return power(FREE) + j
    return power(FREE) * (power(j + 1) + power(j)) + (j - 1) * j * (2 * j - 1) / 6
