"""The state of the default solver: what it may try, what it has tried, and the best so far."""

from divsbl._default.background cimport Background
from divsbl._default.ep.attempts cimport Attempt
from divsbl._default.ep.state cimport Ep
from divsbl._default.inference cimport Band, Estimate, Inference, Noise, Problem
from divsbl._default.likelihoods.binary cimport Binary
from divsbl._default.likelihoods.robust cimport Robust
from divsbl._default.likelihoods.white cimport White
from divsbl._default.linear.step cimport Route
from divsbl._default.powers cimport Powers
from divsbl._default.priors.dense cimport Dense
from divsbl._default.priors.grid cimport Grid
from divsbl._default.priors.runs cimport Runs
from divsbl._default.priors.scattered cimport Scattered
from divsbl._default.sampler.stages cimport Sampler
from divsbl._default.survey.scales cimport Scale, Scaling
from divsbl._default.survey.survey cimport Survey
from divsbl._kernels.arena cimport Arena


cdef enum:
    MAX_TRIALS = 64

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

cdef struct Parts:
    # The state of everything that the trials are made of.
    Ep ep
    Runs runs
    Scattered scattered
    Grid grid
    Dense dense
    White white
    Robust robust
    Binary binary
    Background background
    Sampler sampler
    Powers powers
    Attempt[MAX_TRIALS] attempts

ctypedef bint (*Sign)(Search* search) noexcept nogil

cdef enum Standing:
    RIVAL     # it may win
    REFINING  # so may this, on the Gaussian sites that the best fit has for its rows
    STARTING  # it only gives the next trials a start

cdef struct Trial:
    Sign is_due           # whether it could beat the best so far; NULL for always
    Inference inference
    int variant
    const Scale* scale    # NULL for that of the best fit so far
    double handicap       # nats by which its evidence must win
    Standing standing

cdef struct Record:
    # A trial that has finished.
    int trial
    int n_steps
    const char* model
    Noise likelihood
    const Scale* scale
    double evidence
    double score          # less its handicaps

cdef struct Search:
    Options options
    Problem problem
    Problem sites         # the same, with the best fit's Gaussian sites for its rows
    double* row_scale     # (M,) of those
    Arena* arena
    Survey survey
    bint is_spanned       # least squares has been fitted to this y
    Parts parts
    Trial[MAX_TRIALS] trials
    int n_trials
    int first_ep          # it runs unless a trial before it is final
    int first_other       # where the trials under the other kind of noise begin

    int current           # the trial that is running,
    int n_steps           # the steps that it has taken,
    double last_noise     # the noise that it had before the last one,
    const Scale* scale    # its scale,
    Estimate trial        # and its estimate
    Record[MAX_TRIALS] records
    int n_records
    int winner            # the record of `best`; negative before the first
    Estimate best
    bint is_guided        # the background has said how large x may be
    int asked             # the last trial that asked whether to sample,
    bint is_in_doubt      # and the answer
