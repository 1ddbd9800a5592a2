from divsbl._kernels.arena cimport Arena
from divsbl._kernels.design cimport Dictionary
from divsbl._kernels.posterior cimport Posterior
from divsbl._kernels.status cimport Status
from divsbl.methods._survey cimport Findings


cdef enum Correlation:
    TOEPLITZ
    FULL
    COMMON
    UNCORRELATED

cdef enum Ascent:
    ONE_STEP
    COMPLETE
    UNCONSTRAINED

cdef enum:
    EM_MAX_ITER = 2000

cdef struct EmOptions:
    Correlation correlation
    Ascent ascent
    bint dense          # keep each B_i whole even under TOEPLITZ, so that any first B_i will do
    bint authors        # their noise step, without the terms between blocks, and an absolute tol
    double noise        # a stated noise variance; negative to learn it
    double prune        # a fixed threshold; negative for a multiple of the noise variance
    double tol          # on each entry's step, in typical posterior standard deviations

cdef struct Em:
    # `start_em` fills the first group with defaults, which the caller may then replace, along
    # with the prior's deviations.
    double noise
    double* prune_unit  # (N,) `prune` applies to the variances of prune_unit * x
    double* tol_unit    # (N,) `tol` applies to tol_unit * x
    double* nu          # (n_blocks,) log(1 + 2 lambda_i)
    void* B             # packed B_i, for a DENSE prior

    EmOptions options
    Posterior posterior
    const void* y       # (M, T), of unit RMS
    Findings found
    int n_iter
    int age             # iterations since the start, or since `restart_weak`
    double unit         # the RMS of what that start had to explain
    bint screened       # the columns that may be rounding have been judged
    double spread       # the last tr(Sigma)
    int widest          # the size of the largest block
    void* previous      # (N, T) the mean of one iteration ago
    void* block_gram    # packed Phi_i^H Phi_i, for the authors' noise step
    void* common        # (widest, widest) B, then its Cholesky factor
    void* inverse       # 2 of (widest, widest): K_i^-1 and B_i^-1
    double* growth      # (widest,)
    double* variance    # (N,) diag(Sigma)


cdef EmOptions default_em_options() noexcept nogil
cdef void allocate_em(Em* em, const Dictionary* d, int T, EmOptions options,
                      Arena* arena) noexcept nogil
cdef void start_em(Em* em, const void* y, const Findings* found=*) noexcept nogil
cdef Status step_em(Em* em) noexcept nogil
