"""The signs on which the policy decides whether a trial could beat the best fit so far."""

from libc.math cimport INFINITY, log, pow
from libc.string cimport strcmp

from divsbl._default.inference cimport (
    GAUSSIAN, GAUSSIAN_OR_ROBUST, ROBUST, TIE, Estimate, Problem, errors_of, is_underfit, power_at,
    size_at
)
from divsbl._default.linear.step cimport mixes_well
from divsbl._default.outliers cimport has_heavy_tails
from divsbl._default.powers cimport count_sources
from divsbl._default.sampler.stages cimport EMPTY
from divsbl._default.search cimport Record, Trial
from divsbl._default.survey.closeness cimport closest, typical_closeness
from divsbl._default.survey.columns cimport column_of, multiply
from divsbl._default.survey.scales cimport leans_on_faint_columns
from divsbl._kernels.design cimport Dictionary
from divsbl._kernels.scalars cimport power, zdouble

# The squared cosine above which EP loses track of which of two columns holds an effect. Below it,
# as on a twice oversampled grid, EP is as accurate as the sampler and far cheaper.
cdef double CLOSE = 0.85
cdef double MUCH = 0.15      # of y's power, left unpredicted
cdef double SPARSE = 0.3     # nats a row by which a fit that found sparsity beats a Gaussian,
cdef double FLATTERY = 50    # and more on coherent columns, where a wrong support confirms itself
cdef double FEW = 16         # degrees of freedom that cost the sampler no more than EP took
cdef double LARGE = 200      # rows and columns, from which a few effects cost less than EP
cdef double LINKED = 6       # times log(N) / M, of which chance gives a closest column 2
cdef double RANDOM = 2.5     # the same, for columns that are taken as random
cdef int SLOW = 100          # iterations
cdef int SNAPSHOTS = 8       # the fewest for a covariance
cdef int WINDOWS = 8         # in which to look for a trend


cdef bint is_repeat(const Search* c) noexcept nogil:
    """Whether the current trial has been run, under the best fit's likelihood."""
    cdef const Trial* current = &c.trials[c.current]
    cdef const Trial* earlier
    cdef int i
    for i in range(c.n_records):
        earlier = &c.trials[c.records[i].trial]
        if (earlier.inference.state == current.inference.state
                and earlier.variant == current.variant
                and c.records[i].likelihood == c.best.likelihood
                and (c.records[i].scale == c.scale or current.scale == NULL)):
            return True
    return False


cdef bint loses_to_least_squares(Search* c) noexcept nogil:
    return is_underfit(&c.problem, c.best.misfit, c.best.free)


cdef bint is_settled(Search* c) noexcept nogil:
    """Whether the best fit is final.

    One from before EP is not if it trusts faint columns; or if x is an image, which is seldom a
    few points; or if Phi is square, where no spare row can show that it took signal for noise.
    """
    cdef Problem* problem = &c.problem
    if c.winner < 0 or not c.best.is_final:
        return False
    cdef const Record* best = &c.records[c.winner]
    problem.size = c.survey.scales.plain.size
    return problem.Phi or not (
        best.trial >= c.first_ep or problem.n_bands or problem.rows == problem.d.N
        or leaves_outliers(c) or loses_to_least_squares(c)
        or best.scale.handicap and leans_on_faint_columns(problem, &c.best))


cdef bint has_close_columns(Search* c) noexcept nogil:
    """Whether most columns have a nearly parallel one, or in a large Phi a linked one."""
    cdef const Dictionary* d = c.problem.d
    if mixes_well(&c.parts.ep.linear):
        return False
    cdef double closeness = typical_closeness(&c.survey.closeness, d)
    return closeness > CLOSE or (min(c.problem.rows, d.N) >= LARGE
                                 and closeness > LINKED * log(d.N) / c.problem.rows)


cdef bint looks_random(Search* c) noexcept nogil:
    """Whether the columns are no closer than chance makes them. EP is right there."""
    return c.problem.rows < 2 or typical_closeness(&c.survey.closeness, c.problem.d) < 1 - pow(
        c.problem.d.N, -RANDOM / c.problem.rows)


cdef bint has_snapshots(const Problem* problem) noexcept nogil:
    return problem.d.N > problem.rows and problem.draws >= max(SNAPSHOTS, problem.rows / 2)


