"""The model "powers": fit each source's power to the covariance of many snapshots.

The snapshots fix each variance so well that the most likely variances are nearly as good as their
posterior. A covariance has M^2 entries, so this can find more sources than there are rows. Each
iteration is MacKay's update, and costs O(M^2 N) however many snapshots there were.
"""

from libc.math cimport M_PI, exp, fabs, isfinite, log, log1p, sqrt
from libc.string cimport memcpy, memset

from divsbl._default.survey.columns cimport multiply
from divsbl._default.inference cimport Estimate, count_places, first_of, measure_fit, size_at
from divsbl._kernels.arena cimport Arena, take_doubles
from divsbl._kernels.blas cimport cholesky, energy, gemm, herk, invert_lower, multiply_lower
from divsbl._kernels.design cimport Dictionary
from divsbl._kernels.scalars cimport clip, power, real, scalar, zdouble
from divsbl._kernels.status cimport BREAKDOWN, CONVERGED, OK, Status


cdef enum:
    LEVELS = 16   # of the prior that the evidence is taken under; the first is zero
    MAX_ITER = 200

cdef double LEAST_NOISE = 1e-10  # keeps C well enough conditioned to invert its factor
cdef double SETTLED = 1e-3  # nats for each place: a gain this small in one iteration ends the fit
cdef double WORTH = 1  # nats that a source must gain to be kept: Akaike's price of a parameter
cdef double FAINT = 1e-4  # a source with less gamma S than this leaves C as it is


cdef Inference powers_inference(Powers* state) noexcept nogil:
    return Inference(state, allocate, start, step, report)


cdef double count_sources(const Problem* problem) noexcept nogil:
    """How many equal sources would spread y over its rows as evenly as it is. Cost: O(M T^2).

    For k of them and R = y y^H, tr(R^2) / tr(R)^2 is about 1 / k + 1 / rows + 1 / draws.
    """
    cdef Py_ssize_t m = <Py_ssize_t> problem.d.M * problem.d.width, i, j
    cdef double square = 0
    cdef zdouble product = 0
    for i in range(problem.T):
        for j in range(i + 1):
            multiply(problem.d, problem.y + i * m, 1, problem.y + j * m, <double*> &product)
            square += power(product) * (1 if i == j else 2)
    square /= power(energy(m * problem.T, problem.y))
    return 1 / max(square - 1 / problem.rows - 1 / problem.draws, 1e-9)


cdef void allocate(void* state, const Problem* problem, Arena* arena) noexcept nogil:
    cdef Powers* p = <Powers*> state
    cdef const Dictionary* d = problem.d
    cdef double M = d.M, N = d.N, T = problem.T
    if p.odds:
        return
    p.n = count_places(d)
    p.gamma, p.S, p.P = take_doubles(arena, N), take_doubles(arena, N), take_doubles(arena, N)
    p.whiten, p.W = take_doubles(arena, M * M * d.width), take_doubles(arena, M * N * d.width)
    p.white, p.Q = take_doubles(arena, M * T * d.width), take_doubles(arena, T * N * d.width)
    p.odds = take_doubles(arena, <double> p.n * LEVELS)


cdef inline double size_squared(const Problem* problem, int j) noexcept nogil:
    return power(size_at(problem, j))


cdef Status start(void* state, const Problem* problem, int _variant,
                  const Estimate* _best) noexcept nogil:
    cdef Powers* p = <Powers*> state
    cdef double total = 0
    cdef int j
    for j in range(problem.d.N):
        total += size_squared(problem, j)
    for j in range(problem.d.N):
        p.gamma[j] = size_squared(problem, j) * problem.d.M / total
    p.problem, p.n_iter = problem, 0
    p.noise = max(0.1 if problem.noise < 0 else problem.noise, LEAST_NOISE, problem.least_noise)
    return measure(p)


cdef Status measure(Powers* p) noexcept nogil:
    if p.problem.d.width == 1:
        return measure_as(p, <double*> p.W)
    return measure_as(p, <zdouble*> p.W)


