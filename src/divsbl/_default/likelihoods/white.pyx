"""White Gaussian noise, of a stated or a learned variance."""

from libc.math cimport fabs

from divsbl._default.inference cimport Estimate, hold_out, student_widening
from divsbl._default.likelihoods.likelihood cimport Pace
from divsbl._default.linear.step cimport Linear
from divsbl._kernels.arena cimport Arena
from divsbl._kernels.scalars cimport clip


cdef Likelihood white_likelihood(White* state) noexcept nogil:
    return Likelihood(state, 1, allocate, start, observe, next_noise, update, report)


cdef void allocate(void* _state, const Problem* _problem, Linear* _linear,
                   Arena* _arena) noexcept nogil:
    """One variance needs no memory."""


cdef void start(void* state, const Problem* problem, Linear* linear, double noise) noexcept nogil:
    (<White*> state).problem = problem
    linear.y, linear.noise = problem.y, max(noise, problem.noise)


cdef double observe(void* _state, Linear* _linear) noexcept nogil:
    """The linear step's model of the noise is already the true one."""
    return 0


cdef double next_noise(const void* state, const Linear* linear, const Pace* pace) noexcept nogil:
    cdef const Problem* problem = (<const White*> state).problem
    cdef double noise = problem.noise, unfitted = linear.misfit / problem.rows
    if noise < 0:
        noise = learned_noise(problem, linear, pace)
    elif unfitted > 4 * noise:  # no x fits y that well, and trying to would ruin it
        noise = unfitted
    if linear.probing:  # conjugate gradients must find what cannot be fitted before it swamps them
        noise = max(noise, 0.01 * linear.noise, 1e-6 * min(pace.typical, 1))
    return max(noise, problem.least_noise)


cdef double learned_noise(const Problem* problem, const Linear* linear,
                          const Pace* pace) noexcept nogil:
    """misfit / free, with a prior that keeps it from collapsing.

    With M < N the likelihood is often nearly flat down to zero noise, so its peak is too low. The
    prior adds up to four measurements that agree with the present noise, and fewer where they
    would outvote the data of a small or nearly square problem. It waits until the iteration
    settles, since noise that is too high early on hides signal for good. The noise is at most y's
    power, which an unfinished solve by products can leave the misfit far above.
    """
    cdef double M = problem.rows, N = linear.d.N, free = linear.free - (linear.d.M - M)
    cdef double weight = clip(min((M - 4) / 5, 0.3 * fabs(M - N)), 0, 4)
    weight /= 20 if pace.fall < 0.5 else min(1 + 100 * pace.change, 20)
    return min((linear.misfit + weight * linear.noise) / max(free, 1e-9), 1)


cdef void update(void* state, Linear* linear, const Pace* pace) noexcept nogil:
    linear.noise = next_noise(state, linear, pace)


cdef void report(const void* state, const Linear* linear, Estimate* out) noexcept nogil:
    cdef const Problem* problem = (<const White*> state).problem
    cdef double widening = student_widening(problem, out.free)
    cdef int j
    out.noise = linear.noise
    hold_out(problem, linear.residual, out)
    for j in range(linear.d.N):
        out.variance[j] *= widening
