"""The posterior of one tile of a mixture: each entry's prior pools the chains' opinions of it."""

from libc.string cimport memset

from divsbl._default.priors.beliefs cimport MEANS, VARIANCE, WEIGHT, condition, softmax, summarise
from divsbl._default.priors.entries cimport SHRINKAGE, K, Z, limit, pack, unpack
from divsbl._default.priors.lanes cimport WIDTH, every, inverse, lanes, larger, log2, sum_across
from divsbl._default.priors.passes cimport (
    MIXTURE_TILE, MOST_OPINIONS, Mixture, MixtureSums, belief_size
)


cdef inline void pool_tile(Mixture* mixture, Py_ssize_t C, bint nonnegative, Py_ssize_t tile,
                           lanes* work) noexcept nogil:
    cdef Py_ssize_t size = belief_size(C), n = mixture.n_opinions, step, first, used, w, a, k
    cdef Py_ssize_t entries = min(mixture.entries.N - tile * MIXTURE_TILE, MIXTURE_TILE)
    cdef MixtureSums* sums = mixture.tile_sums + tile
    cdef lanes* prior = work
    cdef lanes* posterior = work + size
    cdef lanes* opinions = work + 2 * size
    cdef lanes* datum = opinions + n * size
    cdef lanes* result = datum + Z + C
    cdef lanes[K] occupancy
    cdef lanes[MOST_OPINIONS] slope
    cdef lanes[MOST_OPINIONS * MOST_OPINIONS] curvature
    cdef lanes inside, log2_z = every(0)
    memset(occupancy, 0, sizeof(occupancy))
    memset(slope, 0, sizeof(slope))
    memset(curvature, 0, sizeof(curvature))
    for step in range((entries + WIDTH - 1) // WIDTH):
        first, used = tile * MIXTURE_TILE + step * WIDTH, min(entries - step * WIDTH, WIDTH)
        for w in range(WIDTH):  # spare lanes repeat the last entry, and count for nothing
            (<float*> &inside)[w] = w < used
            pack(mixture.entries, C, first + min(w, used - 1), <float*> datum + w)
            for a in range(n):
                for k in range(size):
                    (<float*> (opinions + a * size + k))[w] = mixture.opinions[a][
                        (first + min(w, used - 1)) * size + k]
        limit(C, datum)
        if n or step == 0:
            pool(mixture, C, opinions, prior)
        condition(mixture.entries, C, nonnegative, True, datum, prior, posterior)
        log2_z += inside * softmax(prior + WEIGHT, posterior + WEIGHT)
        summarise(mixture.entries, C, posterior, result)
        for w in range(used):
            unpack(mixture.entries, C, first + w, <float*> result + w)
        for k in range(K):
            occupancy[k] += inside * posterior[WEIGHT + k]
        score_opinions(n, size, inside, opinions, prior, posterior, slope, curvature)
    for k in range(K):
        sums.occupancy[k] = sum_across(occupancy[k])
    for a in range(n):
        sums.slope[a] = sum_across(slope[a])
    for a in range(n * n):
        sums.curvature[a] = sum_across(curvature[a])
    sums.log2_z = sum_across(log2_z)


cdef inline void pool(const Mixture* mixture, Py_ssize_t C, lanes* opinions,
                      lanes* prior) noexcept nogil:
    """Fill `prior`. The opinions' weights become log2(opinion / usual), up to a constant."""
    cdef Py_ssize_t size = belief_size(C), a, c, k
    cdef lanes[K] usual
    cdef lanes* opinion
    cdef lanes top, precision
    cdef float trust
    memset(prior, 0, sizeof(lanes) * size)
    for k in range(K):
        usual[k], prior[VARIANCE + k] = every(mixture.usual[k]), every(1)
    for a in range(mixture.n_opinions):  # the Gaussians are pooled in their natural parameters
        opinion, trust = opinions + a * size, mixture.trust[a]
        top = opinion[WEIGHT]
        for k in range(1, K):
            top = larger(top, opinion[WEIGHT + k])
        for k in range(K):  # no opinion may rule a level out
            opinion[WEIGHT + k] = larger(opinion[WEIGHT + k] - top, every(-25)) - log2(usual[k])
            prior[WEIGHT + k] += trust * opinion[WEIGHT + k]
            precision = inverse(opinion[VARIANCE + k])
            prior[VARIANCE + k] += trust * (precision - 1)
            for c in range(C):
                prior[MEANS + c * K + k] += trust * precision * opinion[MEANS + c * K + k]
    softmax(usual, prior + WEIGHT)
    for k in range(K):
        prior[WEIGHT + k] += <float> 1e-15
        prior[VARIANCE + k] = inverse(prior[VARIANCE + k])
        for c in range(C):
            prior[MEANS + c * K + k] *= prior[VARIANCE + k]


cdef inline void score_opinions(Py_ssize_t n, Py_ssize_t size, lanes inside, lanes* opinions,
                                const lanes* prior, const lanes* posterior, lanes* slope,
                                lanes* curvature) noexcept nogil:
    """No opinion uses the entry's own z, so z can tell how far to trust each."""
    cdef lanes* opinion
    cdef lanes mean
    cdef Py_ssize_t a, b, k
    for a in range(n):
        opinion, mean = opinions + a * size + WEIGHT, every(0)
        for k in range(K):
            mean += prior[WEIGHT + k] * opinion[k]
        for k in range(K):
            opinion[k] = inside * <float> 0.69314718 * (opinion[k] - mean)
            slope[a] += posterior[WEIGHT + k] * opinion[k]
            for b in range(a + 1):
                curvature[a * n + b] += prior[WEIGHT + k] * opinion[k] * opinions[b * size + k]
