"""One step along a chain, on which the level is Markov and u is AR(1).

A filter holds one Gaussian for u per level, as an interacting multiple-model filter does.
"""

from divsbl._default.priors.beliefs cimport (
    MEANS, VARIANCE, WEIGHT, condition, in_bits, log_mass, softmax
)
from divsbl._default.priors.entries cimport Entries, K
from divsbl._default.priors.lanes cimport bounded, every, inverse, lanes, larger, log2, smaller


cdef inline lanes update(const Entries* e, Py_ssize_t C, bint nonnegative, const lanes* datum,
                         const lanes* belief, lanes* carried, lanes* summary) noexcept nogil:
    """Update a belief with z, and return the log2-likelihood of z.

    `carried` takes each level's weight, and that times u's mean square and its means. `summary`
    (2 + C,) takes their sums over the nonzero levels.
    """
    cdef lanes score, mean, total
    cdef float per_channel = <float> 1 / C
    cdef Py_ssize_t c, k
    condition(e, C, nonnegative, False, datum, belief, carried)
    score = softmax(belief + WEIGHT, carried + WEIGHT)
    for c in range(C):
        total = every(0)
        carried[MEANS + c * K] = every(0)  # a zero entry ends a run of u: nothing carries over it
        for k in range(1, K):
            # A level that is far too low can put u anywhere; its square must stay finite.
            mean = bounded(carried[MEANS + c * K + k], -30, 30)
            carried[VARIANCE + k] += mean * mean * per_channel
            carried[MEANS + c * K + k] = mean * carried[WEIGHT + k]
            total += carried[MEANS + c * K + k]
        summary[2 + c] = total
    carried[VARIANCE], total = carried[WEIGHT], every(0)
    for k in range(1, K):
        carried[VARIANCE + k] = (carried[VARIANCE + k] + <float> 1e-6) * carried[WEIGHT + k]
        total += carried[VARIANCE + k]
    summary[0], summary[1] = 1 - carried[WEIGHT], total
    return score


cdef inline void mix(const float* matrix, const lanes* values, lanes* out) noexcept nogil:
    """out = values @ matrix, for a row-major (K, K) matrix."""
    cdef lanes value = values[0]
    cdef Py_ssize_t i, k
    for k in range(K):
        out[k] = value * matrix[k]
    for i in range(1, K):
        value = values[i]
        for k in range(K):
            out[k] += value * matrix[i * K + k]


cdef inline void predict(Py_ssize_t C, const float* transition, const float* first, lanes linked,
                         lanes r, const lanes* carried, lanes* belief) noexcept nogil:
    """Step to the next place: merge the Gaussians that lead to each level, then apply AR(1).

    `linked` is 1, or 0 where a line starts. There r is 0, and the weights are `first`.
    """
    cdef lanes[K] mixed, share
    cdef lanes mean, fresh = 1 - linked
    cdef float per_channel = <float> 1 / C
    cdef Py_ssize_t c, k
    mix(transition, carried + WEIGHT, mixed)
    for k in range(K):
        belief[WEIGHT + k] = linked * mixed[k] + fresh * first[k]
        share[k] = inverse(mixed[k])
    mix(transition, carried + VARIANCE, mixed)
    for k in range(K):
        belief[VARIANCE + k] = mixed[k] * share[k]
    for c in range(C):
        mix(transition, carried + MEANS + c * K, mixed)
        for k in range(K):
            mean = mixed[k] * share[k]
            belief[VARIANCE + k] -= mean * mean * per_channel
            belief[MEANS + c * K + k] = r * mean
    for k in range(K):
        belief[VARIANCE + k] = 1 - r * r * (1 - larger(belief[VARIANCE + k], every(0)))


cdef inline lanes overlap(lanes m1, lanes v1, lanes m2, lanes v2) noexcept nogil:
    """With D = v1 + v2 - v1 v2, the integral of N(m1, v1) N(m2, v2) / N(0, 1) is
    exp(overlap / 2D) / sqrt(D). The product has mean (m1 v2 + m2 v1) / D and variance v1 v2 / D.
    """
    return m1 * (m1 * (v2 - 1) + 2 * m2) + m2 * m2 * (v1 - 1)


cdef inline void join(const Entries* e, Py_ssize_t C, bint nonnegative, const lanes* left,
                      const lanes* right, lanes* both, lanes* agreement) noexcept nogil:
    """Multiply the beliefs from the two sides of a place, and divide by the prior on u.

    Each level's weight is that in `both` times 2**agreement.
    """
    cdef lanes v1, v2, m1, m2, scale, variance, mean, score
    cdef Py_ssize_t c, k
    for k in range(K):
        v1, v2 = smaller(left[VARIANCE + k], every(1)), smaller(right[VARIANCE + k], every(1))
        scale = inverse(v1 + v2 - v1 * v2)
        variance, score = v1 * v2 * scale, <float> 0.5 * C * log2(scale)
        for c in range(C):
            m1, m2 = left[MEANS + c * K + k], right[MEANS + c * K + k]
            mean = (m1 * v2 + m2 * v1) * scale
            score += in_bits(scale) * overlap(m1, v1, m2, v2)
            if nonnegative:
                score += log_mass(mean, variance) - log_mass(m1, v1) - log_mass(m2, v2)
            both[MEANS + c * K + k] = mean
        both[WEIGHT + k], both[VARIANCE + k] = left[WEIGHT + k] * right[WEIGHT + k], variance
        agreement[k] = e.weight * score
