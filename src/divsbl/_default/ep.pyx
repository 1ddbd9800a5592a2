"""The default solver: expectation propagation between the linear step and the prior step.

Each entry carries a Gaussian stand-in N(m_j, v_j) for the prior. An iteration matches the
stand-ins to the last posterior, runs the linear step, and then the prior step, so that all that
is reported belongs to one iterate. docs/method.md derives each part. Columns and y are of unit
size, which makes the constants free of units.
"""

from libc.math cimport INFINITY, sqrt
from libc.string cimport memcpy, memset

from divsbl._default.ep_state cimport FIRST, SCATTERED, estimate_variance, place, power_at
from divsbl._default.linear.step cimport (
    AUTOMATIC, Linear, allocate_linear, linear_step, mean_square, resolve_finely, start_linear
)
from divsbl._default.matching cimport held_out_error, match
from divsbl._default.priors.chain cimport Chain, allocate_chain, smooth
from divsbl._default.priors.learn cimport (
    learn_correlations, learn_transitions, set_levels, start_learner
)
from divsbl._default.stopping cimport (
    DEFAULT_TOL, MAX_STEP, ROUNDING, judge, probing_tolerance, reconsider
)
from divsbl._kernels.arena cimport take_doubles
from divsbl._kernels.blas cimport dot, energy
from divsbl._kernels.scalars cimport clip, median, power
from divsbl._kernels.status cimport OK

cdef double FIRST_NOISE = 0.05
cdef double LEAST_NOISE = 1e-26  # a thousand times the rounding of y - Phi m, in amplitude
cdef double LEAST_SPAN = 25      # of the top level over the lowest


cdef EpOptions default_ep_options() noexcept nogil:
    return EpOptions(route=AUTOMATIC, noise=-1, least_noise=LEAST_NOISE, tol=DEFAULT_TOL)


cdef void allocate_ep(Ep* ep, const Dictionary* d, int T, EpOptions options, const Products* Phi,
                      Arena* arena) noexcept nogil:
    """Set up a zeroed `ep` for T signals that share their variances.

    `Phi` is NULL unless `d` holds no matrix; the caller then fills `distinct`.
    """
    cdef double size = <double> d.N * T * d.width
    ep.options = options
    allocate_linear(&ep.linear, d, T, options.route, Phi, arena)
    allocate_chain(&ep.chain, d.N, T * d.width, d.n_blocks, d.start, d.grouped, arena)
    ep.mean, ep.previous = take_doubles(arena, size), take_doubles(arena, size)
    ep.work, ep.variance = take_doubles(arena, size), take_doubles(arena, d.N)
    ep.distinct, ep.r = take_doubles(arena, d.N), take_doubles(arena, d.n_blocks)
    if arena.status == OK and d.Phi:
        measure_neighbours(d, ep.distinct)


cdef void start_ep(Ep* ep, const void* y) noexcept nogil:
    """Begin a solve for y."""
    ep.linear.y, ep.attempt = <const double*> y, FIRST
    begin_attempt(ep)


cdef void begin_attempt(Ep* ep) noexcept nogil:
    """Start from stand-ins that share the power of y equally."""
    cdef Linear* linear = &ep.linear
    cdef const Dictionary* d = linear.d
    cdef size_t size = sizeof(double) * d.N * ep.chain.C
    cdef int j
    start_linear(linear, linear.y, single=ep.options.tol >= 1e-6)
    start_learner(&ep.learner, &ep.chain, <double> d.M / d.N)
    memset(linear.m, 0, size)
    memset(ep.previous, 0, size)
    memset(ep.r, 0, sizeof(double) * d.n_blocks)
    for j in range(d.N):
        linear.v[j] = <double> d.M / d.N
    # A few spare rows cannot pull the noise down from too high a start, but least squares shows it.
    linear.noise = max(1e-4 if d.N < d.M < 1.5 * d.N else FIRST_NOISE, ep.options.noise)
    ep.n_iter = ep.setbacks = ep.failures = ep.n_anchored = ep.is_flat = ep.is_warm = ep.is_over = 0
    ep.mean_field = -1 if sum_of(d.N - 1, ep.distinct + 1) < 0.9 * (d.N - 1) else 0
    ep.step, ep.floor, ep.movement, ep.change = MAX_STEP, INFINITY, INFINITY, INFINITY


