"""From one iterate of expectation propagation to the sites of its next linear step."""

from divsbl._default.inference cimport size_at
from divsbl._default.linear.step cimport PROBED, Linear, anchor_linear
from divsbl._default.ep.variational cimport start_variational, update_variances
from divsbl._kernels.scalars cimport clip, power

# A site cannot widen the posterior, so its gain is capped: v <= 24 tau. That also bounds the
# condition of C at any noise level, which lets the linear step work in single precision.
cdef double MAX_GAIN = 0.96
cdef double MAX_PROBED_GAIN = 0.9  # v <= 9 tau takes fewer steps of conjugate gradients


cdef void match(Ep* ep) noexcept nogil:
    """Set the sites for the next linear step."""
    cdef int j
    if not ep.variational.n_steps and ep.failures >= PATIENCE and may_pool(ep):
        start_variational(&ep.variational, ep.problem.size)
        anchor_linear(&ep.linear)
    if ep.variational.n_steps:
        update_variances(&ep.variational, ep.problem, &ep.linear)
    elif ep.prior.gaussian:
        for j in range(ep.linear.d.N):
            ep.linear.v[j] = ep.prior.gaussian[0] * power(size_at(ep.problem, j))
    else:
        match_moments(ep)


cdef void match_moments(Ep* ep) noexcept nogil:
    """Set each site so that, with z, it gives a blend of the two steps' means and variances."""
    cdef Linear* linear = &ep.linear
    cdef double cap = MAX_PROBED_GAIN if linear.probing else MAX_GAIN, gain, odds, mean
    cdef Py_ssize_t N = linear.d.N, width = linear.d.width, j, t, at
    cdef double variance = ep.spread / N  # the mean, if the sites share it
    # The least gain follows a small size, or a column that is only rounding would take on signal.
    for j in range(N):
        if not linear.sharing:
            variance = ep.moments.variance[j]
        gain = (ep.pace.step * clip(variance / linear.tau[j],
                                    1e-9 * min(power(size_at(ep.problem, j)), 1), cap)
                + (1 - ep.pace.step) * min(linear.gain[j], cap))
        odds = gain / (1 - gain)
        linear.v[j] = odds * linear.tau[j]
        for t in range(linear.T):
            for at in range((j + t * N) * width, (j + t * N + 1) * width):
                mean = ep.pace.step * ep.moments.mean[at] + (1 - ep.pace.step) * linear.mu[at]
                linear.m[at] = mean + odds * (mean - linear.z[at])


cdef bint may_pool(const Ep* ep) noexcept nogil:
    """Whether EP that circles goes on by variational steps. A coherent matrix is sampled."""
    return ep.linear.route == PROBED or ep.is_trusted or ep.variational.n_steps > 0
