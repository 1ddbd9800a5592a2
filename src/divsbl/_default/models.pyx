"""The table of models that the default solver may run, in the order in which it tries them."""

from divsbl._default.attempts cimport Attempt, Sign, attempt_inference, leaves_much, leaves_outliers
from divsbl._default.choose cimport Model
from divsbl._default.gaussian cimport BEND, OFFSET, WALK, WHITE, Gaussian, Shape, gaussian_inference
from divsbl._default.inference cimport BINARY, GAUSSIAN_OR_ROBUST, ROBUST, TIE, Inference, Noise
from divsbl._default.likelihoods.binary cimport binary_likelihood
from divsbl._default.likelihoods.likelihood cimport Likelihood
from divsbl._default.likelihoods.robust cimport robust_likelihood
from divsbl._default.likelihoods.white cimport white_likelihood
from divsbl._default.priors.prior cimport Prior
from divsbl._default.priors.runs cimport runs_prior, scattered_prior
from divsbl._default.scales cimport Scale


cdef void list_models(Chooser* c) noexcept nogil:
    """EP runs on every scale. Each of the others runs if its own sign calls for it.

    The Gaussian model wins a tie, since its evidence is exact, and EP's is flattered by what its
    prior learns. A second start, prior or likelihood must win by as much.
    """
    cdef Prior scattered = scattered_prior(&c.parts.runs)
    cdef Prior prior = runs_prior(&c.parts.runs) if c.problem.ordered else scattered
    cdef Noise noise = c.problem.likelihood
    cdef bint is_white = noise != ROBUST and noise != BINARY
    cdef const Gaussian* dense
    cdef int k
    c.first_ep = c.n_models
    for k in range(c.n_scales):
        add(c, attempt(c, prior, noise, NULL, NULL), &c.scales[k], 0)
    for k in range(c.n_scales if is_white else 0):
        dense = &c.parts.gaussians[c.n_models]
        add(c, gaussian(c, WHITE), &c.scales[k], -TIE)
        add(c, attempt(c, prior, noise, NULL, dense), &c.scales[k], TIE)
    if c.problem.ordered and not c.problem.d.grouped:
        add(c, attempt(c, scattered, noise, leaves_much, NULL), NULL, TIE)
    if is_white:
        add(c, gaussian(c, OFFSET), NULL, 0)
        add(c, gaussian(c, WALK), NULL, 0)
        add(c, gaussian(c, BEND), NULL, 0)
    for k in range(c.n_scales if noise == GAUSSIAN_OR_ROBUST else 0):
        add(c, attempt(c, prior, ROBUST, leaves_outliers, NULL), &c.scales[k], TIE)


cdef void add(Chooser* c, Inference inference, const Scale* scale, double handicap) noexcept nogil:
    c.models[c.n_models] = Model(inference, scale, handicap, False)
    c.n_models += 1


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


cdef Inference gaussian(Chooser* c, Shape shape) noexcept nogil:
    return gaussian_inference(&c.parts.gaussians[c.n_models], &c.parts.spectrum, shape)
