"""The default solver: run the trials that could win, and keep the one with the most evidence."""

from libc.math cimport INFINITY
from libc.string cimport memcpy, memset, strcmp

from divsbl._default.ep.attempts cimport Attempt
from divsbl._default.ep.stopping cimport DEFAULT_TOL
from divsbl._default.inference cimport BINARY, GAUSSIAN, GAUSSIAN_OR_ROBUST, Problem
from divsbl._default.linear.step cimport AUTOMATIC, allocate_every_step
from divsbl._default.phases cimport find_one_phase
from divsbl._default.policy cimport list_trials
from divsbl._default.refining cimport adopt_sites, is_on_sites, lay_sites
from divsbl._default.search cimport STARTING, Trial
from divsbl._default.signs cimport is_settled
from divsbl._default.survey.aliases cimport allocate_aliases, find_aliases, share_aliases
from divsbl._default.survey.closeness cimport allocate_closeness
from divsbl._default.survey.neighbours cimport distinctness, measure_neighbours
from divsbl._default.survey.scales cimport LEARNED_SCALE, list_scales
from divsbl._default.survey.span cimport allocate_span, count_zero_rows, fit_least_squares
from divsbl._default.verdict cimport compare, handicap
from divsbl._kernels.arena cimport take_doubles
from divsbl._kernels.status cimport BREAKDOWN, CONVERGED, OK

cdef double LEAST_NOISE = 1e-26  # a thousand times the rounding of y - Phi m, in amplitude
cdef int SHORT_RUN = 12          # iterations


cdef Options default_options() noexcept nogil:
    return Options(route=AUTOMATIC, noise=-1, least_noise=LEAST_NOISE, tol=DEFAULT_TOL, draws=0,
                   scaling=LEARNED_SCALE, scale=NULL, coherence=NULL, ordered=True,
                   nonnegative=False, bands=NULL, n_bands=0, threads=1,
                   likelihood=GAUSSIAN_OR_ROBUST, weights=NULL)


cdef void allocate_chooser(Search* c, const Dictionary* d, int T, Options options,
                           const Products* Phi, Arena* arena) noexcept nogil:
    """Set up a zeroed `c` for T signals that share their variances.

    `Phi` is NULL unless `d` holds no matrix. The later trials take their memory from `arena` when
    they are first due.
    """
    cdef Problem* problem = &c.problem
    cdef int j
    c.options, c.arena, c.survey.distinct = options, arena, take_doubles(arena, d.N)
    problem.d, problem.Phi, problem.T, problem.distinct = d, Phi, T, c.survey.distinct
    problem.draws, problem.rows, problem.ordered = options.draws or T, d.M, options.ordered
    problem.likelihood, c.parts.binary.weights = options.likelihood, options.weights
    problem.nonnegative, problem.threads = options.nonnegative, options.threads
    problem.bands, problem.n_bands = options.bands, options.n_bands
    problem.work = take_doubles(arena, <double> d.M * T * d.width)
    allocate_estimate(&c.trial, problem, arena)
    allocate_estimate(&c.best, problem, arena)
    allocate_closeness(&c.survey.closeness, d, arena)
    allocate_aliases(&c.survey.aliases, problem, arena)
    if arena.status:
        return
    list_scales(&c.survey.scales, d, options.scaling, options.scale, c.survey.distinct, arena)
    problem.plain_size = c.survey.scales.plain.size
    if d.Phi:
        measure_neighbours(d, c.survey.distinct)
    else:
        for j in range(d.N):
            c.survey.distinct[j] = distinctness(options.coherence[j])
    list_trials(c)
    has_memory(c, &c.trials[c.first_ep])


cdef void allocate_estimate(Estimate* e, const Problem* problem, Arena* arena) noexcept nogil:
    cdef const Dictionary* d = problem.d
    e.mean = take_doubles(arena, <double> d.N * problem.T * d.width)
    e.variance, e.p_nonzero = take_doubles(arena, d.N), take_doubles(arena, d.N)
    e.gamma, e.site = take_doubles(arena, d.N), take_doubles(arena, d.N)
    e.r = take_doubles(arena, d.n_blocks)
    e.error = take_doubles(arena, <double> d.M * problem.T * d.width)


cdef void allocate_rows(Estimate* e, const Problem* problem, Arena* arena) noexcept nogil:
    cdef double size = <double> problem.d.M * problem.T
    e.row_noise, e.p_outlier = take_doubles(arena, problem.d.M), take_doubles(arena, size)
    e.row_y = take_doubles(arena, size * problem.d.width)


cdef Status allocate_every_model(Search* c) noexcept nogil:
    """Take now all the memory that any y could call for."""
    cdef int k
    allocate_every_step(&c.parts.ep.linear)
    has_span(c)
    for k in range(c.n_trials):
        has_memory(c, &c.trials[k])
    return c.arena.status


cdef bint has_memory(Search* c, const Trial* trial) noexcept nogil:
    trial.inference.allocate(trial.inference.state, &c.problem, c.arena)
    if c.parts.ep.linear.row_z and not c.row_scale:  # some likelihood has a site for each row
        allocate_rows(&c.trial, &c.problem, c.arena)
        allocate_rows(&c.best, &c.problem, c.arena)
        c.row_scale = take_doubles(c.arena, c.problem.d.M)
    return c.arena.status == OK


