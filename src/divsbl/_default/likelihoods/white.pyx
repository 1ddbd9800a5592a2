"""White Gaussian noise, of a stated or a learned variance."""

from libc.math cimport INFINITY, M_PI, fabs, sqrt

from divsbl._default.inference cimport Estimate
from divsbl._default.likelihoods.likelihood cimport Pace
from divsbl._default.linear.step cimport Linear
from divsbl._kernels.arena cimport Arena
from divsbl._kernels.scalars cimport clip, power

cdef double WRECKED = 0.15  # of y's power


cdef Likelihood white_likelihood(White* state) noexcept nogil:
    return Likelihood(state, allocate, start, observe, next_noise, update, report)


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


cdef bint has_outliers(const Linear* linear, double held_out) noexcept nogil:
    """Whether the residual has heavier tails than chance gives, but once in 200 problems.

    Gross errors that wreck the fit are smeared over its residual, and show better in y itself. A
    miss costs most there, so a fit that takes much of y for noise is allowed less chance.
    """
    if held_out > WRECKED and tail_score(linear, linear.y) > 2.6:
        return True
    if linear.free < 1 or linear.misfit < 1e-20 * linear.d.M:  # the residual is only rounding
        return False
    return tail_score(linear, linear.residual) > (2 if linear.noise > WRECKED else 2.6)


cdef bint is_discrete(const Linear* linear) noexcept nogil:
    """Whether two entries of y are equal over one time in ten, as counts, labels and zeros are.

    A robust fit could pass through the commonest value, for an evidence without bound.
    """
    cdef Py_ssize_t width = linear.d.width, n = linear.d.M * linear.T, ties = 0, i, j
    for i in range(n):
        j = (i * 2654435761LL + 1) % n  # scattered, since y may be sorted
        ties += j != i and (fabs(linear.y[i * width] - linear.y[j * width])
                            <= 1e-12 * fabs(linear.y[i * width]))
    return 10 * ties > n


cdef double tail_score(const Linear* linear, const double* r) noexcept nogil:
    """By how many deviations Geary's ratio, mean |r| over RMS r, is under a Gaussian r's.

    It falls for one gross error or for many, where the kurtosis misses the many.
    """
    cdef Py_ssize_t width = linear.d.width, n = linear.d.M * linear.T, i
    cdef double first = 0, second = 0, size, variance
    cdef double expected = sqrt(2 / M_PI if width == 1 else M_PI / 4)
    for i in range(n):
        size = power(r[i * width]) + (power(r[2 * i + 1]) if width == 2 else 0)
        first, second = first + sqrt(size), second + size
    variance = (1 - (1 + 0.5 / width) * expected * expected) / n
    return (expected - first / sqrt(n * second)) / sqrt(variance)


cdef void report(const void* state, const Linear* linear, Estimate* out) noexcept nogil:
    """A noise that was learned from n degrees of freedom is itself uncertain. That makes the
    posterior Student's t, whose variance is about 1 + 2 / n times as large.
    """
    cdef const Problem* problem = (<const White*> state).problem
    cdef double widening = 1 + 2 / max(out.free * problem.draws * linear.d.width, 10)
    # The error in predicting a held-out row, as the model expects it or as cross-validation finds.
    cdef double held_out = max(out.unexplained,
                               linear.misfit * linear.d.M / power(max(linear.free, 0.01)))
    cdef int j
    out.noise = linear.noise
    out.has_outliers = has_outliers(linear, held_out) and not is_discrete(linear)
    # No held-out outlier can be predicted, and a learned noise takes in about all of their power.
    out.outlier_power = min(2 * held_out, 10 * linear.noise if problem.noise < 0 else INFINITY)
    for j in range(linear.d.N if problem.noise < 0 else 0):
        out.variance[j] *= widening
