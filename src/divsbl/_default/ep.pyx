"""Expectation propagation between a linear step, a prior over x and a likelihood over Phi x.

An iteration matches the sites to the last posterior, runs the linear step, and then the prior, so
that all that is reported belongs to one iterate. docs/method.md derives each part.
"""

from libc.math cimport INFINITY, log
from libc.string cimport memcpy, memset

from divsbl._default.ep_state cimport estimate_variance
from divsbl._default.inference cimport power_at
from divsbl._default.likelihoods.likelihood cimport Pace
from divsbl._default.linear.step cimport (
    Linear, allocate_linear, linear_step, mean_square, resolve_finely, start_linear
)
from divsbl._default.priors.prior cimport Cavity, Moments
from divsbl._default.sites cimport held_out_error, match
from divsbl._default.stopping cimport MAX_STEP, ROUNDING, judge, probing_tolerance
from divsbl._kernels.arena cimport take_doubles
from divsbl._kernels.blas cimport energy
from divsbl._kernels.scalars cimport clip, median, power
from divsbl._kernels.status cimport OK


cdef void allocate_ep(Ep* ep, const Problem* problem, Route route, Arena* arena) noexcept nogil:
    """Set up a zeroed `ep`. Its priors and likelihoods take their own memory."""
    cdef double N = problem.d.N, length = N * problem.T * problem.d.width
    allocate_linear(&ep.linear, problem.d, problem.T, route, problem.Phi, arena)
    ep.length = <Py_ssize_t> length
    ep.previous, ep.work = take_doubles(arena, length), take_doubles(arena, length)
    ep.scaled_tau = take_doubles(arena, N)
    ep.moments = Moments(take_doubles(arena, length), take_doubles(arena, N),
                         take_doubles(arena, N), take_doubles(arena, N), 0)


cdef void start_ep(Ep* ep, const Problem* problem, Prior prior, Likelihood likelihood, double v,
                   double noise) noexcept nogil:
    """Start from sites N(0, v size^2), and from this noise unless one is stated."""
    cdef Linear* linear = &ep.linear
    cdef Py_ssize_t N = problem.d.N, j
    ep.problem, ep.prior, ep.likelihood = problem, prior, likelihood
    start_linear(linear, single=problem.tol >= 1e-6)
    prior.start(prior.state, problem)
    likelihood.start(likelihood.state, problem, linear, noise)
    memset(linear.m, 0, sizeof(double) * ep.length)
    memset(ep.previous, 0, sizeof(double) * ep.length)
    for j in range(N):
        linear.v[j] = v * power(size_at(ep, j))
    ep.n_iter = ep.setbacks = ep.failures = ep.n_anchored = ep.is_flat = ep.is_warm = 0
    ep.mean_field = -1 if sum_of(N - 1, problem.distinct + 1) < 0.9 * (N - 1) else 0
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


cdef Status step_ep(void* state) noexcept nogil:
    """Run one iteration. Return CONVERGED once the mean has settled and both steps agree on it."""
    cdef Ep* ep = <Ep*> state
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
    if status:
        return status
    if ep.n_iter == 1:
        ep.flat_error = INFINITY if ep.is_warm else held_out_error(&ep.linear)
    calibrate(ep)
    prior_step(ep)
    ep.evidence = evidence(ep) + ep.likelihood.observe(ep.likelihood.state, &ep.linear)
    return judge(ep)


cdef void report_ep(void* state, Estimate* out) noexcept nogil:
    cdef const Ep* ep = <Ep*> state
    cdef const Linear* linear = &ep.linear
    cdef Py_ssize_t N = linear.d.N, j
    memcpy(out.mean, linear.mu, sizeof(double) * ep.length)
    memcpy(out.site, linear.v, sizeof(double) * N)
    memcpy(out.p_nonzero, ep.moments.p_nonzero, sizeof(double) * N)
    memcpy(out.gamma, ep.moments.gamma, sizeof(double) * N)
    for j in range(N):
        out.variance[j] = estimate_variance(ep, j)
    out.model, out.evidence, out.is_coherent = ep.prior.name, ep.evidence, ep.mean_field < 0
    out.misfit, out.free = linear.misfit, linear.free - (linear.d.M - ep.problem.rows)
    ep.prior.save(ep.prior.state, out.r, out.learned)
    ep.likelihood.report(ep.likelihood.state, linear, out)


cdef inline double size_at(const Ep* ep, Py_ssize_t j) noexcept nogil:
    return ep.problem.size[j] if ep.problem.size else 1


cdef double sum_of(Py_ssize_t n, const double* a) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t j
    for j in range(n):
        total += a[j]
    return total


cdef void calibrate(Ep* ep) noexcept nogil:
    """Find the median tau, and rescale every tau by how far z really lies from m.

    A wrong tau makes faint levels look occupied, which raises tau, and with many more columns
    than rows that runs away. The check needs the errors of z to be nearly independent.
    They are when tau is no higher than noise M / free, its mean-field value for a Gaussian Phi.
    """
    cdef Linear* linear = &ep.linear
    cdef Py_ssize_t M = linear.d.M, N = linear.d.N, j
    cdef double seen = 5, expected = 5  # so that a few entries alone say nothing
    cdef double typical, weight, ratio, scale = 1, draws = ep.problem.draws
    memcpy(ep.work, linear.tau, sizeof(double) * N)
    typical = median(N, ep.work)
    if ep.mean_field >= 0 and (linear.probing or linear.free > 1e-3 * M):  # else lost in rounding
        ep.mean_field = 1 if 0.75 * typical * linear.free < linear.noise * M else -1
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
    cdef const Linear* linear = &ep.linear
    cdef Cavity cavity = Cavity(linear.z, linear.tau, ep.pace.typical, linear.d.M,
                                ep.problem.draws / linear.T)
    cdef Py_ssize_t j
    for j in range(linear.d.N):
        cavity.most = max(cavity.most, 4 * power_at(ep.problem, linear.mu, j))
    ep.prior.observe(ep.prior.state, &cavity, &ep.moments)


cdef double evidence(Ep* ep) noexcept nogil:
    """log N(y; Phi m, C) + log Z_prior(z, tau) - sum_j log N(z_j; m_j, v_j + tau_j)."""
    cdef const Linear* linear = &ep.linear
    cdef double cost = ep.problem.rows * log(linear.noise) + linear.log_det + linear.quadratic
    cdef Py_ssize_t j
    for j in range(ep.length):
        ep.work[j] = linear.z[j] - linear.m[j]
    for j in range(linear.d.N):
        cost -= power_at(ep.problem, ep.work, j) / (linear.v[j] + linear.tau[j])
    return ep.moments.log_z - 0.5 * linear.d.width * ep.problem.draws * cost
