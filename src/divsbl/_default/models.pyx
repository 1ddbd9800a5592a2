"""The table of models that the default solver may run, in the order in which it tries them."""

from divsbl._default.attempts cimport Attempt, Sign, attempt_inference, leaves_much
from divsbl._default.choose cimport Model
from divsbl._default.gaussian cimport BEND, OFFSET, WALK, WHITE, Gaussian, Shape, gaussian_inference
from divsbl._default.inference cimport TIE, Inference
from divsbl._default.likelihoods.white cimport white_likelihood
from divsbl._default.priors.prior cimport Prior
from divsbl._default.priors.runs cimport runs_prior, scattered_prior
from divsbl._default.scales cimport Scale


cdef void list_models(Chooser* c) noexcept nogil:
    """EP runs on every scale. Each of the others runs if its own sign calls for it.

    The Gaussian model wins a tie, since its evidence is exact, and EP's is flattered by what its
    prior learns. A second start or prior must win by as much.
    """
    cdef Prior scattered = scattered_prior(&c.parts.runs)
    cdef Prior prior = runs_prior(&c.parts.runs) if c.problem.ordered else scattered
    cdef const Gaussian* dense
    cdef int k
    c.first_ep = c.n_models
    for k in range(c.n_scales):
        add(c, attempt(c, prior, NULL, NULL), &c.scales[k], 0)
    for k in range(c.n_scales):
        dense = &c.parts.gaussians[c.n_models]
        add(c, gaussian(c, WHITE), &c.scales[k], -TIE)
        add(c, attempt(c, prior, NULL, dense), &c.scales[k], TIE)
    if c.problem.ordered and not c.problem.d.grouped:
        add(c, attempt(c, scattered, leaves_much, NULL), NULL, TIE)
    add(c, gaussian(c, OFFSET), NULL, 0)
    add(c, gaussian(c, WALK), NULL, 0)
    add(c, gaussian(c, BEND), NULL, 0)


cdef void add(Chooser* c, Inference inference, const Scale* scale, double handicap) noexcept nogil:
    c.models[c.n_models] = Model(inference, scale, handicap, False)
    c.n_models += 1


cdef Inference attempt(Chooser* c, Prior prior, Sign sign, const Gaussian* guide) noexcept nogil:
    cdef Attempt* state = &c.parts.attempts[c.n_models]
    state[0] = Attempt(&c.parts.ep, c.options.route, prior, white_likelihood(&c.parts.white), sign,
                       guide, NULL, 0, NULL, 0, &c.trial)
    return attempt_inference(state)


cdef Inference gaussian(Chooser* c, Shape shape) noexcept nogil:
    return gaussian_inference(&c.parts.gaussians[c.n_models], &c.parts.spectrum, shape)
