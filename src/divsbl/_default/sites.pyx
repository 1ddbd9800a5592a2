"""From one iterate of expectation propagation to the sites of its next linear step."""

from libc.math cimport pow
from libc.string cimport memset

from divsbl._default.inference cimport power_at, size_at
from divsbl._default.linear.step cimport Linear, resolve_finely
from divsbl._kernels.scalars cimport clip, power

cdef int PATIENCE = 10  # failures before the sites are anchored; thrice that if incoherent
# A site cannot widen the posterior, so its gain is capped: v <= 24 tau. That also bounds the
# condition of C at any noise level, which lets the linear step work in single precision.
cdef double MAX_GAIN = 0.96
cdef double MAX_PROBED_GAIN = 0.9  # v <= 9 tau takes fewer steps of conjugate gradients


cdef void match(Ep* ep) noexcept nogil:
    """Set the sites for the next linear step."""
    if ep.n_anchored or ep.failures >= PATIENCE * (3 if ep.mean_field > 0 else 1):
        match_powers(ep)
    else:
        match_moments(ep)


cdef void match_moments(Ep* ep) noexcept nogil:
    """Set each site so that, with z, it gives a blend of the two steps' means and variances."""
    cdef Linear* linear = &ep.linear
    cdef double cap = MAX_PROBED_GAIN if linear.probing else MAX_GAIN, gain, odds, mean
    cdef Py_ssize_t N = linear.d.N, width = linear.d.width, j, t, at
    cdef double variance = ep.spread / N  # the mean, if the sites share it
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


cdef void match_powers(Ep* ep) noexcept nogil:
    """Anchor the sites at m = 0, for columns so near parallel that matching keeps circling.

    v_j becomes the linear step's E|x_j|^2, which is a monotone EM step, pulled toward the prior
    step's by a weight that dies away. The chain still guides the answer, and the iteration ends.
    """
    cdef Linear* linear = &ep.linear
    cdef double pull = 1 / (1 + 0.1 * ep.n_anchored) if ep.n_anchored else 0, own, guided
    cdef double flat = <double> linear.d.M / linear.d.N
    cdef Py_ssize_t j
    for j in range(linear.d.N):
        own = power_at(ep.problem, linear.mu, j) + linear.gain[j] * linear.tau[j]
        guided = power_at(ep.problem, ep.moments.mean, j) + ep.moments.variance[j]
        # Either form is the more cautious one in its direction. EM would drive variances that
        # the data cannot see to zero, so they keep a little of their first value.
        own = (own + 0.2 * pull * (guided - own) if guided >= own
               else own * pow(max(guided / own, 1e-3), pull))
        linear.v[j] = max(own, min(0.04 * linear.tau[j], flat * power(size_at(ep.problem, j))))
    memset(linear.m, 0, sizeof(double) * ep.length)
    ep.n_anchored += 1
    resolve_finely(linear)