cdef Status warm_ep(Ep* ep, double noise) noexcept nogil:
    """After `start_ep`: start from an earlier `mean`, `variance` and noise instead.

    What the earlier x leaves of y, beyond its own uncertainty, widens the stand-ins. If it leaves
    half of y it is no guide: `is_warm` stays False, and the start stays cold.
    """
    cdef Linear* linear = &ep.linear
    cdef Py_ssize_t M = linear.d.M, N = linear.d.N, j
    cdef double left, drift, size = energy(N * ep.chain.C, ep.mean) / linear.T
    cdef Status status = mean_square(linear, linear.y, ep.mean, &left)
    if status or not (left < 0.5 and 0 < size < INFINITY and sum_of(N, ep.variance) < INFINITY):
        return status
    noise = min(noise, left)
    drift = max(left - noise - sum_of(N, ep.variance) / M, 0.1 * left, ROUNDING)
    memcpy(linear.m, ep.mean, sizeof(double) * N * ep.chain.C)
    memcpy(ep.previous, ep.mean, sizeof(double) * N * ep.chain.C)
    for j in range(N):
        linear.v[j] = ep.variance[j] + drift * M * (power_at(ep, ep.mean, j) / size + 1.0 / N) / 2
    linear.noise = max(noise if ep.options.noise < 0 else ep.options.noise, 0.01 * drift)
    ep.is_warm, ep.change = True, 0
    return OK


cdef Status step_ep(Ep* ep) noexcept nogil:
    """Run one iteration. Return CONVERGED once the mean has settled and both steps agree on it."""
    cdef Status status
    if ep.is_over:
        begin_attempt(ep)
    elif ep.n_iter > 0:
        if ep.attempt != SCATTERED:
            learn_correlations(&ep.chain, ep.step, ep.r)
        match(ep)
    ep.n_iter += 1
    ep.linear.probes.tol = probing_tolerance(ep)
    status = linear_step(&ep.linear)
    if status:
        return status
    if ep.n_iter == 1:
        ep.flat_error = INFINITY if ep.is_warm else held_out_error(&ep.linear)
    calibrate(ep)
    prior_step(ep)
    return reconsider(ep, judge(ep))


cdef void report_ep(const Ep* ep, double* variance, double* p_nonzero,
                    double* gamma) noexcept nogil:
    """Fill three (N,) results of the last iteration.

    A noise that was learned from n degrees of freedom is itself uncertain. That makes the
    posterior Student's t, whose variance is about 1 + 2 / n times as large.
    """
    cdef double widening = 1 + (ep.options.noise < 0) * 2 / max(ep.linear.free * ep.chain.C, 10)
    cdef int j
    for j in range(ep.chain.N):
        variance[j] = widening * estimate_variance(ep, j)
        p_nonzero[j] = ep.chain.p_nonzero[j]
        gamma[j] = ep.chain.mean_gamma[j] * ep.floor


cdef double sum_of(Py_ssize_t n, const double* a) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t j
    for j in range(n):
        total += a[j]
    return total


cdef void measure_neighbours(const Dictionary* d, double* distinct) noexcept nogil:
    """Near-parallel columns have correlated errors in z, which r would mistake for signal."""
    cdef Py_ssize_t n = <Py_ssize_t> d.M * d.width, i, j
    cdef const double* column
    cdef double along, across
    distinct[0] = 0
    for j in range(1, d.N):
        column = <const double*> d.Phi + j * n
        along, across = dot(n, column, column - n), 0
        for i in range(d.M if d.width == 2 else 0):
            across += column[2 * i + 1] * column[2 * i - n] - column[2 * i] * column[2 * i + 1 - n]
        distinct[j] = distinctness(along * along + across * across)


