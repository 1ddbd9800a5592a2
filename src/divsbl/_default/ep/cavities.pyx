"""From a linear step's cavities to the prior's moments, and to the evidence."""

from libc.math cimport log, sqrt
from libc.string cimport memcpy

from divsbl._default.inference cimport Problem, power_at, size_at
from divsbl._default.linear.step cimport PROBED, Linear, stop_sharing
from divsbl._default.priors.prior cimport Cavity
from divsbl._kernels.blas cimport energy, gemm
from divsbl._kernels.scalars cimport clip, median, power

cdef int SLOW = 50  # steps of conjugate gradients; an incoherent Phi takes about 10


cdef double count_draws(Ep* ep) noexcept nogil:
    """How many independent signals the cavities' errors amount to.

    Signals that are alike have errors that are alike, and the prior must not take those for
    repeated evidence. With S the signals' Gram matrix, tr(S^2) / tr(S)^2 is about 1 / draws +
    1 / rows for independent errors. At most M signals are asked. Cost: O(N T min(T, M)).
    """
    cdef const Linear* linear = &ep.linear
    cdef Py_ssize_t T = min(linear.T, linear.d.M), n = ep.length // linear.T, j
    cdef double trace = 1e-300
    if T == 1:
        return ep.problem.draws
    for j in range(ep.length):
        ep.work[j] = linear.z[j] - linear.m[j]
    for j in range(linear.d.N):
        scale_entry(ep, j, 1 / sqrt(linear.v[j] + linear.tau[j]), ep.work, ep.work)
    gemm(c"C", c"N", T, T, n, 1, ep.work, n, ep.work, n, 0, ep.overlaps, T)
    for j in range(T):
        trace += ep.overlaps[j * (T + 1)]
    cdef double parts = 1 + ep.problem.is_real, unasked = 1.0 / T - 1.0 / linear.T
    return 1 / parts / clip(energy(T * T, ep.overlaps) / trace / trace - 1 / ep.problem.rows
                            - unasked, 1 / (parts * ep.problem.draws), 1)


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
    if linear.route == PROBED and linear.probes.n_steps > SLOW:
        ep.mean_field = -1
    if ep.mean_field < 0:
        stop_sharing(linear)
    if N > M and ep.mean_field > 0 and not ep.variational.n_steps:
        for j in range(ep.length):
            ep.work[j] = linear.z[j] - linear.m[j]
        for j in range(N):
            weight = 1 - linear.gain[j]
            expected += draws * weight
            seen += draws * weight * weight / linear.tau[j] * power_at(ep.problem, ep.work, j)
        # Small departures are chance, and are left alone where the loop's gain N / M is low.
        # The limits keep one iteration, whose z may be only rounding, from moving tau far.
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
