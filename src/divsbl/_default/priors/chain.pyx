"""The prior step: the posterior of x under the diversified prior, from z_j = x_j + N(0, tau_j).

x_j = sqrt(gamma_k) u_j, where the level k follows a Markov chain and u is AR(1). A filter runs
each way along j, holding one Gaussian for u per level, and the two are joined entry by entry.
A complex signal is two real channels. Cost: O(N C K^2), with every inner loop over the K levels.

All of it is single precision. That is enough at any signal-to-noise ratio, because the data come
in units of the typical tau and the mean goes back as its distance from z.
"""

from libc.math cimport sqrtf
from libc.string cimport memcpy, memset

from divsbl._default.priors.lanes cimport exp2, larger, log2, mix, smaller, softmax, total
from divsbl._kernels.arena cimport take
from divsbl._kernels.blas cimport gemm
from divsbl._kernels.scalars cimport cloned


cdef enum:  # the rows of a belief
    WEIGHT = 0
    VARIANCE = 1
    MEANS = 2

cdef int SLAB = 512  # entries in one product, which is then too small to wake BLAS's threads
cdef float HALF_LOG2_E = 0.72134752  # log-likelihoods are in bits
cdef float[K] R_GRID = [-0.95, -0.85, -0.65, -0.4, -0.2, 0, 0.15, 0.3, 0.45, 0.6, 0.72, 0.82, 0.89,
                        0.94, 0.97, 0.99]


cdef float correlation_grid(int k) noexcept nogil:
    """The value of r that column k of `evidence` stands for."""
    return R_GRID[k]


cdef void allocate_chain(Chain* chain, int N, int C, int n_blocks, const int* start, bint grouped,
                         Arena* arena) noexcept nogil:
    cdef double n = N, rows = MEANS + C
    cdef Sweep* sweep
    cdef int side
    chain.N, chain.C, chain.n_blocks, chain.start, chain.grouped = N, C, n_blocks, start, grouped
    chain.weight = 1
    chain.r = take_floats(arena, n + 1)
    chain.z = take_floats(arena, n * C)
    chain.tau = take_floats(arena, n)
    chain.shrinkage = take_floats(arena, n * C)
    chain.variance = take_floats(arena, n)
    chain.p_nonzero = take_floats(arena, n)
    chain.mean_gamma = take_floats(arena, n)
    chain.forward.after = take_floats(arena, n * K)
    chain.evidence = take_floats(arena, <double> n_blocks * K)
    chain.work = take_floats(arena, <double> C * K)
    for side in range(2):
        sweep = &chain.backward if side else &chain.forward
        sweep.before = take_floats(arena, n * rows * K)
        sweep.summary = take_floats(arena, n * rows)
        sweep.carried = take_floats(arena, rows * K)


cdef float* take_floats(Arena* arena, double count) noexcept nogil:
    return <float*> take(arena, count, sizeof(float))


cdef inline int count_runs(const Chain* chain) noexcept nogil:
    return chain.n_blocks if chain.grouped else 1


cdef void smooth(Chain* chain) noexcept nogil:
    """Fill the results of `chain` from its prior and data."""
    cdef float[K] deviation
    cdef int i, k
    for k in range(K):
        deviation[k] = sqrtf(chain.gamma[k])
    chain.log2_z = 0
    for i in range(count_runs(chain)):
        filter_run(chain, deviation, chain.start[i],
                   chain.start[i + 1] if chain.grouped else chain.N)
    join_sweeps(chain, deviation)
    weigh_correlations(chain)
    count_transitions(chain)


cdef cloned filter_run(Chain* chain, const float* deviation, int first, int stop) noexcept nogil:
    """Run both filters over entries first:stop, in one loop so that their latencies overlap."""
    cdef Py_ssize_t C = chain.C, size = (MEANS + C) * K, i, j, k
    cdef Sweep* forward = &chain.forward
    cdef Sweep* backward = &chain.backward
    cdef float[K * K] reverse
    cdef float[K] flat
    for k in range(K):
        flat[k] = 1
        for i in range(K):
            reverse[k * K + i] = chain.transition[i * K + k]
    begin(C, chain.first, forward.before + first * size)
    begin(C, flat, backward.before + (stop - 1) * size)
    for i in range(first, stop):
        j = first + stop - 1 - i
        chain.log2_z += observe(chain, deviation, forward, i)
        memcpy(forward.after + i * K, forward.carried + WEIGHT * K, sizeof(float) * K)
        observe(chain, deviation, backward, j)
        if j > first:
            predict(C, chain.transition, chain.r[i + 1], forward.carried,
                    forward.before + (i + 1) * size)
            predict(C, reverse, chain.r[j], backward.carried, backward.before + (j - 1) * size)
    return 0


cdef inline void begin(Py_ssize_t C, const float* weight, float* belief) noexcept nogil:
    """The belief where a run starts: u is N(0, 1) at every level."""
    cdef int k
    memset(belief + MEANS * K, 0, sizeof(float) * C * K)
    for k in range(K):
        belief[WEIGHT * K + k], belief[VARIANCE * K + k] = weight[k], 1


