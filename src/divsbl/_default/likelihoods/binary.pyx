"""Signs: y = sign(Phi x + Gaussian noise), which is one-bit sensing and probit regression.

The real and imaginary parts of a complex y are signs of their own. Signs say nothing of scale, so
x and the noise are rescaled together until Phi x + noise has unit power.
"""

from libc.math cimport M_PI, M_SQRT1_2, erfc, exp, log, pow, sqrt

from divsbl._default.inference cimport BINARY, Estimate
from divsbl._default.likelihoods.likelihood cimport Pace
from divsbl._default.likelihoods.rows cimport (
    allocate_rows, move_sites, propose_site, site_log_z, start_rows
)
from divsbl._default.linear.step cimport Linear
from divsbl._kernels.arena cimport Arena
from divsbl._kernels.scalars cimport clip

cdef double FIRST_NOISE = 0.1
# Separable signs favour no noise at all. The prior counts as this many wrong predictions.
cdef double STRENGTH = 0.5


cdef Likelihood binary_likelihood(Binary* state) noexcept nogil:
    return Likelihood(state, 1, allocate, start, observe, next_noise, update, report)


cdef void allocate(void* state, const Problem* _problem, Linear* linear,
                   Arena* arena) noexcept nogil:
    if (<Binary*> state).rows.y == NULL:
        allocate_rows(&(<Binary*> state).rows, linear, arena)


cdef void start(void* state, const Problem* problem, Linear* linear, double _noise) noexcept nogil:
    cdef Binary* self = <Binary*> state
    self.problem, linear.noise = problem, FIRST_NOISE
    start_rows(&self.rows, linear)
    match_probit(self, linear)
    move_sites(&self.rows, linear, 1)


cdef double observe(void* state, Linear* linear) noexcept nogil:
    return match_probit(<Binary*> state, linear)


cdef double next_noise(const void* state, const Linear* linear, const Pace* pace) noexcept nogil:
    """A step toward the noise under which the cavities predict the signs best."""
    cdef const Binary* self = <const Binary*> state
    cdef double ratio = (self.wrong + STRENGTH) / (self.right + STRENGTH * linear.noise)
    return linear.noise * pow(clip(ratio, 0.25, 4), pace.step)


cdef void update(void* state, Linear* linear, const Pace* pace) noexcept nogil:
    cdef Binary* self = <Binary*> state
    cdef Py_ssize_t length = linear.T * linear.d.width
    cdef double noise = next_noise(state, linear, pace), growth = 1 / (self.power + noise)
    move_sites(&self.rows, linear, pace.step)
    linear.noise = growth * noise
    rescale(linear.d.M * length, self.rows.y, sqrt(growth))
    rescale(linear.d.M, self.rows.noise, growth)
    rescale(linear.d.N * length, linear.m, sqrt(growth))
    rescale(linear.d.N, linear.v, growth)


cdef void report(const void* _state, const Linear* linear, Estimate* out) noexcept nogil:
    out.likelihood, out.noise, out.row_reach = BINARY, linear.noise, linear.noise


cdef void rescale(Py_ssize_t n, double* a, double factor) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        a[i] *= factor


cdef double match_probit(Binary* self, Linear* linear) noexcept nogil:
    """Propose each row's site, and return the sum of log Z, less that of the present sites.

    With u = sign z / sqrt(tau + noise), Z is the normal distribution function of u. A row that
    counts w times holds w copies of one site, and its cavity leaves only one of them out.
    """
    cdef Py_ssize_t M = linear.d.M, width = linear.d.width, n = linear.T * width, i, t, at
    cdef double log_z = 0, rows = 0, count, back, tau, spread, unit, bend
    cdef double sign, u, tail, hazard, mean
    self.wrong = self.right = self.power = 0
    for i in range(M):
        count = self.weights[i] if self.weights else 1
        back = max(1 - 1 / count, 0) * linear.row_tau[i]
        back /= back + linear.row_noise[i]
        tau, bend = linear.row_tau[i] * (1 - back), 0
        spread = tau + linear.noise
        unit = sqrt(width / spread)
        for t in range(linear.T):
            for at in range((i + t * M) * width, (i + t * M + 1) * width):
                linear.row_z[at] += back * (linear.y[at] - linear.row_z[at])
                sign = 1 if self.problem.y[at] > 0 else -1
                u = sign * unit * linear.row_z[at]
                if u > 0:
                    tail = 1 - 0.5 * erfc(M_SQRT1_2 * u)
                    hazard = exp(-0.5 * u * u) / (sqrt(2 * M_PI) * tail)
                    log_z += count * log(tail)
                    self.right += count * u * hazard * linear.noise / spread
                else:
                    tail = 0.5 * scaled_erfc(-M_SQRT1_2 * u)
                    hazard = 1 / (sqrt(2 * M_PI) * tail)
                    log_z += count * (log(tail) - 0.5 * u * u)
                    self.wrong -= count * u * hazard * linear.noise / spread
                bend += clip(hazard * (hazard + u), 0, 1) / n
                self.rows.next_y[at] = sign * hazard * unit / width
                mean = linear.row_z[at] + tau * self.rows.next_y[at]
                self.power += count * mean * mean / linear.T
        self.power += count * tau * (1 - bend * tau / spread)
        rows += count
        propose_site(&self.rows, linear, i, bend / spread, 1 - bend * tau / spread, tau)
        self.rows.next_noise[i] /= count
        tau, linear.row_tau[i] = linear.row_tau[i], tau
        log_z -= count * site_log_z(linear, i, count * linear.row_noise[i]) + 0.5 * n * (
            count * log(count * linear.row_noise[i]) - log(linear.row_noise[i]))
        linear.row_tau[i] = tau
    self.power /= rows
    return log_z


cdef inline double scaled_erfc(double x) noexcept nogil:
    """exp(x^2) erfc(x), for x >= 0. SciPy's erfcx would cost every first solve a 30 ms import."""
    if x < 25:
        return exp(x * x) * erfc(x)
    return (1 - (0.5 - 0.75 / (x * x)) / (x * x)) / (sqrt(M_PI) * x)  # erfc would underflow
