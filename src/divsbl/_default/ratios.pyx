"""How large the background is: exact for every variance and noise, given Phi's spectrum."""

from libc.math cimport INFINITY, exp, log

from divsbl._default.inference cimport TIE, is_underfit
from divsbl._default.survey.spectrum cimport BEND, WHITE

WARY = 2                    # nats by which no background is likelier than one
cdef double BEYOND = 1e3    # the grid starts this far past the ratios at which anything changes,
cdef double REACH = 12      # and is closed in to the scores within this many nats of the best,
cdef int CLOSINGS = 3       # this many times
cdef double EXTREMES = 0.03  # the prior's weight on each factor of e, which reaches no noise at all


cdef struct Rest:  # of y, once any effects are taken out
    const Spectrum* g
    const Problem* problem
    const double* power
    double outside
    double least_noise


cdef void weigh_ratios(Ratios* out, const Spectrum* g, const Problem* problem, const double* power,
                       double outside) noexcept nogil:
    """`power` (rank,) and `outside` are those of y, or of what some effects leave of it.

    The prior is uniform over the fit's degrees of freedom, plus a share that is uniform over
    log(ratio). With a flat spectrum a background and noise look alike, and a wrong background is
    costly, so none at all is the likelier. Cost: O(RATIOS rank).
    """
    cdef double unfitted = outside / problem.rows  # a stated noise yields if no x fits y that well
    cdef Rest rest = Rest(g, problem, power, outside, max(
        problem.noise if unfitted < 4 * problem.noise else unfitted, problem.least_noise))
    cdef double[RATIOS] dof
    cdef double low = 1 / (BEYOND * g.s[0] * g.s[0]), high = 0, total = 0, spacing, silent, whole
    cdef int first, last, i
    for i in range(g.rank):
        high = max(high, BEYOND * max(power[i] / rest.least_noise, 1) / (g.s[i] * g.s[i]))
    if problem.noise < 0 and g.rank == problem.rows:
        high = min(high, 1e8 / (g.s[g.rank - 1] * g.s[g.rank - 1]))
    silent, out.exact = score(&rest, 0, out.noise, dof), score(&rest, high, out.noise, dof)
    for _ in range(CLOSINGS):
        spacing, out.best = log(high / low) / (RATIOS - 1), -INFINITY
        for i in range(RATIOS):
            out.ratio[i] = low * exp(i * spacing)
            out.score[i] = score(&rest, out.ratio[i], &out.noise[i], &dof[i])
            out.best = max(out.best, out.score[i])
        first, last = 0, RATIOS - 1
        while out.score[first + 1] < out.best - REACH and first < RATIOS - 2:
            first += 1
        while out.score[last - 1] < out.best - REACH and last > first + 1:
            last -= 1
        low, high = out.ratio[first], out.ratio[last]
        if 2 * (last - first) > RATIOS:
            break
    for i in range(RATIOS):
        out.weight[i] = exp(out.score[i] - out.best) * (
            (dof[min(i + 1, RATIOS - 1)] - dof[max(i - 1, 0)]) / (2 * g.rank) + EXTREMES * spacing)
        total += out.weight[i]
    for i in range(RATIOS):
        out.weight[i] /= total
    whole = 1 + 2 * EXTREMES * log(BEYOND * g.s[0] / g.s[g.rank - 1])
    out.evidence = out.best + log(total / whole)
    out.p_on = 1 / (1 + exp(silent - out.evidence + WARY))


cdef double score(const Rest* rest, double ratio, double* noise, double* dof) noexcept nogil:
    """The log likelihood at one ratio, with the best `noise` for it and the fit's `dof`."""
    cdef const Problem* problem = rest.problem
    cdef const Spectrum* g = rest.g
    cdef double quadratic = rest.outside, misfit = rest.outside, log_det = 0, product = 1, left
    cdef double used = 0
    cdef int i
    for i in range(g.rank):
        left = 1 / (1 + ratio * g.s[i] * g.s[i])
        quadratic += rest.power[i] * left
        misfit += rest.power[i] * left * left
        used, product = used + (1 - left), product * left
        if product < 1e-150:
            log_det, product = log_det - log(product), 1
    dof[0], log_det = used, log_det - log(product)
    noise[0] = (max(quadratic / problem.rows, problem.least_noise) if problem.noise < 0
                else rest.least_noise)
    for i in range(min(g.rank, (g.shape != WHITE) + (g.shape == BEND))):
        # A free level or slope costs a tie, however wide its prior is at this ratio.
        log_det -= max(log((1 + ratio * g.s[i] * g.s[i]) / max(rest.power[i] / noise[0], 1))
                       - 2 * TIE, 0)
    if used < g.rank - 0.01 and is_underfit(problem, misfit, problem.rows - used):
        return -INFINITY
    return -0.5 * problem.d.width * problem.draws * (
        log_det + problem.rows * log(noise[0]) + quadratic / noise[0])
