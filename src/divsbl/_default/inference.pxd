"""What `choose` asks of a way of inference, so that it can run and compare any of them.

All is in the solver's units: Phi has unit columns and y has unit RMS. Arrays of x or y are
column-major and real, so a complex one of shape (N, T) is (2N, T) doubles.
"""

from libc.math cimport log, sqrt
from libc.string cimport memcpy

from divsbl._default.outliers cimport Errors
from divsbl._kernels.arena cimport Arena
from divsbl._kernels.blas cimport gemm
from divsbl._kernels.design cimport Dictionary
from divsbl._kernels.products cimport Products
from divsbl._kernels.scalars cimport zdouble
from divsbl._kernels.status cimport Status


cdef enum:
    TIE = 3         # nats of evidence within which two models are as good as each other
    LEARNED = 1024  # the most numbers that a prior saves for a warm start

cdef enum Noise:
    GAUSSIAN_OR_ROBUST  # whichever has more evidence
    GAUSSIAN
    ROBUST              # these two need the caller's own signals: `draws` is T
    BINARY

cdef struct Band:
    # Entries start : start + prod(shape) of the caller's x, as an array in C order.
    int start
    int[3] shape  # with leading ones for fewer axes
    int parent    # the band one scale coarser in a wavelet basis, or -1

cdef struct Problem:
    const Dictionary* d
    const Products* Phi  # NULL if `d` holds a matrix
    const double* y      # (M, T)
    int T                # at most M: more signals are first rotated into M with the same y y^H / T
    double draws         # how many signals the T columns stand for; half, if they are really real
    bint is_real         # complex in type only: each signal is a real one times a phase
    double rows          # M, less the rows that hold nothing new
    double spare         # of those, how many lie beyond the rank of Phi; 0 if that is not known
    double least_misfit  # as `Estimate.misfit`, for least squares, if there are spare rows
    Noise likelihood
    double noise         # a stated noise variance; negative to learn it
    const double* row_scale  # (M,) row i has the noise over the square of this; NULL for ones
    double least_noise   # what the rounding in products with Phi amounts to
    double tol
    double bar           # the evidence that the running trial must pass to win
    const double* size   # (N,) the expected size of each x_j, up to a factor; NULL if all equal
    const double* plain_size  # the same as stated, or else for an x of one size in its own units
    const double* distinct  # (N,) near 1, or near 0 where a column is parallel to the one before
    const int* parallel  # as `Aliases.next`; NULL if no column has one, or the places are groups
    bint ordered         # neighbouring columns are expected to be alike
    bint nonnegative
    const Band* bands    # (n_bands,) they tile the caller's x; a plain array is one band
    int n_bands          # 0 for a sequence
    int threads          # that the prior may use; 0 is 1
    double* work         # (M, T) room that holds nothing from one call to the next

cdef struct Estimate:
    const char* model    # a static word, which becomes `Result.model`
    double* mean         # (N, T)
    double* variance     # (N,)
    double* p_nonzero    # (N,)
    double* gamma        # (N,) the prior variance of each entry
    double* site         # (N,) a Gaussian prior's variances that give about the same correlations
    double noise
    double free          # rows - (the fit's degrees of freedom)
    double misfit        # ||y - Phi mean||^2 / T
    # log p(y) in nats, without the terms in pi. For y ~ N(0, C), real (width 1) or complex (2), it
    # is -(width / 2) draws (log det C + tr(y^H C^-1 y) / T), over the `rows` that count.
    double evidence
    double* error        # (M, T) of each entry of y, when its row is left out of the fit
    bint is_coherent     # near-parallel columns, or a Phi far from well conditioned, were seen
    # These may be left alone: `choose` clears them before each start.
    Noise likelihood     # GAUSSIAN, or the one that filled the next five
    double* row_noise    # (M,) white noise of these variances,
    double* row_y        # (M, T) on these values of y, gives about the same posterior
    double row_evidence  # and an evidence that is lower by this,
    double row_reach     # for any x whose predictions have moved by under this mean square
    double* p_outlier    # (M, T), if ROBUST
    double idle          # rows that it found to hold nothing new, beyond those already known
    double unexplained   # the typical tau: about the error in predicting a held-out row
    double sparsity      # the nats by which the prior beats the best Gaussian one
    const double* effects  # (places, n_effects) the probability of each effect in each place
    int n_effects        # negative if each place that is nonzero is an effect of its own
    bint is_final        # EP and the models after it need not run, or could not be compared
    double* r            # (n_blocks,) the AR(1) coefficient of each block
    double[LEARNED] learned  # what a prior needs for a warm start

