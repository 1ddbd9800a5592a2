"""The table of models that the default solver may run, in the order in which it tries them."""

from libc.math cimport INFINITY

from divsbl._default.ep.attempts cimport (
    Attempt, Sign, attempt_inference, leaves_much, leaves_outliers, writes_off_much
)
from divsbl._default.choose cimport Model
from divsbl._default.powers cimport Powers, powers_inference
from divsbl._default.sampler.stages cimport Sampler, sampler_inference
from divsbl._default.gaussian cimport (
    BEND, CANDIDATE, GUIDE, OFFSET, OUTLIER_GUIDE, WALK, WHITE, Gaussian, Role, Shape,
    gaussian_inference
)
from divsbl._default.inference cimport (
    BINARY, GAUSSIAN, GAUSSIAN_OR_ROBUST, ROBUST, TIE, Inference, Noise
)
from divsbl._default.likelihoods.binary cimport binary_likelihood
from divsbl._default.likelihoods.likelihood cimport Likelihood
from divsbl._default.likelihoods.robust cimport robust_likelihood
from divsbl._default.likelihoods.white cimport white_likelihood
from divsbl._default.priors.grid cimport grid_prior
from divsbl._default.priors.prior cimport Prior
from divsbl._default.priors.runs cimport runs_prior
from divsbl._default.priors.scattered cimport scattered_prior
from divsbl._default.survey.scales cimport Scale, leans_on_faint_columns


cdef void list_models(Chooser* c) noexcept nogil:
    """The first EP runs unless a fit before it is final. The others run if their signs say so."""
    cdef Prior scattered = scattered_prior(&c.parts.scattered)
    cdef Prior prior = (grid_prior(&c.parts.grid) if c.problem.n_bands
                        else runs_prior(&c.parts.runs) if c.problem.ordered else scattered)
    cdef Noise noise = c.problem.likelihood
    cdef bint is_white = noise != ROBUST and noise != BINARY
    cdef const Scale* scales = c.scales.each
    cdef Sampler* few = c.parts.samplers
    cdef Powers* powers = c.parts.powers
    cdef Role role = CANDIDATE if is_white and not c.problem.nonnegative else GUIDE
    cdef double doubt = flattery(c)
    cdef int k
    for k in range(c.scales.count if is_white else 0):
        add(c, sampler_inference(&few[k], NULL), &scales[k], -TIE)  # its evidence is a lower bound
        add(c, powers_inference(&powers[k], NULL), &scales[k], doubt)
    c.first_ep = c.n_models
    add(c, attempt(c, prior, noise, NULL, NULL), &scales[0], doubt)
    for k in range(1, c.scales.count):
        add(c, attempt(c, prior, noise, leans_on_faint_columns, NULL), &scales[k], doubt)
    for k in range(c.scales.count):
        add_guided(c, prior, noise, role, &scales[k])
    if c.problem.ordered and not c.problem.d.grouped:
        add(c, attempt(c, scattered, noise, leaves_much, NULL), NULL, doubt + TIE)
    if role == CANDIDATE:
        add(c, gaussian(c, OFFSET, role), c.scales.plain, 0)
        add(c, gaussian(c, WALK, role), c.scales.plain, 0)
        add(c, gaussian(c, BEND, role), c.scales.plain, 0)
    if is_white:
        add(c, sampler_inference(&few[c.scales.count], few), NULL, -TIE)
        add(c, powers_inference(&powers[c.scales.count], powers), NULL, doubt)
    for k in range(c.scales.count if noise == GAUSSIAN_OR_ROBUST else 0):
        add(c, attempt(c, prior, ROBUST, leaves_outliers, NULL), &scales[k], doubt + TIE)
        add_guided(c, prior, ROBUST, OUTLIER_GUIDE, &scales[k])
    if noise == ROBUST:  # its case of no outliers, which its start from the median can miss
        add(c, attempt(c, prior, GAUSSIAN, writes_off_much, NULL), NULL, doubt + TIE)
    if noise == ROBUST and not c.problem.nonnegative:
        add(c, gaussian(c, WHITE, CANDIDATE), c.scales.plain, TIE)


cdef double flattery(const Chooser* c) noexcept nogil:
    """The nats by which EP may overstate its evidence.

    Its prior is fitted to the same y, and between near-parallel neighbours it counts some of y
    twice. Both figures are about the most that was seen where x is truly Gaussian. A handful
    of rows leaves less to overfit.
    """
    cdef double parallel = 0
    cdef int j
    for j in range(1, c.problem.d.N if c.problem.d.Phi else 0):
        parallel += 1 - c.distinct[j]
    return min(c.problem.d.M / 20.0, 1) * (TIE + min(0.5 * parallel, 7))


cdef void add(Chooser* c, Inference inference, const Scale* scale, double handicap) noexcept nogil:
    if inference.can_run == NULL or inference.can_run(inference.state, &c.problem):
        c.models[c.n_models] = Model(inference, scale, handicap, False)
        c.n_models += 1


cdef void add_guided(Chooser* c, Prior prior, Noise noise, Role role,
                     const Scale* scale) noexcept nogil:
    """Add the dense model, and EP from its variance, which is large if x's entries cancel."""
    cdef const Gaussian* dense = &c.parts.gaussians[c.n_models]
    if c.problem.d.Phi == NULL:
        return
    add(c, gaussian(c, WHITE, role), scale, 0 if role == CANDIDATE else INFINITY)
    add(c, attempt(c, prior, noise, NULL, dense), scale, flattery(c) + TIE)


cdef Inference attempt(Chooser* c, Prior prior, Noise noise, Sign sign,
                       const Gaussian* guide) noexcept nogil:
    cdef Attempt* state = &c.parts.attempts[c.n_models]
    state[0] = Attempt(&c.parts.ep, c.options.route, prior, likelihood(c, noise), sign, guide,
                       NULL, 0, NULL, 0, &c.trial)
    return attempt_inference(state)


cdef Likelihood likelihood(Chooser* c, Noise noise) noexcept nogil:
    if noise == ROBUST:
        return robust_likelihood(&c.parts.robust)
    if noise == BINARY:
        return binary_likelihood(&c.parts.binary)
    return white_likelihood(&c.parts.white)


cdef Inference gaussian(Chooser* c, Shape shape, Role role) noexcept nogil:
    return gaussian_inference(&c.parts.gaussians[c.n_models], &c.parts.spectrum, shape, role)
