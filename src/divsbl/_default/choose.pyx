"""The default solver: run the models that could win, and keep the one with the most evidence."""

from libc.math cimport INFINITY, exp
from libc.string cimport memcpy, memset, strcmp

from divsbl._default.ep.attempts cimport Attempt
from divsbl._default.survey.aliases cimport allocate_aliases, share_aliases
from divsbl._default.inference cimport (
    BINARY, GAUSSIAN, GAUSSIAN_OR_ROBUST, ROBUST, TIE, errors_of, is_underfit, power_at
)
from divsbl._default.linear.step cimport AUTOMATIC, allocate_every_step
from divsbl._default.policy cimport list_models
from divsbl._default.survey.neighbours cimport distinctness, measure_neighbours
from divsbl._default.outliers cimport predicts_worse
from divsbl._default.phases cimport find_one_phase
from divsbl._default.survey.scales cimport LEARNED_SCALE, leans_on_faint_columns, list_scales
from divsbl._default.survey.span cimport allocate_span, count_zero_rows, fit_least_squares
from divsbl._default.ep.stopping cimport DEFAULT_TOL
from divsbl._kernels.arena cimport take_doubles
from divsbl._kernels.status cimport BREAKDOWN, CONVERGED, OK

cdef double LEAST_NOISE = 1e-26  # a thousand times the rounding of y - Phi m, in amplitude
cdef int SHORT_RUN = 12          # iterations
cdef double EXACT = 1e-12        # a share of x's power that no measurement resolves


cdef Options default_options() noexcept nogil:
    return Options(route=AUTOMATIC, noise=-1, least_noise=LEAST_NOISE, tol=DEFAULT_TOL, draws=0,
                   scaling=LEARNED_SCALE, scale=NULL, coherence=NULL, ordered=True,
                   nonnegative=False, bands=NULL, n_bands=0, threads=1,
                   likelihood=GAUSSIAN_OR_ROBUST, weights=NULL)


cdef void allocate_chooser(Chooser* c, const Dictionary* d, int T, Options options,
                           const Products* Phi, Arena* arena) noexcept nogil:
    """Set up a zeroed `c` for T signals that share their variances.

    `Phi` is NULL unless `d` holds no matrix. The later models take their memory from `arena` when
    they are first due.
    """
    cdef Problem* problem = &c.problem
    cdef int j
    c.options, c.arena, c.distinct = options, arena, take_doubles(arena, d.N)
    problem.d, problem.Phi, problem.T, problem.distinct = d, Phi, T, c.distinct
    problem.draws, problem.rows, problem.ordered = options.draws or T, d.M, options.ordered
    problem.likelihood, c.parts.binary.weights = options.likelihood, options.weights
    problem.nonnegative, problem.threads = options.nonnegative, options.threads
    problem.bands, problem.n_bands = options.bands, options.n_bands
    problem.work = take_doubles(arena, <double> d.M * T)
    allocate_estimate(&c.trial, problem, arena)
    allocate_estimate(&c.best, problem, arena)
    allocate_aliases(&c.aliases, problem, arena)
    if arena.status:
        return
    list_scales(&c.scales, d, options.scaling, options.scale, c.distinct, arena)
    problem.plain_size = c.scales.plain.size
    if d.Phi:
        measure_neighbours(d, c.distinct)
    else:
        for j in range(d.N):
            c.distinct[j] = distinctness(options.coherence[j])
    list_models(c)
    has_memory(c, &c.models[c.first_ep])


cdef void allocate_estimate(Estimate* e, const Problem* problem, Arena* arena) noexcept nogil:
    cdef const Dictionary* d = problem.d
    e.mean = take_doubles(arena, <double> d.N * problem.T * d.width)
    e.variance, e.p_nonzero = take_doubles(arena, d.N), take_doubles(arena, d.N)
    e.gamma, e.site = take_doubles(arena, d.N), take_doubles(arena, d.N)
    e.r, e.row_noise = take_doubles(arena, d.n_blocks), take_doubles(arena, d.M)
    e.p_outlier = take_doubles(arena, <double> d.M * problem.T)
    e.error = take_doubles(arena, <double> d.M * problem.T * d.width)


cdef Status allocate_every_model(Chooser* c) noexcept nogil:
    """Take now all the memory that any y could call for."""
    cdef int k
    allocate_every_step(&c.parts.ep.linear)
    has_span(c)
    for k in range(c.n_models):
        has_memory(c, &c.models[k])
    return c.arena.status


cdef bint has_memory(Chooser* c, Model* model) noexcept nogil:
    if not model.is_allocated:
        model.inference.allocate(model.inference.state, &c.problem, c.arena)
        model.is_allocated = c.arena.status == OK
    return model.is_allocated


cdef bint has_span(Chooser* c) noexcept nogil:
    if c.problem.d.Phi and c.problem.likelihood != BINARY and c.span.residual == NULL:
        allocate_span(&c.span, &c.problem, c.arena)
    return c.span.residual != NULL


