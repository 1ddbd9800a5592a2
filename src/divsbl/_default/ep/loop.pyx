"""Expectation propagation between a linear step, a prior over x and a likelihood over Phi x.

An iteration matches the sites to the last posterior, runs the linear step, and then the prior, so
that all that is reported belongs to one iterate. docs/method.md derives each part.
"""

from libc.math cimport INFINITY
from libc.string cimport memcpy, memset

from divsbl._default.ep.cavities cimport calibrate, count_draws, evidence, prior_step, sparsity
from divsbl._default.ep.state cimport estimate_variance
from divsbl._default.inference cimport TIE, power_at, size_at
from divsbl._default.likelihoods.likelihood cimport Pace
from divsbl._default.linear.step cimport (
    Linear, allocate_linear, anchor_linear, linear_step, mean_square, start_linear,
    try_sharing
)
from divsbl._default.priors.prior cimport Moments
from divsbl._default.ep.sites cimport match
from divsbl._default.ep.stopping cimport MAX_STEP, ROUNDING, judge, probing_tolerance
from divsbl._default.ep.variational cimport allocate_variational, has_improved, start_variational
from divsbl._kernels.arena cimport take_doubles
from divsbl._kernels.blas cimport energy
from divsbl._kernels.scalars cimport power
from divsbl._kernels.status cimport CONVERGED, OK
from divsbl._kernels.vectors cimport sum_of

cdef int LOST = 15  # iterations in a row that are all worse than an earlier one end the run


cdef void allocate_ep(Ep* ep, const Problem* problem, Route route, Arena* arena) noexcept nogil:
    """Set up a zeroed `ep`. Its priors and likelihoods take their own memory."""
    cdef double N = problem.d.N, length = N * problem.T * problem.d.width
    allocate_linear(&ep.linear, problem.d, problem.T, route, problem.Phi, arena)
    allocate_variational(&ep.variational, problem, arena)
    ep.length = <Py_ssize_t> length
    ep.previous, ep.work = take_doubles(arena, length), take_doubles(arena, length)
    ep.scaled_tau = take_doubles(arena, N)
    ep.overlaps = take_doubles(arena, power(<double> min(problem.T, problem.d.M)))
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
    if prior.gaussian:
        prior.gaussian[0] = v
    memset(linear.m, 0, sizeof(double) * ep.length)
    memset(ep.previous, 0, sizeof(double) * ep.length)
    for j in range(N):
        linear.v[j] = v * power(size_at(problem, j))
    likelihood.start(likelihood.state, problem, linear, noise)
    ep.n_iter = ep.setbacks = ep.failures = ep.variational.n_steps = ep.is_warm = 0
    ep.mean_field = -1 if sum_of(N - 1, problem.distinct + 1) < 0.9 * (N - 1) else 0
    if ep.mean_field == 0:
        try_sharing(linear)
    ep.pace, ep.movement = Pace(MAX_STEP, INFINITY, INFINITY, 0), INFINITY
    ep.milestone = 1


cdef void anchor_ep(Ep* ep, const double* size) noexcept nogil:
    """After `start_ep`: take variational steps from the first, for entries of this `size`."""
    cdef double total = 0
    cdef Py_ssize_t N = ep.linear.d.N, j
    for j in range(N):
        ep.linear.v[j] = power(size[j]) if size else 1
        total += ep.linear.v[j]
    for j in range(N):
        ep.linear.v[j] *= ep.linear.d.M / total
    ep.mean_field = -1
    start_variational(&ep.variational, size)
    anchor_linear(&ep.linear)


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
        ep.likelihood.update(ep.likelihood.state, &ep.linear, &ep.pace)
    ep.n_iter += 1
    ep.linear.probes.tol = probing_tolerance(ep)
    status = linear_step(&ep.linear)
    if status or ep.linear.ran_away:
        return status
    ep.draws = count_draws(ep)
    calibrate(ep)
    prior_step(ep)
    ep.evidence = evidence(ep)
    ep.row_evidence = ep.likelihood.observe(ep.likelihood.state, &ep.linear)
    ep.evidence += ep.row_evidence
    if (has_improved(&ep.variational, &ep.linear) if ep.variational.n_steps
            else ep.n_iter == 1 or not is_worse(ep)):
        keep(ep)
        ep.n_kept, ep.is_trusted = ep.n_iter, ep.mean_field > 0
    status = judge(ep)
    if status == OK and ep.n_iter > ep.n_kept + LOST:
        status = CONVERGED
    ep.kept.is_coherent = ep.mean_field < 0
    if status == CONVERGED:
        ep.kept.sparsity = 0 if ep.variational.n_steps or ep.n_kept < ep.n_iter else sparsity(ep)
    return status


cdef bint is_worse(const Ep* ep) noexcept nogil:
    """Whether this iterate has run away from the kept one.

    Off a fixed point the evidence is rough, so the cavities must have widened as well, or greatly.
    The first cavities are no measure of that: they rest on a guess at the noise. Among coherent
    columns the evidence is no guide at all: several of them each claim the same part of y.
    """
    cdef double growth = ep.pace.typical / ep.kept.unexplained
    cdef double most = 10 if ep.n_kept > 1 else INFINITY
    return ep.is_trusted and not growth < (most if ep.evidence > ep.kept.evidence - TIE else 2)


cdef void keep(const Ep* ep) noexcept nogil:
    cdef Estimate* out = ep.kept
    cdef const Linear* linear = &ep.linear
    cdef Py_ssize_t N = linear.d.N, j
    # The two steps' means agree closely, but only the prior's keeps to a constraint.
    memcpy(out.mean, ep.moments.mean if ep.problem.nonnegative else linear.mu,
           sizeof(double) * ep.length)
    memcpy(out.site, linear.v, sizeof(double) * N)
    memcpy(out.p_nonzero, ep.moments.p_nonzero, sizeof(double) * N)
    memcpy(out.gamma, ep.moments.gamma, sizeof(double) * N)
    for j in range(N):
        out.variance[j] = estimate_variance(ep, j)
    out.model, out.evidence = ep.prior.name, ep.evidence
    out.n_effects = 0 if ep.prior.gaussian else -1
    if ep.variational.n_steps:
        out.model = "pooled"
    if ep.variational.n_steps and ep.mean_field < 0:  # its variances are fitted, not averaged over
        out.evidence -= sum_of(N, linear.gain)
    out.misfit, out.free = linear.misfit, linear.free - (linear.d.M - ep.problem.rows)
    out.unexplained = ep.pace.typical
    if linear.row_noise:
        memcpy(out.row_noise, linear.row_noise, sizeof(double) * linear.d.M)
        memcpy(out.row_y, linear.y, sizeof(double) * linear.d.M * linear.T * linear.d.width)
        out.row_evidence = ep.row_evidence
    ep.prior.save(ep.prior.state, out.r, out.learned)
    ep.likelihood.report(ep.likelihood.state, linear, out)