cdef inline void predict(Py_ssize_t C, const float* transition, float r, const float* carried,
                         float* belief) noexcept nogil:
    """Step to the next entry: merge the Gaussians that lead to each level, then apply AR(1)."""
    cdef float[K] weight, share, spread, mean
    cdef float per_channel = <float> 1 / C
    cdef Py_ssize_t c, k
    mix(transition, carried + WEIGHT * K, weight)
    mix(transition, carried + VARIANCE * K, spread)
    for k in range(K):
        belief[WEIGHT * K + k] = weight[k]
        share[k] = 1 / weight[k]
        spread[k] *= share[k]
    for c in range(C):
        mix(transition, carried + (MEANS + c) * K, mean)
        for k in range(K):
            mean[k] *= share[k]
            spread[k] -= mean[k] * mean[k] * per_channel
            belief[(MEANS + c) * K + k] = r * mean[k]
    for k in range(K):
        belief[VARIANCE * K + k] = 1 - r * r * (1 - larger(spread[k], 0))


cdef inline void innovate(const Chain* chain, const float* deviation, Py_ssize_t j,
                          const float* variance, const float* means, float* precision,
                          float* surprise, float* log_likelihood) noexcept nogil:
    """Compare z_j with u ~ N(means, variance) at each level. `surprise` may be `means`.

    precision = 1 / (gamma variance + tau), and surprise = (z - sqrt(gamma) means) * precision.
    """
    cdef float[K] inverse, result, error
    cdef float tau = chain.tau[j], z, half = <float> 0.5 * chain.C
    cdef Py_ssize_t c, k
    for k in range(K):
        inverse[k] = 1 / (chain.gamma[k] * variance[k] + tau)
        result[k] = half * log2(tau * inverse[k])
    for c in range(chain.C):
        z = chain.z[j * chain.C + c]
        for k in range(K):
            error[k] = z - deviation[k] * means[c * K + k]
        for k in range(K):
            result[k] -= HALF_LOG2_E * error[k] * inverse[k] * error[k]
            surprise[c * K + k] = error[k] * inverse[k]
    for k in range(K):
        precision[k], log_likelihood[k] = inverse[k], chain.weight * result[k]


cdef inline float observe(Chain* chain, const float* deviation, Sweep* sweep,
                          Py_ssize_t j) noexcept nogil:
    """Update one direction's belief with z_j, into `carried` and `summary`.

    Return the log2-likelihood of z_j under that belief.
    """
    cdef Py_ssize_t C = chain.C, c, k
    cdef const float* belief = sweep.before + j * (MEANS + C) * K
    cdef float* summary = sweep.summary + j * (MEANS + C)
    cdef float* means = sweep.carried + MEANS * K
    cdef float[K] precision, log_likelihood, weight, on, gain, second, mean
    cdef float tau = chain.tau[j], per_channel = <float> 1 / C, bits

    innovate(chain, deviation, j, belief + VARIANCE * K, belief + MEANS * K, precision, means,
             log_likelihood)
    bits = softmax(belief + WEIGHT * K, log_likelihood, weight)
    for k in range(K):
        on[k] = weight[k] if k else 0  # a zero entry ends a run of u: nothing carries over it
        gain[k] = deviation[k] * belief[VARIANCE * K + k]
        second[k] = belief[VARIANCE * K + k] * tau * precision[k] + <float> 1e-6
    for c in range(C):
        for k in range(K):
            # A level that is far too low can put u anywhere; its square must stay finite.
            mean[k] = smaller(larger(belief[(MEANS + c) * K + k] + gain[k] * means[c * K + k],
                                     -30), 30)
            second[k] += mean[k] * mean[k] * per_channel
            mean[k] *= on[k]
        for k in range(K):
            means[c * K + k] = mean[k]
        summary[MEANS + c] = total(mean)
    for k in range(K):
        second[k] *= on[k]
    for k in range(K):
        sweep.carried[WEIGHT * K + k] = weight[k]
        sweep.carried[VARIANCE * K + k] = second[k] + (weight[k] - on[k])
    summary[WEIGHT], summary[VARIANCE] = total(on), total(second)
    return bits


cdef inline float overlap(float m1, float v1, float m2, float v2) noexcept nogil:
    """With D = v1 + v2 - v1 v2, the integral of N(m1, v1) N(m2, v2) / N(0, 1) is
    exp(overlap / 2D) / sqrt(D). The product has mean (m1 v2 + m2 v1) / D and variance v1 v2 / D.
    """
    return m1 * m1 * (v2 - 1) + m2 * m2 * (v1 - 1) + 2 * m1 * m2


