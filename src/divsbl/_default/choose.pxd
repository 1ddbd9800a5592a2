from divsbl._default.ep.attempts cimport Attempt
from divsbl._default.survey.aliases cimport Aliases
from divsbl._default.powers cimport Powers
from divsbl._default.sampler.stages cimport Sampler
from divsbl._default.ep.state cimport Ep
from divsbl._default.gaussian cimport Gaussian, Spectrum
from divsbl._default.inference cimport Band, Estimate, Inference, Noise, Problem
from divsbl._default.likelihoods.binary cimport Binary
from divsbl._default.likelihoods.robust cimport Robust
from divsbl._default.likelihoods.white cimport White
from divsbl._default.linear.step cimport Route
from divsbl._default.priors.grid cimport Grid
from divsbl._default.priors.runs cimport Runs
from divsbl._default.priors.scattered cimport Scattered
from divsbl._default.survey.scales cimport MAX_SCALES, Scale, Scales, Scaling
from divsbl._default.survey.span cimport Span
from divsbl._kernels.arena cimport Arena
from divsbl._kernels.design cimport Dictionary
from divsbl._kernels.products cimport Products
from divsbl._kernels.status cimport Status


cdef enum:
    MAX_ITER = 1000
    MAX_MODELS = 32

cdef struct Options:
    Route route
    Noise likelihood
    const double* weights  # as `Binary.weights`
    double noise          # a stated noise variance; negative to learn it
    double least_noise    # what the rounding in products with Phi amounts to
    double tol            # on the squared step of the mean, over the posterior variance
    double draws          # as `Problem.draws`; 0 for T
    Scaling scaling
    const double* scale   # see `list_scales`
    const double* coherence  # (N,) for an operator: each column's |product|^2 with the last
    bint ordered
    bint nonnegative
    const Band* bands     # this and the next two are as in `Problem`
    int n_bands
    int threads

cdef struct Model:
    Inference inference
    const Scale* scale    # NULL for that of the best fit so far
    double handicap       # nats by which its evidence must win; infinite for a mere guide
    bint is_allocated

cdef struct Parts:
    # The state of everything that the models are made of.
    Ep ep
    Runs runs
    Scattered scattered
    Grid grid
    White white
    Robust robust
    Binary binary
    Spectrum spectrum
    Sampler[MAX_SCALES + 1] samplers  # one for each scale before EP, and one after it
    Powers[MAX_SCALES + 1] powers
    Gaussian[MAX_MODELS] gaussians
    Attempt[MAX_MODELS] attempts

cdef struct Chooser:
    Options options
    Problem problem
    Arena* arena
    Aliases aliases
    Span span
    bint is_spanned       # least squares has been fitted to this y
    double* distinct
    Scales scales
    Parts parts
    Model[MAX_MODELS] models
    int n_models
    int first_ep          # it runs unless a model before it is final

    int current           # the model that is running,
    int n_steps           # the steps that it has taken,
    double last_noise     # the noise that it had before the last one,
    const Scale* scale    # its scale,
    Estimate trial        # and its estimate
    int winner            # the best model that has finished; negative before the first
    const Scale* best_scale
    Estimate best
    double score          # its evidence, less its handicaps


cdef Options default_options() noexcept nogil
cdef void allocate_chooser(Chooser* c, const Dictionary* d, int T, Options options,
                           const Products* Phi, Arena* arena) noexcept nogil
cdef Status allocate_every_model(Chooser* c) noexcept nogil
cdef void warm_chooser(Chooser* c, const char* model, double growth) noexcept nogil
cdef Status start_chooser(Chooser* c, const void* y) noexcept nogil
cdef Status step_chooser(Chooser* c) noexcept nogil
cdef const Estimate* report_chooser(Chooser* c) noexcept nogil