cdef double distinctness(double coherence) noexcept nogil:
    """The share of r to keep between two columns, from their squared inner product."""
    return max(1 - power(power(coherence)), 0)


cdef void calibrate(Ep* ep) noexcept nogil:
    """Find the median tau, and rescale every tau by how far z really lies from m.

    A wrong tau makes faint levels look occupied, which raises tau, and with many more columns
    than rows that runs away. The check needs the errors of z to be nearly independent.
    They are when tau is no higher than noise M / free, its mean-field value for a Gaussian Phi.
    """
    cdef Linear* linear = &ep.linear
    cdef Py_ssize_t M = linear.d.M, N = linear.d.N, j, c
    cdef double seen = 5, expected = 5  # so that a few entries alone say nothing
    cdef double floor, weight, ratio, scale = 1
    memcpy(ep.work, linear.tau, sizeof(double) * N)
    floor = median(N, ep.work)
    if ep.mean_field >= 0 and (linear.probing or linear.free > 1e-3 * M):  # else lost in rounding
        ep.mean_field = 1 if 0.75 * floor * linear.free < linear.noise * M else -1
    if ep.mean_field < 0:
        resolve_finely(linear)
    if N > M and ep.mean_field > 0 and not ep.n_anchored:
        for j in range(N):
            weight = 1 - linear.gain[j]
            expected += weight * linear.T
            weight *= weight / linear.tau[j]
            for c in range(ep.chain.C):
                seen += weight * power(linear.z[place(ep, j, c)] - linear.m[place(ep, j, c)])
        # Small departures are chance, and are left alone where the loop's gain N / M is low.
        ratio = seen / expected
        scale = clip(ratio / 0.85, 0.4, 1) * clip(ratio / (1 + 0.8 * M / N), 1, 5)
        for j in range(N):
            linear.tau[j] *= scale
    ep.fall, ep.floor = floor * scale / ep.floor, floor * scale


cdef void prior_step(Ep* ep) noexcept nogil:
    """Place the levels, and run the chain on z for `mean` and `variance`."""
    cdef Linear* linear = &ep.linear
    cdef Chain* chain = &ep.chain
    cdef const Dictionary* d = linear.d
    cdef Py_ssize_t C = chain.C, i, j, c
    cdef double unit = sqrt(ep.floor / d.width), per_unit = 1 / unit, per_floor = 1 / ep.floor
    cdef double seen = 0, fitted = 0, low, high

    for i in range(d.n_blocks):
        for j in range(d.start[i], d.start[i + 1]):
            seen = max(seen, power_at(ep, linear.z, j))
            fitted = max(fitted, power_at(ep, linear.mu, j))
            chain.r[j] = ep.r[i] * ep.distinct[j]
            chain.tau[j] = clip(linear.tau[j] * per_floor, 1e-15, 1e15)
            for c in range(C):
                chain.z[j * C + c] = clip(linear.z[place(ep, j, c)] * per_unit, -1e15, 1e15)
    # The largest of many |z|^2 overstates its variance, and a signal's tail lies under tau. Both
    # ends of the grid allow for that, the less so the more channels. The top is also tied to
    # ||y||^2 = M or to the fit; else the levels, v and tau would feed each other.
    high = max(C / (C + 2.5) * seen, LEAST_SPAN * ep.floor)
    high = min(high, max(d.M, 4 * fitted), 1e28 * ep.floor)
    low = min(C / (C + 5.0) * ep.floor, high / LEAST_SPAN)
    set_levels(&ep.learner, chain, low, high, ep.floor)
    learn_transitions(&ep.learner, chain, scattered=ep.attempt == SCATTERED)

    smooth(chain)
    for j in range(d.N):
        ep.variance[j] = chain.variance[j] * ep.floor
        for c in range(C):
            ep.mean[place(ep, j, c)] = linear.z[place(ep, j, c)] - unit * chain.shrinkage[j * C + c]
