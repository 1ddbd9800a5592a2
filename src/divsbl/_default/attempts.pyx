"""Expectation propagation with one prior, likelihood and start, as a way of inference."""

from libc.math cimport fabs

from divsbl._default.ep cimport allocate_ep, start_ep, step_ep, warm_ep
from divsbl._default.inference cimport TIE, size_at
from divsbl._kernels.arena cimport Arena
from divsbl._kernels.scalars cimport power
from divsbl._kernels.status cimport CONVERGED, OK, Status

cdef double FIRST_NOISE = 0.05  # as a share of y's power
cdef double MUCH = 0.15         # of y's power, left unpredicted


cdef Inference attempt_inference(Attempt* state) noexcept nogil:
    return Inference(state, is_due, allocate, start, step, report)


cdef bint leaves_much(const Problem* problem, const Estimate* best) noexcept nogil:
    """Whether much of y is unpredicted where x could fit it, as many scattered entries leave it."""
    return (problem.rows < problem.d.N and not best.is_coherent
            and best.unexplained > MUCH * problem.d.M / problem.rows)


cdef bint leaves_outliers(const Problem* problem, const Estimate* best) noexcept nogil:
    """Probing gives all rows one cavity variance, which a coherent operator's do not have."""
    return best.has_outliers and not (problem.Phi and best.is_coherent)


cdef bint writes_off_much(const Problem* _problem, const Estimate* best) noexcept nogil:
    return best.outlier_power > MUCH


cdef bint is_due(void* state, const Problem* problem, const Estimate* best) noexcept nogil:
    cdef const Attempt* self = <Attempt*> state
    if self.guide:
        return self.guide.v > 0 and self.guide.evidence > best.evidence - 2 * TIE
    return self.sign == NULL or self.sign(problem, best)


cdef void allocate(void* state, const Problem* problem, Arena* arena) noexcept nogil:
    cdef Attempt* self = <Attempt*> state
    if self.ep.length == 0:
        allocate_ep(self.ep, problem, self.route, arena)
    self.likelihood.allocate(self.likelihood.state, problem, &self.ep.linear, arena)
    self.prior.allocate(self.prior.state, problem, arena)


cdef Status start(void* state, const Problem* problem, const Estimate* best) noexcept nogil:
    """Without a guide, the sites share the power of y in proportion to their sizes."""
    cdef Attempt* self = <Attempt*> state
    cdef double total = 0, v, noise = FIRST_NOISE
    cdef Status status
    cdef int j
    for j in range(problem.d.N):
        total += power(size_at(problem, j))
    v = problem.d.M / total
    if self.guide:
        v, noise = self.guide.v, self.guide.noise
    elif problem.spare > 0:
        noise = min(noise, max(10 * problem.least_misfit / problem.spare, 1e-4))
    start_ep(self.ep, problem, self.prior, self.likelihood, v, noise, self.out)
    self.rival = best
    if best or self.earlier == NULL:
        return OK
    status = warm_ep(self.ep, self.earlier)
    if self.ep.is_warm and self.growth:
        self.prior.load(self.prior.state, self.earlier.r, self.earlier.learned, self.growth)
    return status


cdef Status step(void* state) noexcept nogil:
    """Give up once tau has stopped falling, if ten more iterations like the last would leave
    the rival far ahead.
    """
    cdef Attempt* self = <Attempt*> state
    cdef Status status = step_ep(self.ep)
    cdef double hope = self.ep.evidence + 10 * fabs(self.ep.evidence - self.last_evidence)
    if status == OK and self.ep.linear.ran_away:
        return start(state, self.ep.problem, self.rival)
    self.last_evidence = self.ep.evidence
    if (status == OK and self.rival and self.ep.n_iter > 3 and self.ep.pace.fall > 0.7
            and hope < self.rival.evidence - 10 * TIE):
        return CONVERGED
    return status


cdef void report(void* _state, Estimate* _out) noexcept nogil:
    """Each iteration has already kept itself there, if it was the best so far."""
