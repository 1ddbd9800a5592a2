"""Which of two fits wins, and how much of the other it covers."""

from libc.math cimport INFINITY, exp

from divsbl._default.inference cimport (
    GAUSSIAN, ROBUST, Estimate, Problem, errors_of, is_underfit, power_at
)
from divsbl._default.outliers cimport predicts_worse
from divsbl._default.search cimport Record

cdef double NEAR = 7.5     # nats within which the loser has a say
cdef double EXACT = 1e-12  # a share of x's power that no measurement resolves


cdef double handicap(const Search* c) noexcept nogil:
    """The nats by which the evidence of the current trial must win."""
    return c.trials[c.current].handicap + c.scale.handicap * c.problem.draws


cdef void compare(Search* c) noexcept nogil:
    """Make the finished `trial` the best, if it is. Either way, cover the other if it is close."""
    cdef double score = c.trial.evidence - handicap(c)
    cdef const Record* best = &c.records[max(c.winner, 0)]
    c.records[c.n_records] = Record(c.current, c.n_steps, c.trial.model, c.trial.likelihood,
                                    c.scale, c.trial.evidence, score)
    c.n_records += 1
    cdef double lead = score - best.score if c.winner >= 0 else INFINITY
    cdef double gap, share
    cdef bint is_safe
    if abs(lead) < INFINITY:
        lead = overrule(&c.problem, &c.trial, &c.best, lead)
    c.trial.is_coherent = c.best.is_coherent = c.trial.is_coherent or (
        c.winner >= 0 and c.best.is_coherent)
    # A scale that trusts fainter columns than the winner's could spoil x with the least share.
    is_safe = (c.scale.handicap - best.scale.handicap) * lead >= 0
    if lead > 0:
        c.best, c.trial = c.trial, c.best
        c.winner = c.n_records - 1
    if abs(lead) < NEAR:
        c.best.sparsity = min(c.best.sparsity, c.trial.sparsity)
        gap = c.best.evidence - c.trial.evidence
        share = 1 / (1 + exp(max(abs(lead), gap) / 2))  # halved, since evidences are rough
        cover(&c.problem, &c.best, &c.trial, 1 / (1 + exp(gap)),
              share if is_safe and c.best.noise > c.problem.least_noise else 0)


cdef double overrule(const Problem* problem, const Estimate* trial, const Estimate* best,
                     double lead) noexcept nogil:
    """The trial's lead, where the evidence is not to be believed.

    A robust fit loses if it writes off signal. A fit that predicts clearly worse than least squares
    loses to a Gaussian one that does not, and has no say beside any other. Of two that are exact,
    the evidence says only which went further into rounding.
    """
    cdef int faults = (is_underfit(problem, best.misfit, best.free)
                       - is_underfit(problem, trial.misfit, trial.free))
    if writes_off_signal(problem, trial, best):
        return -INFINITY
    if writes_off_signal(problem, best, trial):
        return INFINITY
    if faults and (faults * lead > 0 or (trial if faults > 0 else best).likelihood == GAUSSIAN):
        return faults * INFINITY
    if is_exact(problem, best) and is_exact(problem, trial):
        return lead - (trial.evidence - best.evidence)
    return lead


cdef bint is_exact(const Problem* problem, const Estimate* e) noexcept nogil:
    cdef double balance = 0
    cdef int j
    for j in range(problem.d.N):
        balance += EXACT * power_at(problem, e.mean, j) - e.variance[j]
    return balance > 0 and e.unexplained < EXACT


cdef bint writes_off_signal(const Problem* problem, const Estimate* robust,
                            const Estimate* white) noexcept nogil:
    return robust.likelihood == ROBUST and white.likelihood == GAUSSIAN and (
        robust.free < 1 or predicts_worse(errors_of(problem, robust), errors_of(problem, white),
                                          problem.likelihood != ROBUST, problem.work))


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
        best.p_nonzero[j] += min(chance, 0.5) * (other.p_nonzero[j] - best.p_nonzero[j])