cdef bint has_span(Search* c) noexcept nogil:
    if c.problem.d.Phi and c.problem.likelihood != BINARY and c.survey.span.residual == NULL:
        allocate_span(&c.survey.span, &c.problem, c.arena)
    return c.survey.span.residual != NULL


cdef void warm_chooser(Search* c, const char* model, double growth) noexcept nogil:
    """Have EP start from `best`, which the caller has filled from an earlier `model`."""
    cdef Attempt* first = &c.parts.attempts[c.first_ep]
    first.earlier, first.growth = &c.best, 0 if strcmp(model, first.prior.name) else growth


cdef Status start_chooser(Search* c, const void* y) noexcept nogil:
    cdef Problem* problem = &c.problem
    problem.y, problem.noise, problem.tol = <const double*> y, c.options.noise, c.options.tol
    cdef Status status = find_one_phase(problem, c.trial.mean)
    if status:
        return status
    problem.draws = (c.options.draws or problem.T) / (1.0 + problem.is_real)
    problem.least_noise = c.options.least_noise
    problem.rows, problem.spare = problem.d.M - count_zero_rows(problem), 0
    c.trial.model = NULL
    find_aliases(&c.survey.aliases, problem)
    c.winner, c.n_records, c.is_spanned, c.asked = -1, 0, False, -1
    if problem.d.M > problem.d.N:
        learn_span(c)
    return start_next(c, 0)


cdef bint learn_span(Search* c) noexcept nogil:
    """Fit least squares, once, and say whether it found more rows that hold nothing new."""
    cdef double rows = c.problem.rows
    if not c.is_spanned and has_span(c):
        fit_least_squares(&c.survey.span, &c.problem)
    c.is_spanned = True
    return c.problem.rows < rows


cdef Status start_trial(Search* c) noexcept nogil:
    cdef const Trial* trial = &c.trials[c.current]
    memset(c.trial.r, 0, sizeof(double) * c.problem.d.n_blocks)
    c.trial.sparsity, c.trial.unexplained, c.trial.is_coherent = INFINITY, 0, False
    c.trial.n_effects, c.trial.likelihood = -1, GAUSSIAN
    c.trial.is_final, c.trial.idle, c.n_steps = False, 0, 0
    c.problem.bar = -INFINITY if c.winner < 0 else c.records[c.winner].score + handicap(c)
    if is_on_sites(c):
        lay_sites(c)
    return trial.inference.start(trial.inference.state, &c.sites if is_on_sites(c) else &c.problem,
                                 trial.variant, &c.best if c.winner >= 0 else NULL)


cdef Status step_chooser(Search* c) noexcept nogil:
    """Take one step of the current trial. Return CONVERGED when the last one that is due ends."""
    cdef const Trial* trial = &c.trials[c.current]
    cdef Status status = trial.inference.step(trial.inference.state)
    cdef bint is_early = c.current < c.first_ep
    c.n_steps += 1
    if (status in (OK, CONVERGED) and c.winner < 0 and (is_early or doubts_rows(c, status))
            and learn_span(c)):
        return start_next(c, c.current)
    if status == CONVERGED and trial.standing != STARTING:
        trial.inference.report(trial.inference.state, &c.trial)
        if c.trial.idle:  # every evidence so far counted those rows
            c.problem.rows, c.problem.spare = c.problem.rows - c.trial.idle, 0
            c.winner, c.n_records, c.asked = -1, 0, -1
            return start_next(c, 0)
        if is_on_sites(c):
            adopt_sites(c)
        share_aliases(&c.survey.aliases, &c.problem, &c.trial)
        compare(c)
    elif status != CONVERGED and (status != BREAKDOWN or c.winner < 0 and not is_early):
        return status  # a later trial that breaks down just loses
    return start_next(c, c.current + 1)


cdef bint doubts_rows(Search* c, Status status) noexcept nogil:
    """Whether to look for rows that hold nothing new, which costs as much as an iteration.

    They make Phi look coherent, and keep the noise falling after x has settled. A short run that
    ends with a steady noise has too few of them to matter.
    """
    cdef bint is_falling = c.trial.noise < 0.85 * c.last_noise
    c.last_noise = c.trial.noise
    return c.trial.is_coherent and (c.n_steps >= SHORT_RUN or status == CONVERGED and is_falling)


cdef Status start_next(Search* c, int first) noexcept nogil:
    """Start the next trial that is due, or return CONVERGED if none is."""
    cdef const Trial* trial
    cdef Status status
    cdef int k
    for k in range(first, c.n_trials):
        if k >= c.first_ep and is_settled(c):
            break
        trial, c.current = &c.trials[k], k
        c.scale = trial.scale if trial.scale else c.records[c.winner].scale
        c.problem.size = c.scale.size
        if trial.is_due == NULL or trial.is_due(c):
            status = start_trial(c) if has_memory(c, trial) else c.arena.status
            if status != BREAKDOWN or k == c.first_ep:
                return status
    c.problem.size = c.records[c.winner].scale.size
    share_aliases(&c.survey.aliases, &c.problem, &c.best)
    return c.arena.status or CONVERGED


cdef const Estimate* report_chooser(Search* c) noexcept nogil:
    """The best estimate so far."""
    if c.winner >= 0:
        return &c.best
    if c.n_steps:
        c.trials[c.current].inference.report(c.trials[c.current].inference.state, &c.trial)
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