cdef cloned join_sweeps(Chain* chain, const float* deviation) noexcept nogil:
    """Combine what each side predicts for an entry with its own z_j, for its posterior.

    The backward weights are overwritten with the odds: posterior over forward weight.
    """
    cdef Py_ssize_t C = chain.C, size = (MEANS + C) * K, j, c, k
    cdef float[K] v1, v2, inverse, variance, prior, agreement, precision, log_likelihood, weight
    cdef float[K] spread, terms
    cdef float* means = chain.work
    cdef const float* left
    cdef float* right
    cdef float tau, m1, m2, average, half = <float> 0.5 * C, per_channel = <float> 1 / C

    for j in range(chain.N):
        left, right = chain.forward.before + j * size, chain.backward.before + j * size
        tau = chain.tau[j]
        for k in range(K):
            v1[k], v2[k] = smaller(left[VARIANCE * K + k], 1), smaller(right[VARIANCE * K + k], 1)
            inverse[k] = 1 / (v1[k] + v2[k] - v1[k] * v2[k])
            variance[k] = v1[k] * v2[k] * inverse[k]
            agreement[k] = half * log2(inverse[k])
            prior[k] = left[WEIGHT * K + k] * right[WEIGHT * K + k]
        for c in range(C):
            for k in range(K):
                m1, m2 = left[(MEANS + c) * K + k], right[(MEANS + c) * K + k]
                agreement[k] += HALF_LOG2_E * overlap(m1, v1[k], m2, v2[k]) * inverse[k]
                terms[k] = (m1 * v2[k] + m2 * v1[k]) * inverse[k]
            for k in range(K):
                means[c * K + k] = terms[k]

        innovate(chain, deviation, j, variance, means, precision, means, log_likelihood)
        for k in range(K):
            log_likelihood[k] += chain.weight * agreement[k]
        softmax(prior, log_likelihood, weight)
        for k in range(K):
            terms[k] = weight[k] / left[WEIGHT * K + k]
            spread[k] = weight[k] * tau * (chain.gamma[k] * variance[k] * precision[k])
        memcpy(right + WEIGHT * K, terms, sizeof(terms))
        for k in range(K):
            terms[k] = weight[k] * chain.gamma[k]
        chain.mean_gamma[j], chain.p_nonzero[j] = total(terms), larger(1 - weight[0], 0)
        for c in range(C):
            for k in range(K):
                terms[k] = weight[k] * means[c * K + k]
            average = total(terms)
            chain.shrinkage[j * C + c] = tau * average
            for k in range(K):
                m1 = tau * (means[c * K + k] - average)
                spread[k] += weight[k] * m1 * m1 * per_channel
        chain.variance[j] = total(spread)
    return 0


cdef cloned weigh_correlations(Chain* chain) noexcept nogil:
    """Add up, block by block, how well each r predicts u_j from u_(j-1) where both are nonzero."""
    cdef Py_ssize_t C = chain.C, i, j, c, k
    cdef const float* left
    cdef const float* right
    cdef float[K] score
    cdef float both, first, second, cross, m1, m2, v1, v2, v, D, log_z, half = <float> 0.5 * C
    for i in range(chain.n_blocks):
        for k in range(K):
            score[k] = 0
        for j in range(chain.start[i] + (chain.grouped or i == 0), chain.start[i + 1]):
            left = chain.forward.summary + (j - 1) * (MEANS + C)
            right = chain.backward.summary + j * (MEANS + C)
            both = smaller(left[WEIGHT] * right[WEIGHT], <float> 0.999999)
            if both < <float> 1e-3:  # most pairs of a sparse x, and too faint to count
                continue
            first = second = cross = 0
            for c in range(C):
                m1, m2 = left[MEANS + c] / left[WEIGHT], right[MEANS + c] / right[WEIGHT]
                first, second, cross = first + m1 * m1, second + m2 * m2, cross + m1 * m2
            v1 = smaller(larger(left[VARIANCE] / left[WEIGHT] - first / C, 0), 1)
            v2 = smaller(larger(right[VARIANCE] / right[WEIGHT] - second / C, 0), 1)
            for k in range(K):  # `overlap`, summed over the channels, with m1 and v1 stepped by r
                v = 1 - R_GRID[k] * R_GRID[k] * (1 - v1)
                D = v + v2 - v * v2
                log_z = HALF_LOG2_E / D * (
                    R_GRID[k] * (R_GRID[k] * first * (v2 - 1) + 2 * cross) + second * (v - 1)
                ) - half * log2(D)
                score[k] += log2(1 - both + both * exp2(smaller(chain.weight * log_z, 70)))
        for k in range(K):
            chain.evidence[i * K + k] = score[k]
    return 0


cdef void count_transitions(Chain* chain) noexcept nogil:
    """counts = transition * sum_j outer(after_(j-1), odds_j), with the odds that the join left."""
    cdef Py_ssize_t size = (MEANS + chain.C) * K, i, k
    cdef float* odds = chain.backward.before + WEIGHT * K
    memset(chain.openings, 0, sizeof(chain.openings))
    for i in range(count_runs(chain)):
        for k in range(K):
            chain.openings[k] += chain.first[k] * odds[chain.start[i] * size + k]
            odds[chain.start[i] * size + k] = 0
    for i in range((chain.N + SLAB - 1) // SLAB):
        gemm(c"N", c"C", K, K, min(chain.N - 1 - i * SLAB, SLAB), 1, odds + (i * SLAB + 1) * size,
             size, chain.forward.after + i * SLAB * K, K, i > 0, &chain.counts[0], K)
    for k in range(K * K):
        chain.counts[k] *= chain.transition[k]