cdef bint has_many_sources(Search* c) noexcept nogil:
    """With enough snapshots for a covariance, where the sources may fill half of the rows."""
    cdef const Problem* problem = &c.problem
    return has_snapshots(problem) and (
        problem.draws >= problem.rows and count_sources(problem) > problem.rows / 2
        if c.current < c.first_ep
        else c.best.free < problem.rows / 2 and not is_repeat(c))


cdef bint trusts_faint_columns(Search* c) noexcept nogil:
    return leans_on_faint_columns(&c.problem, &c.best)


cdef bint doubts_runs(Search* c) noexcept nogil:
    """Whether much of y is unpredicted where x could fit it, as many scattered entries leave it.

    Or whether EP crept to its end, as it does where a run has grown false edges.
    """
    if c.problem.rows >= c.problem.d.N or c.best.evidence == -INFINITY:
        return False
    return c.records[c.winner].n_steps > SLOW or (
        not c.best.is_coherent and c.best.unexplained > MUCH * c.problem.d.M / c.problem.rows)


cdef bint is_dense(const Search* c) noexcept nogil:
    return c.best.sparsity < c.problem.draws * (
        3 * TIE + SPARSE * c.problem.rows * c.problem.d.width + FLATTERY * c.best.is_coherent)


cdef bint has_rival(Search* c) noexcept nogil:
    """Whether either of the two largest entries has a close column in another place."""
    cdef int[2] largest = [0, 0]
    cdef double[2] sizes = [-1, -1]
    cdef double size
    cdef int j
    for j in range(c.problem.d.N):
        size = power_at(&c.problem, c.best.mean, j)
        if size > sizes[0]:
            largest[1], sizes[1], largest[0], sizes[0] = largest[0], sizes[0], j, size
        elif size > sizes[1]:
            largest[1], sizes[1] = j, size
    closest(&c.survey.closeness, c.problem.d, 2, largest, sizes)
    return max(sizes[0], sizes[1]) > CLOSE


cdef bint may_be_dense(Search* c) noexcept nogil:
    return loses_to_least_squares(c) or found_no_sparsity(c)


cdef bint is_in_doubt(Search* c) noexcept nogil:
    """Whether to sample. One answer holds for all the starts that stand together in the policy."""
    if c.asked != c.current - 1:
        c.is_in_doubt = doubts_ep(c)
    c.asked = c.current
    return c.is_in_doubt and not is_repeat(c)


cdef bint has_many_effects(Search* c) noexcept nogil:
    """Whether EP circled, and a background has won where the chain from x = 0 gave up."""
    cdef const Trial* trial
    cdef bint has_circled = False
    cdef int i
    for i in range(c.n_records):
        trial = &c.trials[c.records[i].trial]
        if trial.inference.state == &c.parts.sampler and trial.variant == EMPTY:
            return False
        has_circled |= c.records[i].evidence == -INFINITY
    return has_circled and strcmp(c.best.model, "dense") == 0 and is_in_doubt(c)


cdef bint doubts_ep(Search* c) noexcept nogil:
    """Whether the fit lost to least squares, found no sparsity, or could lie in other columns.

    Gaussian sites stand in for another likelihood only near the fit that they were made for, so
    they serve to move its effects, and no more.
    """
    cdef const Problem* problem = &c.problem
    cdef const Estimate* best = &c.best
    if best.likelihood != GAUSSIAN:
        return best.is_coherent and (best.evidence == -INFINITY or has_rival(c)
                                     or best.likelihood == ROBUST and best.n_effects == 0)
    if c.current < c.first_other and not best.is_coherent and leaves_outliers(c):
        return False  # until the robust fit has had its turn
    if problem.rows >= 2 and (best.evidence == -INFINITY or best.n_effects >= 0
                              or loses_to_least_squares(c) or best.is_coherent and has_rival(c)):
        return True
    return (found_no_sparsity(c) or best.is_coherent and problem.rows - best.free < FEW
            ) and not looks_random(c)


cdef bint found_no_sparsity(Search* c) noexcept nogil:
    """Where Phi is well conditioned and far from square, EP is as good for a dense x as any."""
    cdef double ratio = c.problem.rows / c.problem.d.N
    return is_dense(c) and (c.best.is_coherent or 0.5 < ratio < 1.5)