cdef void warm_chooser(Chooser* c, const char* model, double growth) noexcept nogil:
    """Have EP start from `best`, which the caller has filled from an earlier `model`."""
    cdef Attempt* first = &c.parts.attempts[c.first_ep]
    first.earlier, first.growth = &c.best, 0 if strcmp(model, first.prior.name) else growth


cdef Status start_chooser(Chooser* c, const void* y) noexcept nogil:
    cdef Problem* problem = &c.problem
    problem.y, problem.noise, problem.tol = <const double*> y, c.options.noise, c.options.tol
    cdef Status status = find_one_phase(problem, c.trial.mean)
    if status:
        return status
    problem.draws = (c.options.draws or problem.T) / (1.0 + problem.is_real)
    problem.least_noise = c.options.least_noise
    problem.rows, problem.spare = problem.d.M - count_zero_rows(problem), 0
    c.trial.model = NULL
    c.winner, c.is_spanned, c.best_scale = -1, False, &c.scales.each[0]
    if problem.d.M > problem.d.N:
        learn_span(c)
    return start_next(c, 0)


cdef bint learn_span(Chooser* c) noexcept nogil:
    """Fit least squares, once, and say whether it found more rows that hold nothing new."""
    cdef double rows = c.problem.rows
    if not c.is_spanned and has_span(c):
        fit_least_squares(&c.span, &c.problem)
    c.is_spanned = True
    return c.problem.rows < rows


cdef Status start_model(Chooser* c, int k) noexcept nogil:
    cdef const Inference* inference = &c.models[k].inference
    c.current, c.scale = k, c.models[k].scale if c.models[k].scale else c.best_scale
    c.problem.size = c.scale.size
    memset(c.trial.r, 0, sizeof(double) * c.problem.d.n_blocks)
    c.trial.sparsity, c.trial.unexplained, c.trial.is_coherent = INFINITY, 0, False
    c.trial.n_effects, c.trial.likelihood = 0, GAUSSIAN
    c.trial.is_final, c.trial.idle, c.n_steps = False, 0, 0
    return inference.start(inference.state, &c.problem, best_so_far(c))


cdef Status step_chooser(Chooser* c) noexcept nogil:
    """Take one step of the current model. Return CONVERGED when the last one that is due ends."""
    cdef const Inference* inference = &c.models[c.current].inference
    cdef Status status = inference.step(inference.state)
    cdef bint is_early = c.current < c.first_ep
    c.n_steps += 1
    if (status in (OK, CONVERGED) and c.winner < 0 and (is_early or doubts_rows(c, status))
            and learn_span(c)):
        return start_model(c, c.current)
    if status == CONVERGED and c.models[c.current].handicap == INFINITY:
        return start_next(c, c.current + 1)
    if status == CONVERGED:
        inference.report(inference.state, &c.trial)
        if c.trial.idle:  # every evidence so far counted those rows
            c.problem.rows, c.problem.spare, c.winner = c.problem.rows - c.trial.idle, 0, -1
            return start_next(c, 0)
        compare(c)
    elif status != BREAKDOWN or c.winner < 0 and not is_early:  # others that break down just lose
        return status
    return start_next(c, c.current + 1)


cdef bint doubts_rows(Chooser* c, Status status) noexcept nogil:
    """Whether to look for rows that hold nothing new, which costs as much as an iteration.

    They make Phi look coherent, and keep the noise falling after x has settled. A short run that
    ends with a steady noise has too few of them to matter.
    """
    cdef bint is_falling = c.trial.noise < 0.85 * c.last_noise
    c.last_noise = c.trial.noise
    return c.trial.is_coherent and (c.n_steps >= SHORT_RUN or status == CONVERGED and is_falling)


cdef inline const Estimate* best_so_far(const Chooser* c) noexcept nogil:
    return &c.best if c.winner >= 0 else NULL


cdef bint is_settled(Chooser* c) noexcept nogil:
    """Whether the best fit is final.

    One from before EP is not if it trusts faint columns; or if x is an image, which is seldom a
    few points; or if Phi is square, where no spare row can show that it took signal for noise.
    """
    cdef Problem* problem = &c.problem
    if c.winner < 0 or not c.best.is_final:
        return False
    problem.size = c.scales.plain.size
    return c.winner >= c.first_ep or not (
        problem.n_bands or problem.rows == problem.d.N
        or c.best_scale.handicap and leans_on_faint_columns(problem, &c.best))


cdef Status start_next(Chooser* c, int first) noexcept nogil:
    """Start the next model that is due, or return CONVERGED if none is."""
    cdef const Inference* inference
    cdef int k
    for k in range(first, c.n_models):
        if k >= c.first_ep and is_settled(c):
            break
        inference = &c.models[k].inference
        c.problem.size = (c.models[k].scale if c.models[k].scale else c.best_scale).size
        if inference.is_due(inference.state, &c.problem, best_so_far(c)):
            return start_model(c, k) if has_memory(c, &c.models[k]) else c.arena.status
    c.problem.size = c.best_scale.size
    share_aliases(&c.aliases, &c.problem, &c.best)
    return c.arena.status or CONVERGED


