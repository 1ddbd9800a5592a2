"""Expectation propagation between a linear step, a prior over x and a likelihood over Phi x.

An iteration matches the sites to the last posterior, runs the linear step, and then the prior, so
that all that is reported belongs to one iterate. docs/method.md derives each part.
"""

from libc.math cimport INFINITY, log, sqrt
from libc.string cimport memcpy, memset

from divsbl._default.ep_state cimport estimate_variance
from divsbl._default.inference cimport TIE, power_at, size_at
from divsbl._default.likelihoods.likelihood cimport Pace
from divsbl._default.linear.step cimport (
    Linear, allocate_linear, linear_step, mean_square, resolve_finely, start_linear, try_sharing
)
from divsbl._default.priors.prior cimport Cavity, Moments
from divsbl._default.sites cimport match
from divsbl._default.stopping cimport MAX_STEP, ROUNDING, judge, probing_tolerance
from divsbl._kernels.arena cimport take_doubles
from divsbl._kernels.blas cimport energy, gemm
from divsbl._kernels.scalars cimport clip, median, power
from divsbl._kernels.status cimport CONVERGED, OK

cdef int LOST = 15  # iterations in a row that are all worse than an earlier one end the run


cdef void allocate_ep(Ep* ep, const Problem* problem, Route route, Arena* arena) noexcept nogil:
    """Set up a zeroed `ep`. Its priors and likelihoods take their own memory."""
    cdef double N = problem.d.N, length = N * problem.T * problem.d.width
    allocate_linear(&ep.linear, problem.d, problem.T, route, problem.Phi, arena)
    ep.length = <Py_ssize_t> length
    ep.previous, ep.work = take_doubles(arena, length), take_doubles(arena, length)
    ep.scaled_tau = take_doubles(arena, N)
    ep.overlaps = take_doubles(arena, power(<double> problem.T))
    ep.moments = Moments(take_doubles(arena, length), take_doubles(arena, N),
                         take_doubles(arena, N), take_doubles(arena, N), 0)


cdef void start_ep(Ep* ep, const Problem* problem, Prior prior, Likelihood likelihood, double v,
                   double noise, Estimate* kept) noexcept nogil:
    """Start from sites N(0, v size^2), and from this noise unless one is stated."""
    cdef Linear* linear = &ep.linear
    cdef Py_ssize_t N = problem.d.N, j
    ep.problem, ep.prior, ep.likelihood, ep.kept = problem, prior, likelihood, kept
    start_linear(linear, single=problem.tol >= 1e-6)
    prior.start(prior.state, problem)
    memset(linear.m, 0, sizeof(double) * ep.length)
    memset(ep.previous, 0, sizeof(double) * ep.length)
    for j in range(N):
        linear.v[j] = v * power(size_at(problem, j))
    likelihood.start(likelihood.state, problem, linear, noise)
    ep.n_iter = ep.setbacks = ep.failures = ep.n_anchored = ep.is_warm = 0
    ep.mean_field = -1 if sum_of(N - 1, problem.distinct + 1) < 0.9 * (N - 1) else 0
    if ep.mean_field == 0:
        try_sharing(linear)
    ep.pace, ep.movement = Pace(MAX_STEP, INFINITY, INFINITY, 0), INFINITY


cdef Status warm_ep(Ep* ep, const Estimate* earlier) noexcept nogil:
    """After `start_ep`: start from an earlier mean, variance and noise instead.

    What the earlier x leaves of y, beyond its own uncertainty, widens the sites. If it leaves
    half of y it is no guide: `is_warm` stays False, and the start stays cold.
    """
    cdef Linear* linear = &ep.linear
    cdef Py_ssize_t M = linear.d.M, N = linear.d.N, j
    cdef double total = energy(ep.length, earlier.mean) / linear.T, left, drift, noise
    cdef double spread = sum_of(N, earlier.variance)
    cdef Status status = mean_square(linear, linear.y, earlier.mean, &left)
    if status or not (left < 0.5 and 0 < total < INFINITY and spread < INFINITY):
        return status
    noise = min(earlier.noise, left)
    drift = max(left - noise - spread / M, 0.1 * left, ROUNDING)
    memcpy(linear.m, earlier.mean, sizeof(double) * ep.length)
    memcpy(ep.previous, earlier.mean, sizeof(double) * ep.length)
    for j in range(N):
        linear.v[j] = earlier.variance[j] + drift * M * (
            power_at(ep.problem, earlier.mean, j) / total + 1.0 / N) / 2
    ep.likelihood.start(ep.likelihood.state, ep.problem, linear,
                        max(noise if ep.problem.noise < 0 else 0, 0.01 * drift))
    ep.is_warm, ep.pace.change = True, 0
    return OK


