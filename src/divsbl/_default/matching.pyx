"""From one iterate of the default solver to the Gaussian model of its next linear step."""

from libc.math cimport fabs, pow
from libc.string cimport memset

from divsbl._default.ep_state cimport place, power_at
from divsbl._default.linear.step cimport resolve_finely
from divsbl._kernels.scalars cimport clip, power

cdef int PATIENCE = 10  # failures before the stand-ins are anchored; thrice that if incoherent
# A stand-in cannot widen the posterior, so its gain is capped: v <= 24 tau. That also bounds the
# condition of C at any noise level, which lets the linear step work in single precision.
cdef double MAX_GAIN = 0.96
cdef double MAX_PROBED_GAIN = 0.9  # v <= 9 tau takes fewer steps of conjugate gradients


cdef void match(Ep* ep) noexcept nogil:
    """Set the stand-ins and the noise for the next linear step."""
    if ep.n_anchored or ep.is_flat or ep.failures >= PATIENCE * (3 if ep.mean_field > 0 else 1):
        match_powers(ep)
    else:
        match_moments(ep)
    ep.linear.noise = next_noise(ep)


cdef void match_moments(Ep* ep) noexcept nogil:
    """Set each stand-in so that, with z, it gives a blend of the two steps' means and variances."""
    cdef Linear* linear = &ep.linear
    cdef double cap = MAX_PROBED_GAIN if linear.probing else MAX_GAIN, gain, odds, mean
    cdef Py_ssize_t j, c, at
    for j in range(linear.d.N):
        gain = (ep.step * clip(ep.variance[j] / linear.tau[j], 1e-9, cap)
                + (1 - ep.step) * min(linear.gain[j], cap))
        odds = gain / (1 - gain)
        linear.v[j] = odds * linear.tau[j]
        for c in range(ep.chain.C):
            at = place(ep, j, c)
            mean = ep.step * ep.mean[at] + (1 - ep.step) * linear.mu[at]
            linear.m[at] = mean + odds * (mean - linear.z[at])


cdef void match_powers(Ep* ep) noexcept nogil:
    """Anchor the stand-ins at m = 0, for columns so near parallel that matching keeps circling.

    v_j becomes the linear step's E|x_j|^2, which is a monotone EM step, pulled toward the prior
    step's by a weight that dies away. The chain still guides the answer, and the iteration ends.
    """
    cdef Linear* linear = &ep.linear
    cdef double pull = 1 / (1 + 0.1 * ep.n_anchored) if ep.n_anchored else 0, own, guided
    cdef double flat = <double> linear.d.M / linear.d.N
    cdef Py_ssize_t j
    if ep.n_anchored == 0:
        ep.is_flat = prefers_flat(ep)
    for j in range(linear.d.N):
        own = power_at(ep, linear.mu, j) + linear.gain[j] * linear.tau[j]
        guided = power_at(ep, ep.mean, j) + ep.variance[j]
        # Either form is the more cautious one in its direction. EM would drive variances that
        # the data cannot see to zero, so they keep a little of their first value.
        own = (own + 0.2 * pull * (guided - own) if guided >= own
               else own * pow(max(guided / own, 1e-3), pull))
        linear.v[j] = flat if ep.is_flat else max(own, min(0.04 * linear.tau[j], flat))
    memset(linear.m, 0, sizeof(double) * linear.d.N * ep.chain.C)
    ep.n_anchored += 1
    resolve_finely(linear)


cdef bint prefers_flat(const Ep* ep) noexcept nogil:
    """Whether the first, equal variances predicted y as well, allowing for the choice of a support.

    Near-parallel columns may leave so few degrees of freedom that sparsity saves none. Columns
    that are fewer than the rows are better left to the chain, which also learns their scale.
    """
    cdef double used = 1 - ep.linear.free / ep.linear.d.M
    return (ep.linear.d.N >= ep.linear.d.M and used < 0.5
            and ep.flat_error < held_out_error(&ep.linear) * (1 + 0.5 * used))


cdef double held_out_error(const Linear* linear) noexcept nogil:
    """Generalised cross-validation's estimate, up to a constant."""
    return linear.misfit / power(max(linear.free, 1e-9))


cdef double next_noise(const Ep* ep) noexcept nogil:
    """The noise variance for the next linear step: the stated one, or else a learned one."""
    cdef const Linear* linear = &ep.linear
    cdef double noise = ep.options.noise, unfitted = linear.misfit / linear.d.M
    if noise < 0:
        noise = learned_noise(ep)
    elif unfitted > 4 * noise:  # no x fits y that well, and trying to would ruin it
        noise = unfitted
    if linear.probing:  # conjugate gradients must find what cannot be fitted before it swamps them
        noise = max(noise, 0.01 * linear.noise, 1e-6 * min(ep.floor, 1))
    return max(noise, ep.options.least_noise)


cdef double learned_noise(const Ep* ep) noexcept nogil:
    """misfit / free, with a prior that keeps it from collapsing.

    With M < N the likelihood is often nearly flat down to zero noise, so its peak is too low. The
    prior adds up to four measurements that agree with the present noise, and fewer where they
    would outvote the data of a small or nearly square problem. Without spare rows it waits
    until the iteration settles, since noise that is too high early on hides signal for good.
    """
    cdef const Linear* linear = &ep.linear
    cdef double M = linear.d.M, N = linear.d.N
    cdef double weight = clip(min((M - 4) / 5, 0.3 * fabs(M - N)), 0, 4)
    # A handful of measurements that x can fit say nothing of the noise, and are taken for signal.
    cdef double most = min(M * M * M / 700, 1) if M <= N else 1
    if ep.fall < 0.5:
        weight /= 20
    elif M <= N and not ep.n_anchored:
        weight /= min(1 + 100 * ep.change, 20)
    return min((linear.misfit + weight * linear.noise) / max(linear.free, 1e-9), most)