cdef void compare(Chooser* c) noexcept nogil:
    """Make the finished `trial` the best, if it is. Either way, cover the other where it is close.

    A fit that predicts clearly worse than least squares loses to one under Gaussian noise that
    does not. Of two that are exact, the evidence says only which went further into rounding.
    """
    cdef double score = (c.trial.evidence - c.models[c.current].handicap
                         - c.scale.handicap * c.problem.draws)
    cdef double lead = score - c.score if c.winner >= 0 else INFINITY
    cdef int faults = c.winner >= 0 and (is_underfit(&c.problem, c.best.misfit, c.best.free)
                                         - is_underfit(&c.problem, c.trial.misfit, c.trial.free))
    cdef double gap, share
    cdef bint is_safe
    if c.winner >= 0 and is_exact(&c.problem, &c.best) and is_exact(&c.problem, &c.trial):
        lead -= c.trial.evidence - c.best.evidence
    if faults and (c.trial.likelihood if faults > 0 else c.best.likelihood) == GAUSSIAN:
        lead = faults * INFINITY
    if c.winner >= 0 and writes_off_signal(&c.problem, &c.trial, &c.best):
        lead = -INFINITY
    elif c.winner >= 0 and writes_off_signal(&c.problem, &c.best, &c.trial):
        lead = INFINITY
    c.trial.is_coherent |= c.winner >= 0 and c.best.is_coherent
    # A scale that trusts fainter columns than the winner's could spoil x with the least share.
    is_safe = (c.scale.handicap - c.best_scale.handicap) * lead >= 0
    if lead > 0:
        c.best, c.trial = c.trial, c.best
        c.winner, c.score, c.best_scale = c.current, score, c.scale
    if abs(lead) < 2.5 * TIE:
        c.best.sparsity = min(c.best.sparsity, c.trial.sparsity)
        gap = c.best.evidence - c.trial.evidence
        share = 1 / (1 + exp(max(abs(lead), gap) / 2))  # halved, since evidences are rough
        cover(&c.problem, &c.best, &c.trial, 1 / (1 + exp(gap)),
              share if is_safe and c.best.noise > c.problem.least_noise else 0)


cdef bint is_exact(const Problem* problem, const Estimate* e) noexcept nogil:
    cdef double balance = 0
    cdef int j
    for j in range(problem.d.N):
        balance += EXACT * power_at(problem, e.mean, j) - e.variance[j]
    return balance > 0 and e.unexplained < EXACT


cdef bint writes_off_signal(const Problem* problem, const Estimate* robust,
                            const Estimate* white) noexcept nogil:
    return robust.likelihood == ROBUST and white.likelihood == GAUSSIAN and predicts_worse(
        errors_of(problem, robust), errors_of(problem, white), problem.likelihood != ROBUST,
        problem.work)


cdef void cover(const Problem* problem, Estimate* best, Estimate* other, double chance,
                double share) noexcept nogil:
    """Move `best` a `share` of the way to `other`, and widen it to its expected squared error if
    `other` has this `chance` of being right.
    """
    cdef double distance = chance * (1 - share) ** 2 + (1 - chance) * share * share
    cdef Py_ssize_t j
    for j in range(<Py_ssize_t> problem.d.N * problem.T * problem.d.width):
        other.mean[j] -= best.mean[j]
        best.mean[j] += share * other.mean[j]
    for j in range(problem.d.N):
        best.variance[j] += (chance * (other.variance[j] - best.variance[j])
                             + distance * power_at(problem, other.mean, j))
        best.p_nonzero[j] += chance * (other.p_nonzero[j] - best.p_nonzero[j])


cdef const Estimate* report_chooser(Chooser* c) noexcept nogil:
    """The best estimate so far."""
    if c.winner >= 0:
        return &c.best
    if c.n_steps:
        c.models[c.current].inference.report(c.models[c.current].inference.state, &c.trial)
    if c.trial.model == NULL:
        report_ignorance(&c.problem, &c.trial)
    return &c.trial


cdef void report_ignorance(const Problem* problem, Estimate* out) noexcept nogil:
    """What is known of x before any model has looked at y."""
    cdef const Dictionary* d = problem.d
    cdef int j
    memset(out.mean, 0, sizeof(double) * d.N * problem.T * d.width)
    memcpy(out.error, problem.y, sizeof(double) * d.M * problem.T * d.width)
    for j in range(d.N):
        out.variance[j] = out.gamma[j] = out.site[j] = <double> d.M / d.N
        out.p_nonzero[j] = 0.5
    out.model, out.noise, out.evidence = "dense", 1, -INFINITY