cdef bint is_dense_but_random(Search* c) noexcept nogil:
    """There the background alone is a cheap test of whether to sample."""
    return (c.best.likelihood == GAUSSIAN and found_no_sparsity(c) and looks_random(c)
            and not is_repeat(c))


cdef bint needs_guide(Search* c) noexcept nogil:
    """Whether EP has just circled, or x may cancel: that takes coherent columns and enough rows."""
    cdef const Record* last = &c.records[c.n_records - 1]
    c.is_guided = (c.best.is_coherent and (c.current < c.first_other or leaves_outliers(c))
                   and (last.evidence == -INFINITY or 2 * c.problem.rows > c.problem.d.N))
    return c.is_guided


cdef bint has_guide(Search* c) noexcept nogil:
    return c.is_guided


cdef bint cancels(Search* c) noexcept nogil:
    return c.is_guided and is_background_large(c)


cdef bint hides_in_background(Search* c) noexcept nogil:
    """Effects that cancel only pay together, so EP finds them where a chain does not."""
    return is_in_doubt(c) and is_background_large(c)


cdef bint is_background_large(Search* c) noexcept nogil:
    """Whether entries of its variance would give far more than y, unless they cancel."""
    cdef double total = 0
    cdef int j
    for j in range(c.problem.d.N):
        total += power(size_at(&c.problem, j))
    return c.parts.background.v * total > 10 * c.problem.d.M


cdef bint may_be_smooth(Search* c) noexcept nogil:
    """Whether the best fit follows its neighbours, or y shows a trend in an x that is dense."""
    return c.problem.d.N > 2 * WINDOWS and (is_smooth(&c.problem, &c.best)
                                            or is_dense(c) and has_trend(&c.problem))


cdef bint leaves_outliers(Search* c) noexcept nogil:
    """Probing gives all rows one cavity variance, which a coherent operator's do not have."""
    cdef const Problem* problem = &c.problem
    return (problem.likelihood == GAUSSIAN_OR_ROBUST and not (problem.Phi and c.best.is_coherent)
            and has_heavy_tails(errors_of(problem, &c.best), problem.work))


cdef bint writes_off_much(Search* c) noexcept nogil:
    cdef Py_ssize_t width = c.problem.d.width, n = <Py_ssize_t> c.problem.d.M * c.problem.T, i
    cdef double total = 0
    for i in range(n * width):
        total += c.best.p_outlier[i // width] * power(c.best.error[i])
    return total > MUCH * n


cdef bint is_smooth(const Problem* problem, const Estimate* best) noexcept nogil:
    cdef Py_ssize_t N = problem.d.N, width = problem.d.width, j, t, at
    cdef double steps = 0, total = 0, nonzeros = 0
    for j in range(1, N):
        nonzeros += best.p_nonzero[j]
        for t in range(problem.T):
            for at in range((j + t * N) * width, (j + t * N + 1) * width):
                total += power(best.mean[at] / size_at(problem, j))
                steps += power(best.mean[at] / size_at(problem, j)
                               - best.mean[at - width] / size_at(problem, j - 1))
    return nonzeros > 0.7 * N and steps < total


cdef bint has_trend(const Problem* problem) noexcept nogil:
    """Whether a few long windows' means hold much of Phi^H y. Cost: one product for each signal.

    For a white x, the share below is chi-squared with WINDOWS degrees. For a constant x and a
    random Phi it is M N / (M + N).
    """
    cdef const Dictionary* d = problem.d
    cdef Py_ssize_t n = <Py_ssize_t> d.M * d.width, j, k, t
    cdef double windows = 0, total = 0
    cdef zdouble window, along = 0
    for t in range(problem.T):
        for k in range(WINDOWS):
            window = 0
            for j in range(k * d.N // WINDOWS, (k + 1) * d.N // WINDOWS):
                multiply(d, column_of(d, j), 1, problem.y + t * n, <double*> &along)
                window += along * size_at(problem, j)
                total += power(along * size_at(problem, j))
            windows += power(window)
    return WINDOWS * windows > total * (2 * WINDOWS + 0.25 * d.M * d.N / (d.M + d.N))