cdef struct Inference:
    void* state
    # Take all the memory that any y needs. It may run again, and may find `arena` refusing.
    void (*allocate)(void* state, const Problem* problem, Arena* arena) noexcept nogil
    # Each way of inference has its own `variant`s. `best` is NULL until one has finished.
    Status (*start)(void* state, const Problem* problem, int variant,
                    const Estimate* best) noexcept nogil
    # A piece of work, short enough for Ctrl-C to wait for. CONVERGED ends it.
    Status (*step)(void* state) noexcept nogil
    # Fill `out`, after any step.
    void (*report)(void* state, Estimate* out) noexcept nogil


cdef inline double power_at(const Problem* problem, const double* x, Py_ssize_t j) noexcept nogil:
    """The mean of |x_j|^2 over the signals, for x (N, T)."""
    cdef Py_ssize_t width = problem.d.width
    cdef const double* entry = x + j * width
    cdef double total = 0
    if width == 1 and problem.T == 1:
        return entry[0] * entry[0]
    for _ in range(problem.T):
        total += entry[0] * entry[0] + (entry[1] * entry[1] if width == 2 else 0)
        entry += problem.d.N * width
    return total / problem.T


cdef inline double size_at(const Problem* problem, Py_ssize_t j) noexcept nogil:
    return problem.size[j] if problem.size else 1


cdef inline double row_scale_at(const Problem* problem, Py_ssize_t i) noexcept nogil:
    return problem.row_scale[i] if problem.row_scale else 1


cdef inline int count_places(const Dictionary* d) noexcept nogil:
    """A place is what is zero or not as a whole: a group, or else a column."""
    return d.n_blocks if d.grouped else d.N


cdef inline int first_of(const Dictionary* d, int place) noexcept nogil:
    return d.start[place] if d.grouped else place


cdef inline double student_widening(const Problem* problem, double free) noexcept nogil:
    """A noise that was learned from n degrees of freedom is itself uncertain. That makes the
    posterior Student's t, whose variance is about 1 + 2 / n times as large.
    """
    return 1 + (problem.noise < 0) * 2 / max(free * problem.draws * problem.d.width, 10)


cdef inline bint is_underfit(const Problem* problem, double misfit, double free) noexcept nogil:
    """Whether a fit predicts held-out rows worse than least squares does, by more than chance.

    misfit / free^2 is generalised cross-validation's estimate of that error.
    """
    cdef double least = max(problem.least_misfit, 1e8 * problem.least_noise * problem.rows)
    return problem.spare > 0 and 0.5 * problem.spare * problem.draws * problem.d.width * log(
        max(misfit, 1e-300) / least * (problem.spare / max(free, problem.spare)) ** 2) > TIE


cdef inline Errors errors_of(const Problem* problem, const Estimate* e) noexcept nogil:
    return Errors(problem.y, e.error, <Py_ssize_t> problem.d.M * problem.T, problem.d.width)


cdef inline void hold_out(const Problem* problem, const double* residual,
                          Estimate* out) noexcept nogil:
    """Fill `out.error` from a residual (M, T), as if all rows had the same leverage.

    A fit that passes through y leaves no residual to go by. Its errors are taken to be like y.
    """
    cdef const double* source = residual if out.free >= 1 else problem.y
    cdef double expected = sqrt(min(out.unexplained, 1))
    cdef double factor = problem.rows / out.free if out.free >= 1 else expected
    cdef Py_ssize_t i
    for i in range(<Py_ssize_t> problem.d.M * problem.T * problem.d.width):
        out.error[i] = factor * source[i]


cdef inline void fill_residual(const Problem* problem, const double* x, double* out) noexcept nogil:
    """out (M, T) = y - Phi x, for a dense Phi."""
    cdef const Dictionary* d = problem.d
    memcpy(out, problem.y, sizeof(double) * d.M * problem.T * d.width)
    if d.width == 1:
        gemm(c"N", c"N", d.M, problem.T, d.N, -1, <const double*> d.Phi, d.M, x, d.N, 1, out, d.M)
    else:
        gemm(c"N", c"N", d.M, problem.T, d.N, -1, <const zdouble*> d.Phi, d.M, <const zdouble*> x,
             d.N, 1, <zdouble*> out, d.M)


cdef inline void measure_fit(const Problem* problem, Estimate* out) noexcept nogil:
    """Fill `misfit`, `unexplained` and `error` from `mean`, `noise` and `free`."""
    cdef const Dictionary* d = problem.d
    cdef Py_ssize_t n = <Py_ssize_t> d.M * problem.T * d.width, i
    fill_residual(problem, out.mean, out.error)
    out.misfit, out.unexplained = 0, out.noise * problem.rows / max(out.free, 1)
    for i in range(n):
        out.misfit += (out.error[i] * row_scale_at(problem, i // d.width % d.M)) ** 2 / problem.T
    hold_out(problem, out.error, out)