cdef Status step_ep(Ep* ep) noexcept nogil:
    """Run one iteration. Return CONVERGED once the mean has settled and both steps agree on it.

    If the linear step `ran_away`, nothing is kept, and the caller must start again.
    """
    cdef Status status
    if ep.n_iter > 0:
        ep.prior.learn(ep.prior.state, ep.pace.step)
        match(ep)
        if ep.n_anchored:  # the steps that follow are monotone, so nothing need wait for them
            ep.pace.change = 0
        ep.likelihood.update(ep.likelihood.state, &ep.linear, &ep.pace)
    ep.n_iter += 1
    ep.linear.probes.tol = probing_tolerance(ep)
    status = linear_step(&ep.linear)
    if status or ep.linear.ran_away:
        return status
    ep.draws = count_draws(ep)
    calibrate(ep)
    prior_step(ep)
    ep.evidence = evidence(ep) + ep.likelihood.observe(ep.likelihood.state, &ep.linear)
    status = judge(ep)
    if ep.n_iter == 1 or not is_worse(ep):
        keep(ep)
        ep.n_kept, ep.is_trusted = ep.n_iter, ep.mean_field > 0
    elif status == OK and ep.n_iter > ep.n_kept + LOST:
        status = CONVERGED
    ep.kept.is_coherent = ep.mean_field < 0
    if status == CONVERGED:
        ep.kept.sparsity = 0 if ep.n_anchored or ep.n_kept < ep.n_iter else sparsity(ep)
    return status


cdef bint is_worse(const Ep* ep) noexcept nogil:
    """Whether this iterate has run away from the kept one.

    Off a fixed point the evidence is rough, so the cavities must have widened as well. Among
    coherent columns it is no guide there at all: several of them each claim the same part of y.
    """
    return (ep.is_trusted and not ep.evidence > ep.kept.evidence - TIE
            and not ep.pace.typical < 2 * ep.kept.unexplained)


cdef void keep(const Ep* ep) noexcept nogil:
    cdef Estimate* out = ep.kept
    cdef const Linear* linear = &ep.linear
    cdef Py_ssize_t N = linear.d.N, j
    memcpy(out.mean, linear.mu, sizeof(double) * ep.length)
    memcpy(out.site, linear.v, sizeof(double) * N)
    memcpy(out.p_nonzero, ep.moments.p_nonzero, sizeof(double) * N)
    memcpy(out.gamma, ep.moments.gamma, sizeof(double) * N)
    for j in range(N):
        out.variance[j] = estimate_variance(ep, j)
    out.model, out.evidence = ep.prior.name, ep.evidence
    out.misfit, out.free = linear.misfit, linear.free - (linear.d.M - ep.problem.rows)
    out.unexplained = ep.pace.typical
    if linear.row_noise:
        memcpy(out.row_noise, linear.row_noise, sizeof(double) * linear.d.M)
    ep.prior.save(ep.prior.state, out.r, out.learned)
    ep.likelihood.report(ep.likelihood.state, linear, out)


cdef double sum_of(Py_ssize_t n, const double* a) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t j
    for j in range(n):
        total += a[j]
    return total


cdef double count_draws(Ep* ep) noexcept nogil:
    """How many independent signals the cavities' errors amount to.

    Signals that are alike have errors that are alike, and the prior must not take those for
    repeated evidence. With S the signals' Gram matrix, tr(S^2) / tr(S)^2 is about 1 / draws +
    1 / rows for independent errors. Cost: O(N T^2).
    """
    cdef const Linear* linear = &ep.linear
    cdef Py_ssize_t T = linear.T, n = ep.length // T, j
    cdef double trace = 1e-300, chance = 1 / ep.problem.draws + 1 / ep.problem.rows
    if T == 1:
        return ep.problem.draws
    for j in range(ep.length):
        ep.work[j] = linear.z[j] - linear.m[j]
    for j in range(linear.d.N):
        scale_entry(ep, j, 1 / sqrt(linear.v[j] + linear.tau[j]), ep.work, ep.work)
    gemm(c"C", c"N", T, T, n, 1, ep.work, n, ep.work, n, 0, ep.overlaps, T)
    for j in range(T):
        trace += ep.overlaps[j * (T + 1)]
    return 1 / clip(energy(T * T, ep.overlaps) / trace / trace - 0.5 * chance - 1 / ep.problem.rows,
                    1 / ep.problem.draws, 1)


cdef void calibrate(Ep* ep) noexcept nogil:
    """Find the median tau, and rescale every tau by how far z really lies from m.

    A wrong tau makes faint levels look occupied, which raises tau, and with many more columns
    than rows that runs away. The check needs the errors of z to be nearly independent.
    They are when tau is no higher than noise M / free, its mean-field value for a Gaussian Phi.
    """
    cdef Linear* linear = &ep.linear
    cdef Py_ssize_t N = linear.d.N, j
    cdef double M = ep.problem.rows, free = linear.free - (linear.d.M - M)
    cdef double seen = 5, expected = 5  # so that a few entries alone say nothing
    cdef double typical, weight, ratio, scale = 1, draws = ep.draws
    if linear.sharing:  # its one tau is measured, on a Phi that has passed a stricter test
        ep.mean_field = 1
        ep.pace.fall, ep.pace.typical = linear.tau[0] / ep.pace.typical, linear.tau[0]
        return
    memcpy(ep.work, linear.tau, sizeof(double) * N)
    typical = median(N, ep.work)
    if ep.mean_field >= 0 and (linear.probing or free > 1e-3 * M):  # else lost in rounding
        ep.mean_field = 1 if 0.75 * typical * free < linear.noise * M else -1
    if ep.mean_field < 0:
        resolve_finely(linear)
    if N > M and ep.mean_field > 0 and not ep.n_anchored:
        for j in range(ep.length):
            ep.work[j] = linear.z[j] - linear.m[j]
        for j in range(N):
            weight = 1 - linear.gain[j]
            expected += draws * weight
            seen += draws * weight * weight / linear.tau[j] * power_at(ep.problem, ep.work, j)
        # Small departures are chance, and are left alone where the loop's gain N / M is low.
        ratio = seen / expected
        scale = clip(ratio / 0.85, 0.4, 1) * clip(ratio / (1 + 0.8 * M / N), 1, 5)
        for j in range(N):
            linear.tau[j] *= scale
    ep.pace.fall, ep.pace.typical = typical * scale / ep.pace.typical, typical * scale