cdef Status measure_as(Powers* p, scalar* W) noexcept nogil:
    """Set all that follows from `gamma` and `noise`."""
    cdef const Problem* problem = p.problem
    cdef int M = problem.d.M, N = problem.d.N, T = problem.T, width = problem.d.width, used = 0
    cdef const double* Phi = <const double*> problem.d.Phi
    cdef scalar* R = <scalar*> p.whiten
    cdef scalar* white = <scalar*> p.white
    cdef scalar* Q = <scalar*> p.Q
    cdef Py_ssize_t m = <Py_ssize_t> M * width, i, j
    cdef double log_det = (problem.rows - M) * log(p.noise), deviation
    for j in range(N):
        if p.n_iter == 0 or p.gamma[j] * p.S[j] > FAINT:
            deviation = sqrt(p.gamma[j])
            for i in range(m):
                p.W[i + used * m] = deviation * Phi[i + j * m]
            used += 1
    memset(R, 0, sizeof(scalar) * M * M)
    herk(c"N", M, used, W, M, R, M)
    for i in range(M):
        R[i + i * M] += p.noise
    if cholesky(M, R, M):
        return BREAKDOWN
    for i in range(M):
        log_det += 2 * log(real(R[i + i * M]))
    invert_lower(M, R, M)
    gemm(c"N", c"N", M, N, M, 1, R, M, <const scalar*> Phi, M, 0, W, M)
    gemm(c"N", c"N", M, T, M, 1, R, M, <const scalar*> problem.y, M, 0, white, M)
    p.log_likelihood = -0.5 * width * problem.draws * (log_det + energy(m * T, p.white) / T)
    gemm(c"C", c"N", T, N, M, 1, white, M, W, M, 0, Q, T)
    for j in range(N):
        p.S[j], p.P[j] = energy(M, W + j * M), energy(T, Q + j * T) / T
    multiply_lower(c"L", c"C", M, T, R, M, white, M)
    p.trace = max(energy(m * M, p.whiten) - (M - problem.rows) / p.noise, 1e-300)
    return OK if isfinite(p.log_likelihood) else BREAKDOWN


cdef double residual_power(const Powers* p) noexcept nogil:
    """||C^-1 y||^2 / T."""
    cdef const Problem* problem = p.problem
    return energy(<Py_ssize_t> problem.d.M * problem.d.width * problem.T, p.white) / problem.T


cdef Status step(void* state) noexcept nogil:
    """Multiply each variance by the power seen along its columns, over the power expected."""
    cdef Powers* p = <Powers*> state
    cdef const Problem* problem = p.problem
    cdef double before = p.log_likelihood, seen, expected
    cdef int place, j
    for place in range(p.n):
        if fitted(p, place) == 0:
            continue
        seen = expected = 0
        for j in range(first_of(problem.d, place), first_of(problem.d, place + 1)):
            seen += size_squared(problem, j) * p.P[j]
            expected += size_squared(problem, j) * p.S[j]
        for j in range(first_of(problem.d, place), first_of(problem.d, place + 1)):
            # The floor lets a source that has faded come back.
            p.gamma[j] = max(p.gamma[j] * seen, 0.1 * FAINT * size_squared(problem, j)) / expected
    if problem.noise < 0:
        p.noise = max(p.noise * residual_power(p) / p.trace, LEAST_NOISE, problem.least_noise)
    p.n_iter += 1
    if measure(p) != OK:
        return BREAKDOWN
    if p.n_iter == MAX_ITER:
        return CONVERGED
    if fabs(p.log_likelihood - before) > SETTLED * p.n:
        return OK
    return measure(p) if prune(p) else CONVERGED


cdef bint prune(Powers* p) noexcept nogil:
    """Drop the sources that gain next to nothing, and say whether there were any.

    Many faint sources add up to white noise, and would make the noise seem lower than it is.
    So their power goes to a noise that is learned.
    """
    cdef bint has_dropped = False
    cdef double information
    cdef int place, j
    for place in range(p.n):
        if fitted(p, place) > 0 and gain(p, place, fitted(p, place), &information) < WORTH:
            has_dropped = True
            for j in range(first_of(p.problem.d, place), first_of(p.problem.d, place + 1)):
                if p.problem.noise < 0:
                    p.noise += p.gamma[j] / p.problem.rows
                p.gamma[j] = 0
    return has_dropped


