from divsbl._default.inference cimport Inference, Problem


cdef enum:
    RATIOS = 48  # of v to the noise, on one grid

cdef enum Shape:
    WHITE
    OFFSET  # white about a free level
    WALK    # white steps from a free level
    BEND    # white changes of slope, from a free level and slope

cdef enum Role:
    CANDIDATE      # it may be the answer
    GUIDE          # it only says how large x may be, to a model whose evidence is of another kind
    OUTLIER_GUIDE  # the same, once outliers have been seen

cdef struct Spectrum:
    # A = Phi F = U diag(s) V^H, where x = F u. It is shared by models that take turns.
    const Problem* problem
    Shape shape         # of the model that it now holds
    int rank
    void* A             # (M, N), and afterwards room for work
    void* U             # (M, k)
    void* basis         # (k, N) (F V)^H
    double* s           # (k,)
    double* work
    void* b             # (k, T) U^H y
    double* power       # (k,) the mean of |b|^2 over the signals
    double outside      # the same for the rest of y
    double* filter      # (k,) the share of each b that the estimate fits

    double[RATIOS] ratio, noise, weight  # `weight` is each ratio's posterior probability
    double evidence
    double p_signal     # the probability that y is not noise alone
    bint fits_y         # the estimate is the exact solution of a square system

cdef struct Gaussian:
    Spectrum* spectrum
    Shape shape
    Role role
    double v, noise     # the largest ratio that the data allow, for a second start; 0 if not run
    bint fits_y
    double evidence


cdef Inference gaussian_inference(Gaussian* state, Spectrum* spectrum, Shape shape,
                                  Role role) noexcept nogil