cdef void prior_step(Ep* ep) noexcept nogil:
    """Fill `moments` from the cavities.

    The prior's variances are tied to ||y||^2 = M or to the fit; else they, v and tau would feed
    each other.
    """
    cdef const Problem* problem = ep.problem
    cdef const Linear* linear = &ep.linear
    cdef Cavity cavity = Cavity(linear.z, linear.tau, ep.pace.typical, linear.d.M,
                                ep.draws / linear.T)
    cdef double unseen = 0
    cdef Py_ssize_t j
    for j in range(linear.d.N):
        cavity.most = max(cavity.most,
                          4 * power_at(problem, linear.mu, j) / power(size_at(problem, j)))
    if problem.size:
        unseen = divide_sizes(ep, &cavity)
    ep.prior.observe(ep.prior.state, &cavity, &ep.moments)
    ep.moments.log_z -= 0.5 * linear.d.width * ep.draws * unseen
    for j in range(linear.d.N if problem.size else 0):
        ep.moments.variance[j] *= power(problem.size[j])
        ep.moments.gamma[j] *= power(problem.size[j])
        scale_entry(ep, j, problem.size[j], ep.moments.mean, ep.moments.mean)


cdef double divide_sizes(Ep* ep, Cavity* cavity) noexcept nogil:
    """Point `cavity` at z / size and tau / size^2.

    A tau far above every prior variance would leave single precision. It is lowered, at the same
    z / tau, which gives the same posterior. Return the |z|^2 / tau that this hides from the prior.
    """
    cdef const Linear* linear = &ep.linear
    cdef double cap = min(1e4 * cavity.most, 1e14 * cavity.typical), hidden = 0, size, share
    cdef Py_ssize_t j
    for j in range(linear.d.N):
        size = ep.problem.size[j]
        share = min(cap * size * size / linear.tau[j], 1)
        ep.scaled_tau[j] = share * linear.tau[j] / (size * size)
        scale_entry(ep, j, share / size, linear.z, ep.work)
        hidden += (1 - share) * power_at(ep.problem, linear.z, j) / linear.tau[j]
    cavity.z, cavity.tau = ep.work, ep.scaled_tau
    return hidden


cdef inline void scale_entry(const Ep* ep, Py_ssize_t j, double factor, const double* x,
                             double* out) noexcept nogil:
    cdef Py_ssize_t N = ep.linear.d.N, width = ep.linear.d.width, t, at
    for t in range(ep.linear.T):
        for at in range((j + t * N) * width, (j + t * N + 1) * width):
            out[at] = factor * x[at]


cdef double sparsity(const Ep* ep) noexcept nogil:
    """By how many nats the prior explains the cavities better than N(0, v size^2) does."""
    cdef const Problem* problem = ep.problem
    cdef const Linear* linear = &ep.linear
    cdef double v = 0, cost = 0, product = 1, total
    cdef Py_ssize_t j
    for j in range(linear.d.N):
        v += (power_at(problem, ep.moments.mean, j)
              + ep.moments.variance[j]) / power(size_at(problem, j)) / linear.d.N
    for j in range(linear.d.N):
        total = v * power(size_at(problem, j)) + linear.tau[j]
        cost += power_at(problem, linear.z, j) / total
        product *= total / linear.tau[j]
        if product > 1e100:
            cost, product = cost + log(product), 1
    return ep.moments.log_z + 0.5 * linear.d.width * ep.draws * (cost + log(product))


cdef double evidence(Ep* ep) noexcept nogil:
    """log N(y; Phi m, C) + log Z_prior(z, tau) - sum_j log N(z_j; m_j, v_j + tau_j)."""
    cdef const Linear* linear = &ep.linear
    cdef double cost = ep.problem.rows * log(linear.noise) + linear.log_det + linear.quadratic
    cdef Py_ssize_t j
    for j in range(ep.length):
        ep.work[j] = linear.z[j] - linear.m[j]
    for j in range(linear.d.N):
        cost -= power_at(ep.problem, ep.work, j) / (linear.v[j] + linear.tau[j])
    return ep.problem.draws * (ep.moments.log_z / ep.draws - 0.5 * linear.d.width * cost)
