from divsbl._kernels.arena cimport Arena
from divsbl._kernels.blocks cimport Blocks, Structure
from divsbl._kernels.design cimport Dictionary
from divsbl._kernels.scalars cimport scalar
from divsbl._kernels.status cimport Status


cdef struct Posterior:
    const Dictionary* d
    int T              # signals that share the prior
    Blocks Sigma0        # the caller fills this before `infer`
    bint single        # allow single precision; `infer` clears it where that is too coarse
    # NULL, or (M,) to give row i a noise variance of noise / row_scale_i^2. That needs a DIAGONAL
    # prior and `allocate_leverage`.
    const double* row_scale

    # Results. Pruned columns get zeros.
    void* mean         # (N, T) mu, the posterior mean of x
    void* white        # (N, T) the posterior mean of u
    double* gain       # (N,) one minus the posterior variance of u
    void* spread       # packed G_i^-1 Sigma_i G_i^-1, unless the prior is DIAGONAL
    void* residual     # (M, T) y - Phi mu
    double misfit      # ||row_scale residual||^2 / T
    double* leverage   # (M,) with `row_scale`: h / (1 - h), for the diagonal h of the hat matrix
    double dof         # sum(gain), which is tr(Sigma Phi^H Phi) / noise
    double log_det     # of I + A^H A
    double noise       # the noise variance used: the one given, or the floor if that is higher

    # Work.
    int n              # columns that are not pruned
    int* active        # (n,) which they are
    int* slot          # (N,) each column's place in `gram`, or -1
    int n_slots
    void* gram         # (n_slots, n_slots) the Gram matrix of the columns active when it was made
    void* panel        # (M, n + T) A and y, then R^-1 times them
    void* factor       # (min(M, n), min(M, n)) R, or R^-1 in the tall form
    void* vectors      # (n, T)


cdef void allocate_posterior(Posterior* p, const Dictionary* d, int T, Structure structure,
                             Arena* arena) noexcept nogil
cdef void allocate_leverage(Posterior* p, Arena* arena) noexcept nogil
cdef void forget_gram(Posterior* p) noexcept nogil
cdef Status infer(Posterior* p, const scalar* y, double noise) noexcept nogil
cdef void marginal_variances(const Posterior* p, double* variance) noexcept nogil