cdef void report(void* state, Estimate* out) noexcept nogil:
    cdef Powers* p = <Powers*> state
    cdef const Problem* problem = p.problem
    cdef Py_ssize_t N = problem.d.N, T = problem.T, width = problem.d.width, j, t
    cdef double found = 0
    for j in range(N):
        # One source as faint as those that were dropped could be anywhere.
        out.variance[j] = p.gamma[j] * kept(p, j) + 1 / (p.S[j] * N * sqrt(problem.draws))
        for t in range(T):
            out.mean[(j + t * N) * width] = p.gamma[j] * p.Q[(t + j * T) * width]
            if width == 2:
                out.mean[2 * (j + t * N) + 1] = -p.gamma[j] * p.Q[2 * (t + j * T) + 1]
    memcpy(out.gamma, p.gamma, sizeof(double) * N)
    memcpy(out.site, p.gamma, sizeof(double) * N)
    out.model, out.noise, out.free = "powers", p.noise, p.noise * p.trace
    measure_fit(problem, out)
    out.evidence = p.log_likelihood + occam(p, out.p_nonzero)
    for j in range(N):
        found += out.p_nonzero[j]
    out.is_final, out.sparsity = found > problem.rows, 0  # EP cannot find so many


cdef inline double kept(const Powers* p, Py_ssize_t j) noexcept nogil:
    """The share of entry j's prior variance that y leaves, kept clear of its rounding."""
    return max(1 - p.gamma[j] * p.S[j], 1e-14)


cdef double gain(const Powers* p, int place, double variance, double* information) noexcept nogil:
    """The log likelihood at this variance of a place, over that at zero, with the rest as fitted.

    `information` is Fisher's, for the log of the variance. A group's columns are taken one by one.
    """
    cdef double weight = 0.5 * p.problem.draws * p.problem.d.width, total = 0, gamma, ratio
    cdef int j
    information[0] = 0
    for j in range(first_of(p.problem.d, place), first_of(p.problem.d, place + 1)):
        gamma = variance * size_squared(p.problem, j) / kept(p, j)
        ratio = gamma * p.S[j]
        total += gamma * p.P[j] / kept(p, j) / (1 + ratio) - log1p(ratio)
        information[0] += weight * power(ratio / (1 + ratio))
    return weight * total


cdef double fitted(const Powers* p, int place) noexcept nogil:
    cdef int j = first_of(p.problem.d, place)
    return p.gamma[j] / size_squared(p.problem, j)


cdef double occam(Powers* p, double* p_nonzero) noexcept nogil:
    """What the log likelihood loses when each variance is integrated out, in place of fitted.

    The prior is zero, or log-uniform in one of a few ranges, with shares that are learned. The
    lowest range starts where a source can just be told from none.
    """
    cdef const Problem* problem = p.problem
    cdef double low = 0, high = 0, total = 0, span, variance, information, top
    cdef double* odds
    cdef int place, level, j
    for j in range(problem.d.N):
        variance = size_squared(problem, j)
        low += log(kept(p, j) / (p.S[j] * variance)) / problem.d.N
        high = max(high, p.gamma[j] / variance)
    low = 4 * exp(low) / sqrt(problem.draws)
    span = max(log(high / low), 1) / (LEVELS - 1)
    for place in range(p.n):
        odds, top = p.odds + place * LEVELS, 0
        odds[0] = 0
        for level in range(1, LEVELS):
            variance = low * exp(level * span)
            variance = clip(fitted(p, place), variance * exp(-span), variance)
            odds[level] = gain(p, place, variance, &information)
            odds[level] -= 0.5 * log1p(information * span * span / (2 * M_PI))
            top = max(top, odds[level])
        for level in range(LEVELS):
            odds[level] = exp(odds[level] - top)
        total += top - gain(p, place, fitted(p, place), &information)
    total += learn_shares(p.n, p.odds)
    for place in range(p.n):
        for j in range(first_of(problem.d, place), first_of(problem.d, place + 1)):
            p_nonzero[j] = 1 - p.odds[place * LEVELS]
    return total


cdef double learn_shares(int n, double* odds) noexcept nogil:
    """Fit a mixture to the likelihoods (n, LEVELS) by EM, and return its log likelihood.

    The first likelihood of each row is replaced by that level's posterior probability.
    """
    cdef double[LEVELS] share, counts
    cdef double total = 0, mixed
    cdef int rounds = 12, i, place, level
    for level in range(LEVELS):
        counts[level] = 0.5 * n / (LEVELS - 1 if level else 1)
    for i in range(rounds):
        for level in range(LEVELS):
            share[level], counts[level] = counts[level] / n + 1e-12, 0
        for place in range(n):
            mixed = 0
            for level in range(LEVELS):
                mixed += share[level] * odds[place * LEVELS + level]
            for level in range(LEVELS):
                counts[level] += share[level] * odds[place * LEVELS + level] / mixed
            if i == rounds - 1:
                total += log(mixed)
                odds[place * LEVELS] *= share[0] / mixed
    return total
