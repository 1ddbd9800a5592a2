"""Learn the chain's prior from the statistics of its last pass: levels, transitions and each r.

Each is a posterior mean under a weak prior, whose constants are here. They were chosen together,
for the lowest error over some thirty kinds of synthetic and recorded signal.
"""

from libc.math cimport pow
from libc.stdlib cimport abs
from libc.string cimport memset

from divsbl._default.priors.chain cimport correlation_grid
from divsbl._default.priors.lanes cimport exp2, larger, largest, mix, softmax, total
from divsbl._kernels.scalars cimport cloned

cdef float STRENGTH = 4.5    # the prior on each row of transitions is worth this many counts,
cdef float ZERO_STRENGTH = 80  # and on the zero level's, which is seen most and leaves it least
cdef float NEARNESS = 0.38   # a jump of one more level is this much less likely,
cdef float LEAP = 0.0035     # but any jump has at least this weight
cdef float[2] ON = [0.03, 0.003]  # the prior chance that a run begins: in blocks, inside a group
cdef float[2] OFF = [0.11, 0.01]  # and that it ends,
cdef float OFF_STRENGTH = 4  # which all levels learn together, from a prior worth this many
cdef float OPEN_ZERO = 0.75  # the prior chance that the chain, or a group, starts at zero

cdef float SHARE = 0.35      # the weight of another block's evidence on a block's r,
cdef float MOST_BITS = 6     # of which this much counts, so that one block cannot rule the rest


cdef void start_learner(Learner* learner, Chain* chain, double rate) noexcept nogil:
    """Forget all statistics. `rate` is M / N, which bounds the share of x that can be found."""
    cdef float[K] weight
    cdef float* row
    cdef float near = 1, scale
    cdef int i, k
    learner.on = ON[chain.grouped] * min(2.5 * rate, 1)
    memset(learner.gamma, 0, sizeof(learner.gamma))
    memset(chain.counts, 0, sizeof(chain.counts))
    memset(chain.openings, 0, sizeof(chain.openings))
    for k in range(K):
        weight[k] = near + LEAP
        near *= NEARNESS
    for i in range(K):
        row = learner.landing + i * K
        for k in range(K):
            row[k] = 0 if k == 0 else 1 if i == 0 else weight[abs(i - k)]
        scale = 1 / total(row)
        for k in range(K):
            row[k] *= scale


cdef void set_levels(Learner* learner, Chain* chain, double low, double high,
                     double unit) noexcept nogil:
    """Space the nonzero levels geometrically from `low` to `high`; the chain's are over `unit`.

    The counts move to the new levels that lie round their old ones. Left at their index they
    would rise and fall with tau, which they set in turn, and the iteration would swing.
    """
    cdef double ratio = pow(high / low, 1.0 / (K - 2)), up
    cdef double[K] new
    cdef float[K * K] move
    cdef int i = 0, k
    for k in range(K):
        new[k] = 0 if k == 0 else low if k == 1 else new[k - 1] * ratio
        chain.gamma[k] = new[k] / unit
    memset(move, 0, sizeof(move))
    for k in range(K):  # row k of `move` shares out old level k, and keeps its mean variance
        while i < K - 2 and new[i + 1] < learner.gamma[k]:
            i += 1
        up = min((learner.gamma[k] - new[i]) / (new[i + 1] - new[i]), 1)
        move[i + k * K], move[i + 1 + k * K] = 1 - up, up
        learner.gamma[k] = new[k]
    move_counts(move, chain.counts)


cdef cloned move_counts(const float* move, float* counts) noexcept nogil:
    """counts = move^T @ counts @ move."""
    cdef float[K * K] half_moved
    cdef float[K] column
    cdef Py_ssize_t i, k
    for i in range(K):
        mix(move, counts + i * K, half_moved + i * K)
    for i in range(K):
        for k in range(K):
            column[k] = move[k * K + i]
        mix(half_moved, column, counts + i * K)
    return 0


cdef void learn_transitions(const Learner* learner, Chain* chain, bint scattered) noexcept nogil:
    """Set `transition` and `first` from the chain's counts and openings.

    If the entries are `scattered`, a level does not depend on the one before it.
    """
    cdef float[K] arrivals
    cdef float all_arrivals
    cdef int i, k
    blend(learner, chain)
    if not scattered:
        return
    for k in range(K):
        arrivals[k] = 2 * opening_chance(k)
        for i in range(K):
            arrivals[k] += chain.counts[i * K + k]
    all_arrivals = total(arrivals)
    for k in range(K * K):
        chain.transition[k] = arrivals[k % K] / all_arrivals


cdef inline float opening_chance(Py_ssize_t level) noexcept nogil:
    return (1 - OPEN_ZERO) / (K - 1) if level else OPEN_ZERO


cdef cloned blend(const Learner* learner, Chain* chain) noexcept nogil:
    cdef float[K] row
    cdef float ends = OFF_STRENGTH * OFF[chain.grouped], steps = OFF_STRENGTH, to_zero, scale
    cdef float strength
    cdef Py_ssize_t i, k
    for i in range(1, K):
        ends += chain.counts[i * K]
        steps += total(chain.counts + i * K)
    for i in range(K):
        strength = STRENGTH if i else ZERO_STRENGTH
        to_zero = min(ends / steps, <float> 0.5) if i else 1 - learner.on
        for k in range(K):
            row[k] = chain.counts[i * K + k] + strength * (
                (1 - to_zero) * learner.landing[i * K + k] if k else to_zero)
        scale = 1 / total(row)
        for k in range(K):  # the floor keeps every product of weights in single precision's range
            chain.transition[i * K + k] = larger(row[k] * scale, <float> 1e-9)
    for k in range(K):
        row[k] = chain.openings[k] + 2 * opening_chance(k)
    scale = 1 / total(row)
    for k in range(K):
        chain.first[k] = row[k] * scale
    return 0


cdef void learn_correlations(const Chain* chain, double step, double* r) noexcept nogil:
    """Move each block's r a `step` toward its posterior mean, given all blocks' evidence.

    Sharing the evidence is the counterpart of the paper's weak constraint on the B_i.
    """
    pool(chain, step, r)


cdef cloned pool(const Chain* chain, double step, double* r) noexcept nogil:
    cdef float[K] grid, prior, pooled, own, score, weight
    cdef Py_ssize_t i, k
    for k in range(K):
        grid[k] = correlation_grid(k)
    for k in range(K):  # most signals are weakly correlated, and a few are very smooth
        prior[k] = exp2(<float> -10 * grid[k] * grid[k]) + (<float> 0.008 if grid[k] > 0.9 else 0)
        pooled[k] = 0
    for i in range(chain.n_blocks):
        limit_evidence(chain.evidence + i * K, own)
        for k in range(K):
            pooled[k] += own[k]
    for i in range(chain.n_blocks):
        limit_evidence(chain.evidence + i * K, own)
        for k in range(K):
            score[k] = chain.evidence[i * K + k] + SHARE * (pooled[k] - own[k])
        softmax(prior, score, weight)
        for k in range(K):
            weight[k] *= grid[k]
        r[i] += step * (total(weight) - r[i])
    return 0


cdef inline void limit_evidence(const float* evidence, float* out) noexcept nogil:
    cdef float top = largest(evidence)
    cdef int k
    for k in range(K):
        out[k] = larger(evidence[k] - top, -MOST_BITS)
