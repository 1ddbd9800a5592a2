"""What expectation propagation asks of a prior over x. Arrays are laid out as in inference.pxd."""

from divsbl._default.inference cimport Problem
from divsbl._kernels.arena cimport Arena


cdef struct Cavity:
    # What the data and all the other entries say of x_j: z_j = x_j + N(0, tau_j). The loop has
    # divided out `Problem.size`, so a prior expects entries of one size.
    const double* z       # (N, T)
    const double* tau     # (N,)
    double typical        # the tau of an entry that is seen well
    double most           # no entry's prior variance should pass this
    double weight         # how many independent signals each of the T counts for

cdef struct Moments:
    # The posterior of x under the prior and the cavities.
    double* mean          # (N, T)
    double* variance      # (N,) the mean over the signals of E|x_j - mean_j|^2
    double* p_nonzero     # (N,)
    double* gamma         # (N,) the posterior mean of each entry's prior variance
    double log_z          # log E exp(-weight (width / 2) sum |z - x|^2 / tau), x from the prior

cdef struct Prior:
    const char* name      # becomes `Result.model`
    void* state
    double* gaussian      # its variance, if it is N(0, that) and so its own site; else NULL
    void (*allocate)(void* state, const Problem* problem, Arena* arena) noexcept nogil
    # Forget all that was learned.
    void (*start)(void* state, const Problem* problem) noexcept nogil
    void (*observe)(void* state, const Cavity* cavity, Moments* out) noexcept nogil
    # Move the hyperparameters a `step` toward what the last `observe` favours.
    void (*learn)(void* state, double step) noexcept nogil
    # Write each block's AR(1) coefficient to `r`, and at most LEARNED other numbers to `learned`.
    void (*save)(const void* state, double* r, double* learned) noexcept nogil
    # After `start`: take those back, for variances `growth` times as large. `r` may be NULL.
    void (*load)(void* state, const double* r, const double* learned, double growth) noexcept nogil
