"""Put a trial together from its parts, and list it unless it could never run on this problem."""

from divsbl._default.background cimport GUIDE, background_inference
from divsbl._default.ep.attempts cimport COLD, GUIDED, Attempt, attempt_inference
from divsbl._default.inference cimport BINARY, ROBUST, TIE, Inference
from divsbl._default.likelihoods.binary cimport binary_likelihood
from divsbl._default.likelihoods.robust cimport robust_likelihood
from divsbl._default.likelihoods.white cimport white_likelihood
from divsbl._default.powers cimport powers_inference
from divsbl._default.priors.dense cimport dense_prior
from divsbl._default.priors.grid cimport grid_prior
from divsbl._default.priors.prior cimport Prior
from divsbl._default.priors.runs cimport runs_prior
from divsbl._default.priors.scattered cimport scattered_prior
from divsbl._default.sampler.stages cimport BACKGROUND, EMPTY, keeps_groups, sampler_inference
from divsbl._default.search cimport REFINING, RIVAL, STARTING, Standing, Trial
from divsbl._default.survey.spectrum cimport WHITE

# EP overstates its evidence by about these nats at most, as seen where x is truly Gaussian.
cdef double FEW_ROWS = 20     # a tie, or less with fewer rows than this;
cdef double PARALLEL = 7      # up to this for neighbours that count the same part of y;
cdef double EACH_ROW = 0.02   # and this for each row, to which its prior is fitted


cdef void add(Search* c, Sign sign, Inference inference, int variant, const Scale* scale,
              double handicap, Standing standing) noexcept nogil:
    c.trials[c.n_trials] = Trial(sign, inference, variant, scale, handicap, standing)
    c.n_trials += 1


cdef double flattery(const Search* c) noexcept nogil:
    cdef double parallel = 0
    cdef int M = c.problem.d.M, N = c.problem.d.N, j
    if c.problem.d.Phi:
        for j in range(1, N):
            parallel += 1 - c.survey.distinct[j]
    return min(M / FEW_ROWS, 1) * (TIE + min(0.5 * parallel, PARALLEL)) + EACH_ROW * min(M, N)


cdef inline bint is_sequence(const Search* c) noexcept nogil:
    return c.problem.ordered and not c.problem.d.grouped


cdef inline bint has_background(const Search* c) noexcept nogil:
    return c.problem.d.Phi != NULL and not c.problem.nonnegative


cdef Inference attempt(Search* c, Prior prior, Noise noise) noexcept nogil:
    cdef Attempt* state = &c.parts.attempts[c.n_trials]
    state.ep, state.route, state.prior = &c.parts.ep, c.options.route, prior
    state.guide, state.out = &c.parts.background, &c.trial
    state.likelihood = (robust_likelihood(&c.parts.robust) if noise == ROBUST
                        else binary_likelihood(&c.parts.binary) if noise == BINARY
                        else white_likelihood(&c.parts.white))
    return attempt_inference(state)


cdef void add_ep(Search* c, Sign sign, Noise noise, Beginning beginning, const Scale* scale,
                 double handicap) noexcept nogil:
    cdef Prior prior = (grid_prior(&c.parts.grid) if c.problem.n_bands
                        else runs_prior(&c.parts.runs) if c.problem.ordered
                        else scattered_prior(&c.parts.scattered))
    if beginning == COLD or c.problem.d.Phi:
        add(c, sign, attempt(c, prior, noise), beginning, scale, flattery(c) + handicap, RIVAL)


cdef void add_scattered(Search* c, Sign sign, Noise noise) noexcept nogil:
    """EP that ignores the order which the caller gave."""
    if is_sequence(c):
        add(c, sign, attempt(c, scattered_prior(&c.parts.scattered), noise), COLD, NULL,
            flattery(c) + TIE, RIVAL)


cdef void add_dense(Search* c, Sign sign, Noise noise, const Scale* scale,
                    double handicap) noexcept nogil:
    """The background alone, under a likelihood that has no closed form for it."""
    if has_background(c):
        add(c, sign, attempt(c, dense_prior(&c.parts.dense), noise), GUIDED, scale,
            flattery(c) + handicap, RIVAL)


cdef void add_guide(Search* c, Sign sign, const Scale* scale) noexcept nogil:
    if c.problem.d.Phi:
        add(c, sign, background_inference(&c.parts.background, &c.survey.spectrum), GUIDE, scale, 0,
            STARTING)


cdef void add_background(Search* c, Sign sign, Shape shape, const Scale* scale) noexcept nogil:
    """A WHITE one is a chain's state with no effects. On one row it stands in for the chain."""
    if has_background(c) and (shape == WHITE or is_sequence(c)):
        add(c, sign, background_inference(&c.parts.background, &c.survey.spectrum), shape, scale,
            -TIE * (shape == WHITE and c.problem.d.M == 1), REFINING)


cdef void add_ridge(Search* c, Sign sign) noexcept nogil:
    """The background alone under Gaussian noise, whatever the best fit's likelihood."""
    if has_background(c):
        add(c, sign, background_inference(&c.parts.background, &c.survey.spectrum), WHITE,
            c.survey.scales.plain, TIE, RIVAL)


cdef void add_chain(Search* c, Sign sign, Origin origin, const Scale* scale) noexcept nogil:
    """Its evidence is a lower bound. It keeps to x >= 0 only for one signal."""
    if (c.problem.d.Phi and (origin != EMPTY or keeps_groups(&c.problem))
            and (has_background(c) or origin != BACKGROUND and c.problem.T == 1)):
        add(c, sign, sampler_inference(&c.parts.sampler, &c.survey.spectrum), origin, scale, -TIE,
            REFINING)


cdef void add_powers(Search* c, Sign sign, const Scale* scale) noexcept nogil:
    if has_background(c) and c.problem.T > 1:
        add(c, sign, powers_inference(&c.parts.powers), 0, scale, flattery(c), RIVAL)
