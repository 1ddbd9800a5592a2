"""Weigh the evidence for each block's AR(1) coefficient r, and learn r from it.

Here the lanes hold values of r.
"""

from divsbl._default.priors.beliefs cimport in_bits
from divsbl._default.priors.lanes cimport (
    WIDTH, bounded, every, exp2, inverse, lanes, larger, log2, max_across, smaller, sum_across,
    where
)
from divsbl._default.priors.passes cimport Chain, R


cdef extern from *:
    """
    static const float divsbl_r_grid[] = {-0.95, -0.85, -0.65, -0.4, -0.2, 0, 0.15, 0.3, 0.45,
                                          0.6, 0.72, 0.82, 0.89, 0.94, 0.97, 0.99};
    """
    const float* R_GRID "divsbl_r_grid"

cdef enum:  # the rows of a pair: what each filter knows of u on its side of a step
    BOTH = 0     # the chance that both entries are nonzero
    LEFT = 1     # the sums over the channels of the squared means,
    RIGHT = 2
    CROSS = 3    # and of their products
    LEFT_VARIANCE = 4
    RIGHT_VARIANCE = 5
    PAIR = 6


cdef inline void describe_pair(Py_ssize_t C, bint nonnegative, lanes counted, const lanes* left,
                               const lanes* right, lanes* pair) noexcept nogil:
    """Fill `pair` from the summaries of two neighbours.

    A nonnegative u is standardised first, or its mean would pass for correlation.
    """
    cdef float centre = 0.79788456 if nonnegative else 0, scale = 1 / (1 - centre * centre)
    cdef lanes per_left = inverse(larger(left[0], every(1e-6))), m1, m2
    cdef lanes per_right = inverse(larger(right[0], every(1e-6)))
    cdef lanes v1 = left[1] * per_left, v2 = right[1] * per_right
    cdef float per_channel = <float> 1 / C
    cdef Py_ssize_t c
    pair[BOTH] = counted * smaller(left[0] * right[0], every(0.999999))
    pair[LEFT] = pair[RIGHT] = pair[CROSS] = every(0)
    for c in range(C):
        m1, m2 = left[2 + c] * per_left, right[2 + c] * per_right
        v1, v2 = v1 - m1 * m1 * per_channel, v2 - m2 * m2 * per_channel
        m1, m2 = m1 - centre, m2 - centre
        pair[LEFT] += scale * m1 * m1
        pair[RIGHT] += scale * m2 * m2
        pair[CROSS] += scale * m1 * m2
    pair[LEFT_VARIANCE], pair[RIGHT_VARIANCE] = bounded(scale * v1, 0, 1), bounded(scale * v2, 0, 1)


cdef inline void weigh_pair(Py_ssize_t C, float weight, const float* pair,
                            lanes* evidence) noexcept nogil:
    """Add how well each r predicts one u from the other, for one lane of a pair."""
    cdef float both = pair[BOTH * WIDTH], v2 = pair[RIGHT_VARIANCE * WIDTH]
    cdef float one = 1
    cdef lanes r, known, D, score
    cdef int i
    if both < <float> 0.02:  # most pairs of a sparse x, and too faint to count
        return
    for i in range(R // WIDTH):  # `overlap`, over all channels, with the left side stepped by r
        r = (<const lanes*> R_GRID)[i]
        known = r * r * (one - pair[LEFT_VARIANCE * WIDTH])
        D = 1 - known * (one - v2)
        score = in_bits(
            r * (r * pair[LEFT * WIDTH] * (v2 - one) + every(pair[CROSS * WIDTH]) * 2)
            - known * pair[RIGHT * WIDTH]) / D - <float> 0.5 * C * log2(D)
        evidence[i] += log2(1 + both * (exp2(smaller(weight * score, every(70))) - 1))


cdef inline lanes largest(const lanes* score) noexcept nogil:
    cdef lanes top = score[0]
    cdef int i
    for i in range(1, R // WIDTH):
        top = larger(top, score[i])
    return every(max_across(top))


cdef inline lanes shared(lanes evidence, lanes top) noexcept nogil:
    """A block's evidence as others see it: 0.35 of at most 6 bits, so that it cannot rule them."""
    return <float> 0.35 * larger(evidence - top, every(-6))


cdef inline void learn_correlations(Chain* chain, double step) noexcept nogil:
    """Move each block's r a `step` toward its posterior mean, given all blocks' evidence.

    Sharing the evidence is the counterpart of the paper's weak constraint on the B_i.
    """
    cdef const lanes* grid = <const lanes*> R_GRID
    cdef const lanes* own
    cdef lanes[R] prior, pooled, score
    cdef lanes top, weight, total, moment
    cdef Py_ssize_t block, i
    for i in range(R // WIDTH):  # most signals are weakly correlated, and a few are very smooth
        prior[i] = exp2(-(10 * grid[i] * grid[i])) + where(grid[i] > every(0.9), every(0.008))
        pooled[i] = every(0)
    for block in range(chain.n_blocks):
        own = <const lanes*> (chain.evidence + block * R)
        top = largest(own)
        for i in range(R // WIDTH):
            pooled[i] += shared(own[i], top)
    for block in range(chain.n_blocks):
        own = <const lanes*> (chain.evidence + block * R)
        top = largest(own)
        for i in range(R // WIDTH):
            score[i] = own[i] + pooled[i] - shared(own[i], top)
        top, total, moment = largest(score), every(0), every(0)
        for i in range(R // WIDTH):
            weight = prior[i] * exp2(score[i] - top)
            total += weight
            moment += weight * grid[i]
        chain.r[block] += step * (sum_across(moment) / sum_across(total) - chain.r[block])
