"""Expectation propagation with one prior, likelihood and start, as a way of inference."""

from libc.math cimport INFINITY, fabs

from divsbl._default.ep.loop cimport allocate_ep, anchor_ep, start_ep, step_ep, warm_ep
from divsbl._default.ep.sites cimport PATIENCE, may_pool
from divsbl._default.inference cimport TIE, Problem, size_at
from divsbl._default.linear.step cimport PROBED
from divsbl._kernels.arena cimport Arena
from divsbl._kernels.design cimport Dictionary
from divsbl._kernels.scalars cimport power
from divsbl._kernels.status cimport BREAKDOWN, CONVERGED, OK, Status

cdef double FIRST_NOISE = 0.05  # as a share of y's power
cdef double POOLED_NOISE = 0.01
cdef double RESOLVED = 1e-7     # a tau under which EP has found x, and is only gaining digits
cdef int RUN = 256              # columns, over which the chance in their norms averages out


cdef Inference attempt_inference(Attempt* state) noexcept nogil:
    return Inference(state, allocate, start, step, report)


cdef void allocate(void* state, const Problem* problem, Arena* arena) noexcept nogil:
    cdef Attempt* self = <Attempt*> state
    if self.ep.length == 0:
        allocate_ep(self.ep, problem, self.route, arena)
    self.likelihood.allocate(self.likelihood.state, problem, &self.ep.linear, arena)
    self.prior.allocate(self.prior.state, problem, arena)


cdef Status start(void* state, const Problem* problem, int beginning,
                  const Estimate* best) noexcept nogil:
    """Without a guide, the sites share the power of y in proportion to their sizes."""
    cdef Attempt* self = <Attempt*> state
    cdef double total = 0, v, noise = FIRST_NOISE
    cdef Status status
    cdef int j
    for j in range(problem.d.N):
        total += power(size_at(problem, j))
    v = problem.d.M / total
    if beginning == GUIDED:
        v, noise = self.guide.v, self.guide.noise
    start_ep(self.ep, problem, self.prior, self.likelihood, v, noise, self.out)
    self.rival, self.beginning = best, <Beginning> beginning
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
        return start(state, self.ep.problem, self.beginning, self.rival)
    if status == BREAKDOWN and not self.ep.variational.n_steps or (
            status in (OK, CONVERGED) and not self.out.is_final
            and (has_run_away(self.ep) or defeats_probes(self.ep))):
        if self.ep.linear.route == PROBED:
            return BREAKDOWN if self.rival else start_pooled(self)
        return status if self.ep.n_iter == 1 else give_up(self)
    if status == OK and self.ep.failures >= PATIENCE and not may_pool(self.ep):
        return give_up(self)
    self.last_evidence = self.ep.evidence
    if (status == OK and self.rival and self.ep.pace.fall > 0.7
            and hope < self.rival.evidence - 10 * TIE):
        return give_up(self)
    return status


cdef Status give_up(Attempt* self) noexcept nogil:
    """End a run that has reached no fixed point.

    Among coherent columns, several may each have claimed the same part of y, and its evidence means
    nothing. It is then only a start for the sampler.
    """
    self.out.sparsity = 0
    if not self.ep.is_trusted:
        self.out.evidence, self.out.is_coherent = -INFINITY, True
    return CONVERGED


cdef bint has_run_away(const Ep* ep) noexcept nogil:
    """Whether an iteration that began well now predicts y far worse than x = 0 does."""
    return ep.is_trusted and not ep.variational.n_steps and ep.pace.typical > 10 * max(
        ep.kept.unexplained, ep.linear.d.M / ep.problem.rows)


cdef bint defeats_probes(const Ep* ep) noexcept nogil:
    """Whether an operator is one on which EP would take thousands of products, and overfit.

    That is one that is almost blind to some stretch of x, as a blur is to fine detail; or a
    coherent one that sees some stretches less than others, or on which EP has begun to circle.
    """
    cdef bint is_coherent = ep.mean_field < 0
    return ep.linear.route == PROBED and ep.pace.typical > RESOLVED and (
        ep.variational.n_steps or is_coherent and ep.failures > 2
        or unevenness(ep.linear.d) > (1.1 if is_coherent else 10))


cdef double unevenness(const Dictionary* d) noexcept nogil:
    """The largest mean norm of a run of columns, over the least."""
    cdef double least = INFINITY, most = 0, mean
    cdef Py_ssize_t runs = max(d.N // RUN, 1), i, j
    for i in range(runs):
        mean = 0
        for j in range(i * d.N // runs, (i + 1) * d.N // runs):
            mean += d.norm[j]
        least, most = min(least, mean), max(most, mean)
    return most / least


cdef Status start_pooled(Attempt* self) noexcept nogil:
    """Start again with variational steps.

    From products they give no evidence by which to choose, so the result is then final. It is
    in the caller's units, since what such an operator hardly sees is mostly fine detail.
    """
    start_ep(self.ep, self.ep.problem, self.prior, self.likelihood, 1, POOLED_NOISE, self.out)
    anchor_ep(self.ep, self.ep.problem.plain_size)
    self.out.is_final = self.ep.linear.probing
    return OK


cdef void report(void* _state, Estimate* _out) noexcept nogil:
    """Each iteration has already kept itself there, if it was the best so far."""
