"""Learn the levels and their probabilities from the counts of the last pass.

Each probability is a posterior mean under a weak prior, whose constants are here. They were chosen
together, for the lowest error over some thirty kinds of synthetic and recorded signal.
"""

from libc.math cimport pow
from libc.stdlib cimport abs
from libc.string cimport memset

from divsbl._default.priors.levels cimport level_range
from divsbl._default.priors.passes cimport MOST_OPINIONS
from divsbl._kernels.scalars cimport clip

cdef float STRENGTH = 4.5    # the prior on each row of transitions is worth this many counts,
cdef float ZERO_STRENGTH = 80  # and on the zero level's, which is seen most and leaves it least
cdef float NEARNESS = 0.26   # a jump of one more level is this much less likely,
cdef float LEAP = 0.0035     # but any jump has at least this weight
cdef float[2] ON = [0.03, 0.003]  # the prior chance that a run begins: in blocks, inside a group
cdef float[2] OFF = [0.11, 0.01]  # and that it ends,
cdef float OFF_STRENGTH = 4  # which all levels learn together, from a prior worth this many
cdef float OPEN_ZERO = 0.75  # the prior chance that a line, or a lone entry, starts at zero,
cdef float OPEN_STRENGTH = 2  # which is worth this many
cdef float TRUST_STRENGTH = 5  # damps a step in trust where there are few entries


cdef inline float total(const float* a) noexcept nogil:
    cdef float result = 0
    cdef int k
    for k in range(K):
        result += a[k]
    return result


cdef inline void normalise(float* a) noexcept nogil:
    """The floor keeps every product of probabilities in single precision's range."""
    cdef float scale = 1 / total(a)
    cdef int k
    for k in range(K):
        a[k] = max(a[k] * scale, <float> 1e-9)


cdef void start_habits(Habits* habits, const Problem* problem) noexcept nogil:
    """Runs begin less often where there are few rows, which bound the share that can be found."""
    cdef float[K] weight
    cdef float near = 1
    cdef int i, k
    habits.on = ON[problem.d.grouped] * min(2.5 * problem.rows / problem.d.N, 1)
    habits.off = OFF[problem.d.grouped]
    for k in range(K):
        weight[k] = near + LEAP
        near *= NEARNESS
    for i in range(K):
        for k in range(K):
            habits.landing[i * K + k] = 0 if k == 0 else 1 if i == 0 else weight[abs(i - k)]
        normalise(habits.landing + i * K)


cdef void place_levels(Levels* levels, const Problem* problem, const Cavity* cavity) noexcept nogil:
    cdef double low, high
    level_range(problem, cavity, &low, &high)
    set_levels(levels, low, high)


cdef void set_levels(Levels* levels, double low, double high) noexcept nogil:
    """Space the nonzero levels geometrically from `low` to `high`.

    Counts then move to the new levels that lie round their old ones, keeping their mean variance.
    Left at their index they would rise and fall with tau, which they set in turn, and the
    iteration would swing.
    """
    cdef double ratio = pow(high / low, 1.0 / (K - 2))
    cdef double[K] new
    cdef int i = 0, k
    for k in range(K):
        new[k] = 0 if k == 0 else low if k == 1 else new[k - 1] * ratio
    for k in range(K):
        while i < K - 2 and new[i + 1] < levels.gamma[k]:
            i += 1
        levels.under[k] = i
        levels.up[k] = min((levels.gamma[k] - new[i]) / (new[i + 1] - new[i]), 1)
        levels.gamma[k] = new[k]


cdef inline void move_counts(const Levels* levels, int n, float* counts) noexcept nogil:
    """Move the rows of `counts` (K, n) to the new levels, and transpose it."""
    cdef float[K * K] moved
    cdef float* under
    cdef float up
    cdef int i, k
    memset(moved, 0, sizeof(float) * K * n)
    for k in range(K):
        under, up = moved + levels.under[k] * n, levels.up[k]
        for i in range(n):
            under[i] += (1 - up) * counts[k * n + i]
            under[n + i] += up * counts[k * n + i]
    for k in range(K):
        for i in range(n):
            counts[i * K + k] = moved[k * n + i]


cdef void learn_shares(const Levels* levels, float* counts, float* shares) noexcept nogil:
    """Set each level's probability from `counts` (K,), once after each move of the levels."""
    cdef int k
    move_counts(levels, 1, counts)
    for k in range(K):
        shares[k] = counts[k] + OPEN_STRENGTH * ((1 - OPEN_ZERO) / (K - 1) if k else OPEN_ZERO)
    normalise(shares)


cdef void learn_transitions(const Levels* levels, const Habits* habits,
                            Chain* chain) noexcept nogil:
    """Set `transition` and `first` from the chain's sums, once after each move of the levels."""
    cdef float* counts = chain.sums.counts
    cdef float ends = OFF_STRENGTH * habits.off, steps = OFF_STRENGTH, to_zero, strength
    cdef int i, k
    move_counts(levels, K, counts)
    move_counts(levels, K, counts)
    for i in range(1, K):
        ends += counts[i * K]
        steps += total(counts + i * K)
    for i in range(K):
        strength = STRENGTH if i else ZERO_STRENGTH
        to_zero = min(ends / steps, <float> 0.5) if i else 1 - habits.on
        for k in range(i * K, (i + 1) * K):
            chain.transition[k] = counts[k] + strength * (1 - to_zero) * habits.landing[k]
        chain.transition[i * K] += strength * to_zero
        normalise(chain.transition + i * K)
    learn_shares(levels, chain.sums.openings, chain.first)


cdef void learn_trust(Mixture* mixture, double step) noexcept nogil:
    """Take a `step` of Fisher scoring on the trust in each opinion, which stays in [0, 1]."""
    cdef double[MOST_OPINIONS] change
    cdef double slope
    cdef int n = mixture.n_opinions, a, b
    cdef const float* curvature = mixture.sums.curvature
    memset(change, 0, sizeof(change))
    for _ in range(8):  # coordinate ascent on the quadratic model, within the bounds
        for a in range(n):
            slope = mixture.sums.slope[a] - TRUST_STRENGTH * change[a]
            for b in range(n):
                slope -= curvature[max(a, b) * n + min(a, b)] * change[b]
            change[a] = clip(change[a] + slope / (curvature[a * n + a] + TRUST_STRENGTH),
                             -mixture.trust[a], 1 - mixture.trust[a])
    for a in range(n):
        mixture.trust[a] += step * change[a]
