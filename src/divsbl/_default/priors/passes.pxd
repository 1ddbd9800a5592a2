"""The two passes over the entries that every prior is made of, as data for the vector kernels.

A `Chain` runs along a line, and a `Mixture` takes each entry alone. Both are cut into tiles, whose
sums are added in order, so that the number of threads changes no bit of the result.
"""

from divsbl._default.priors.entries cimport Entries, K


cdef enum:
    R = 16         # values of r whose evidence is weighed
    RUN_IN = 6     # places before a segment, on either side, at which its filters start
    MOST_OPINIONS = 4
    MIXTURE_TILE = 2048  # entries

cdef struct ChainSums:
    float[K * K] counts  # the expected number of each transition
    float[K] openings    # and of lines that start at each level
    double log2_z        # log2 E exp(-weight sum (z - x)^2 / 2 tau), for x from the prior
    int head             # the tile's first block, which may have begun in an earlier tile,
    float[R] head_evidence  # and the tile's part of its evidence

cdef struct Chain:
    # The places along it. Lines are laid end to end, and so are blocks, which each have one r.
    Py_ssize_t length
    int n_blocks
    const int* start     # (n_blocks + 1,)
    # Below, -1 is no entry, and -2 - j is entry j where it is heard but gets no result.
    int* entry           # (length,) the entry at each place; NULL if place j holds entry j
    float* link          # (length,) the share of r that ties a place to the last; -1 starts a line
    const Entries* entries

    # The prior.
    float[K] first       # the probability of each level where a line starts
    float[K * K] transition  # row k: the probability of each level after level k
    double* r            # (n_blocks,)

    # Results. The posterior goes to `entries`, unless there is room for `opinion`.
    float* opinion       # (N, 2 + C, K) the belief about each entry from all others; log weights
    float* evidence      # (n_blocks, R) the log2-likelihood of each value of r
    ChainSums sums

    # Each lane of a tile takes one segment. Its filters start from the last pass's beliefs there.
    Py_ssize_t segment, n_tiles
    float* seams         # (2 directions, 2 + C, K, segments + 2)
    float* next_seams
    ChainSums* tile_sums

cdef struct MixtureSums:
    float[K] occupancy   # the expected number of entries at each level
    float[MOST_OPINIONS] slope  # of log Z in each opinion's `trust`,
    float[MOST_OPINIONS * MOST_OPINIONS] curvature  # and Fisher's information
    double log2_z

cdef struct Mixture:
    # An entry's prior is `usual` times the product of (opinion / usual)^trust.
    const Entries* entries
    float[K] usual
    int n_opinions
    const float* opinions[MOST_OPINIONS]
    float[MOST_OPINIONS] trust
    MixtureSums sums
    MixtureSums* tile_sums

ctypedef void (*Kernel)(void* job, Py_ssize_t tile, float* work) noexcept nogil

cdef struct Kernels:  # compiled for one instruction set
    int width            # lanes
    Kernel chain, mixture
    void (*learn_correlations)(Chain* chain, double step) noexcept nogil


cdef inline Py_ssize_t belief_size(Py_ssize_t C) noexcept nogil:
    return (2 + C) * K


cdef inline Py_ssize_t work_size(Py_ssize_t C, Py_ssize_t segment) noexcept nogil:
    """How many vectors of work a tile takes, at most."""
    return ((segment + 4 + MOST_OPINIONS) * belief_size(C)
            + (segment + 2 * RUN_IN) * (3 * C + 16))
