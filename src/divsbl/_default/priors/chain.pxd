from divsbl._default.priors.lanes cimport K
from divsbl._kernels.arena cimport Arena


cdef struct Sweep:
    # One direction's beliefs about each entry: per level, its weight and the moments of u.
    float* before    # (N, 2 + C, K) weight, variance, means; before seeing z_j
    float* after     # (N, K) weight after seeing z_j; forward only
    float* summary   # (N, 2 + C) the same moments after seeing z_j, over all levels but zero
    float* carried   # (2 + C, K) the newest entry's weighted moments, for the next one

cdef struct Chain:
    int N
    int C                   # real channels that share the variances
    int n_blocks
    const int* start        # (n_blocks + 1,)
    bint grouped            # nothing carries from one block to the next

    # The prior.
    float[K] gamma          # each level's variance
    float[K] first          # the probability of each level where a run of the chain starts
    float[K * K] transition  # row k: the probability of each level after level k
    float* r                # (N,) the correlation of u_j with u_(j-1)

    # The data: z_j = x_j + N(0, tau_j) in each channel.
    float* z                # (N, C)
    float* tau              # (N,)
    float weight            # each channel counts as this many

    # Results.
    float* shrinkage        # (N, C) z minus the posterior mean, which keeps all of z's digits
    float* variance         # (N,)
    float* p_nonzero        # (N,)
    float* mean_gamma       # (N,)
    float[K] openings       # the expected number of runs that start at each level
    float[K * K] counts     # the expected number of each transition
    float* evidence         # (n_blocks, K) the log2-likelihood of each value of r
    double log2_z           # log2 E exp(-weight sum (z - x)^2 / 2 tau), for x from the prior

    Sweep forward, backward
    float* work             # (C, K)


cdef float correlation_grid(int k) noexcept nogil
cdef void allocate_chain(Chain* chain, int N, int C, int n_blocks, const int* start, bint grouped,
                         Arena* arena) noexcept nogil
cdef void smooth(Chain* chain) noexcept nogil
