"""Beliefs about one entry in each lane, and Bayes' rule for them.

x = sqrt(gamma_k) u, where k is the entry's level. A belief is (2 + C, K) vectors: each level's
weight, and a Gaussian for u at that level. If x is nonnegative, that Gaussian is cut off at zero.
Logarithms are in bits. `C` and `nonnegative` are arguments so that a caller can make them constant.
"""

from divsbl._default.priors.entries cimport GAMMA, NONZERO, SHRINKAGE, SPREAD, TAU, Entries, K, Z
from divsbl._default.priors.lanes cimport (
    bounded, every, exp2, inverse, lanes, larger, log2, root, smaller, where
)


cdef enum:  # where the rows of a belief start
    WEIGHT = 0
    VARIANCE = K
    MEANS = 2 * K

cdef struct Tail:  # of N(a, 1), above zero
    lanes log_mass
    lanes shift    # its mean, less a
    lanes variance


cdef inline lanes in_bits(lanes square) noexcept nogil:
    """log2 exp(square / 2)."""
    return <float> 0.72134752 * square


cdef inline Tail upper_tail(lanes a) noexcept nogil:
    """Good to 1e-4 for any a, by the continued fraction for Mills' ratio.

    With t = |a|, the mean of N(-t, 1) above zero is h = 1 / (t + g), and its variance is
    h (g - h). The rational function for the rest of the fraction, g, is a least-squares fit.
    """
    cdef lanes t = bounded(larger(a, -a), 0, 1e15), s = smaller(t, every(1e6))
    cdef lanes top = <float> 125.49327 + s * (<float> 64.152515 + s * (<float> 16.188345 + 2 * s))
    cdef lanes g = top / (<float> 100.13011 + s * (
        <float> 85.459768 + s * (<float> 35.154076 + s * (<float> 8.0928304 + s))))
    cdef lanes h = inverse(t + g), log_density = <float> -1.3257481 - in_bits(t * t)
    cdef lanes density = exp2(log_density), mass = 1 - density / (t + h), shift = density / mass
    cdef lanes zero = every(0)
    cdef Tail tail
    tail.log_mass = where(a < zero, log_density) + log2(
        where(a < zero, inverse(t + h)) + where(a >= zero, mass))
    tail.shift = where(a < zero, t + h) + where(a >= zero, shift)
    tail.variance = where(a < zero, h * (g - h)) + where(a >= zero, 1 - shift * (shift + t))
    return tail


cdef inline lanes log_mass(lanes mean, lanes variance) noexcept nogil:
    return upper_tail(mean / root(variance)).log_mass


cdef inline void condition(const Entries* e, Py_ssize_t C, bint nonnegative, bint of_x,
                           const lanes* datum, const lanes* belief, lanes* out) noexcept nogil:
    """Update each level's Gaussian with z = x + N(0, tau).

    `out` is laid out like a belief. Its weights are log-likelihoods. Its moments are those of u
    or, if `of_x`, those of z - x.
    """
    cdef lanes tau = datum[TAU], prior, precision, variance, score, mean, error, surprise
    cdef lanes deviation, kept, shift
    cdef float half = <float> 0.5 * C, per_channel = <float> 1 / C
    cdef Tail tail
    cdef Py_ssize_t c, k
    for k in range(K):
        prior = belief[VARIANCE + k]
        precision = inverse(e.gamma[k] * prior + tau)
        variance, score = prior * (tau * precision), half * log2(tau * precision)
        kept = every(0)
        for c in range(C):
            mean = belief[MEANS + c * K + k]
            error = datum[Z + c] - e.deviation[k] * mean
            surprise = error * precision
            score -= in_bits(error) * surprise
            shift = e.deviation[k] * prior * surprise
            if nonnegative:
                deviation = root(variance + <float> 1e-36)
                tail = upper_tail((mean + shift) / deviation)
                score += tail.log_mass - log_mass(mean, prior)
                shift += deviation * tail.shift
                surprise -= e.deviation[k] * deviation * tail.shift / tau
                kept += tail.variance * per_channel
            out[MEANS + c * K + k] = tau * surprise if of_x else mean + shift
        if nonnegative:
            variance *= kept
        out[VARIANCE + k] = e.gamma[k] * variance if of_x else variance
        out[WEIGHT + k] = e.weight * score


cdef inline lanes softmax(const lanes* prior, lanes* score) noexcept nogil:
    """Overwrite `score` (K,) with prior * 2**score over its sum, whose log2 is returned."""
    cdef lanes top = score[0], total = every(0), scale
    cdef int k
    for k in range(1, K):
        top = larger(top, score[k])
    for k in range(K):
        score[k] = prior[k] * exp2(score[k] - top)
        total += score[k]
    scale = inverse(total)
    for k in range(K):
        score[k] *= scale
    return top + log2(total)


cdef inline void summarise(const Entries* e, Py_ssize_t C, const lanes* posterior,
                           lanes* result) noexcept nogil:
    """Average a `posterior` of z - x over the levels."""
    cdef lanes within = every(0), between = every(0), gamma = every(0), mean, gap
    cdef Py_ssize_t c, k
    for k in range(1, K):
        within += posterior[WEIGHT + k] * posterior[VARIANCE + k]
        gamma += posterior[WEIGHT + k] * e.gamma[k]
    for c in range(C):
        mean = every(0)
        for k in range(K):
            mean += posterior[WEIGHT + k] * posterior[MEANS + c * K + k]
        for k in range(K):
            gap = posterior[MEANS + c * K + k] - mean
            between += posterior[WEIGHT + k] * gap * gap
        result[SHRINKAGE + c] = mean
    result[SPREAD], result[GAMMA] = within + between * (<float> 1 / C), gamma
    result[NONZERO] = larger(1 - posterior[WEIGHT], every(0))
