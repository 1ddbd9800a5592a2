"""The background alone: x ~ N(0, v I). Its sites are exact, so it cannot circle on any Phi."""

from libc.math cimport exp, log
from libc.string cimport memset

from divsbl._default.inference cimport power_at
from divsbl._default.priors.prior cimport Cavity, Moments
from divsbl._kernels.arena cimport Arena


cdef Prior dense_prior(Dense* state) noexcept nogil:
    return Prior("dense", state, &state.v, allocate, start, observe, learn, save, load)


cdef void allocate(void* _state, const Problem* _problem, Arena* _arena) noexcept nogil:
    """One variance needs no memory."""


cdef void start(void* state, const Problem* problem) noexcept nogil:
    (<Dense*> state).problem = problem


cdef void observe(void* state, const Cavity* cavity, Moments* out) noexcept nogil:
    """`p_nonzero` gives each entry even odds of being zero, and weighs them by its cavity."""
    cdef Dense* self = <Dense*> state
    cdef const Problem* problem = self.problem
    cdef Py_ssize_t N = problem.d.N, width = problem.d.width, j, t, at
    cdef double half = 0.5 * width * problem.T * cavity.weight, fitted = 0, dof = 1e-300
    cdef double gain, kept, size
    out.log_z = 0
    for j in range(N):
        gain, kept = self.v / (self.v + cavity.tau[j]), cavity.tau[j] / (self.v + cavity.tau[j])
        size = power_at(problem, cavity.z, j) / cavity.tau[j]
        for t in range(problem.T):
            for at in range((j + t * N) * width, (j + t * N + 1) * width):
                out.mean[at] = gain * cavity.z[at]
        out.variance[j], out.gamma[j] = gain * cavity.tau[j], self.v
        out.p_nonzero[j] = 1 / (1 + exp(-half * (log(kept) + gain * size)))
        out.log_z += half * (log(kept) - kept * size)
        fitted, dof = fitted + power_at(problem, out.mean, j), dof + gain
    self.next = max(fitted / dof, 1e-30)


cdef void learn(void* state, double _step) noexcept nogil:
    """MacKay's rule: the power of the mean, over its degrees of freedom."""
    (<Dense*> state).v = (<Dense*> state).next


cdef void save(const void* state, double* r, double* _learned) noexcept nogil:
    memset(r, 0, sizeof(double) * (<const Dense*> state).problem.d.n_blocks)


cdef void load(void* _state, const double* _r, const double* _learned,
               double _growth) noexcept nogil:
    """It never starts warm."""
