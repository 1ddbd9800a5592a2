"""Noise with heavy tails or gross errors: a mixture of Gaussians, whose shares are learned.

The scales rise from the noise of the best measurements to the largest error in sight. One with
three times the first's deviation, or more, is an outlier's. Each entry of y has its own scale.
"""

from libc.math cimport INFINITY, M_LN2, exp, log, pow, sqrt
from libc.string cimport memcpy

from divsbl._default.inference cimport ROBUST, Estimate
from divsbl._default.likelihoods.likelihood cimport Pace
from divsbl._default.likelihoods.rows cimport (
    allocate_rows, move_sites, propose_site, site_log_z, start_rows
)
from divsbl._default.likelihoods.white cimport white_likelihood
from divsbl._default.linear.step cimport Linear
from divsbl._kernels.arena cimport Arena, take_doubles
from divsbl._kernels.scalars cimport median, power

cdef enum:
    GOOD = 2  # scales that are not outliers
    NEAR = 4  # scales that lie a fixed RATIO apart

cdef double RATIO = 3
cdef double RIGOUR = 0.1       # small steps add up as the tails fill
cdef double STRENGTH = 5       # good measurements that the prior on the shares is worth,
cdef double RARE = 0.07        # and measurements at each other scale
# The data tell neighbouring scales apart so poorly that EM would take a hundred iterations to fill
# them. So the second scale gets this share of the first's count in advance, and each later one a
# third of that. Student's t noise then costs about a tenth more error than if it were known.
cdef double ADVANCE = 0.04
cdef double MOST_SHARE = 0.5   # past this, the outliers would be the noise
# A median error this many times too large means that x is wrong, and not most of y. Were those
# rows written off, x could not recover.
cdef double LAGGING = 4
# Between two scales log Z curves upward, which no site can. It keeps this much of EM's curvature.
cdef double LEAST_CURVATURE = 0.3


cdef Likelihood robust_likelihood(Robust* state) noexcept nogil:
    state.inliers = white_likelihood(&state.white)
    return Likelihood(state, RIGOUR, allocate, start, observe, next_noise, update, report)


cdef void allocate(void* state, const Problem* problem, Linear* linear,
                   Arena* arena) noexcept nogil:
    cdef Robust* self = <Robust*> state
    if self.p_outlier == NULL:
        allocate_rows(&self.rows, linear, arena)
        self.doubt = take_doubles(arena, problem.T)
        self.p_outlier = take_doubles(arena, <double> problem.d.M * problem.T)


cdef void start(void* state, const Problem* problem, Linear* linear, double noise) noexcept nogil:
    """Shrink the first variances to the size of the median error, which outliers cannot inflate."""
    cdef Robust* self = <Robust*> state
    cdef Py_ssize_t M = problem.d.M, i
    cdef double shrink
    self.problem = problem
    self.inliers.start(&self.white, problem, linear, noise)
    start_rows(&self.rows, linear)
    shrink = median_error(self, linear, 0, M * problem.T, 0)
    shrink = min(shrink, 1) if shrink > 1e-20 else 1
    for i in range(problem.d.N):
        linear.v[i] *= shrink
    for i in range(M):
        linear.row_tau[i] *= shrink
    linear.noise = max(shrink * noise, problem.noise)
    for i in range(SCALES):  # heavy tails, which EM thins sooner than it would fill them
        self.count[i] = M * problem.T * pow(0.5, i + 1)
    learn_and_move(self, linear, 1)


cdef double observe(void* state, Linear* linear) noexcept nogil:
    cdef Robust* self = <Robust*> state
    cdef double log_z = match_mixture(self, linear)
    cdef Py_ssize_t i
    for i in range(linear.d.M):
        log_z -= site_log_z(linear, i, linear.row_noise[i]) * self.problem.draws / linear.T
    return log_z


cdef double next_noise(const void* state, const Linear* linear, const Pace* pace) noexcept nogil:
    cdef const Robust* self = <const Robust*> state
    return self.inliers.next_noise(&self.white, linear, pace)


cdef void update(void* state, Linear* linear, const Pace* pace) noexcept nogil:
    linear.noise = next_noise(state, linear, pace)
    learn_and_move(<Robust*> state, linear, pace.step)


cdef void report(const void* state, const Linear* linear, Estimate* out) noexcept nogil:
    cdef const Robust* self = <const Robust*> state
    cdef Py_ssize_t n = linear.d.M * linear.T, k
    self.inliers.report(&self.white, linear, out)
    out.noise = ((self.share[0] * self.variance[0] + self.share[1] * self.variance[1])
                 / (self.share[0] + self.share[1]))
    out.likelihood, out.row_reach = ROBUST, INFINITY  # each row is all but Gaussian
    memcpy(out.p_outlier, self.p_outlier, sizeof(double) * n)
    for k in range(n * linear.d.width):
        out.error[k] = self.problem.y[k] - linear.row_z[k]


cdef inline double error_at(const Robust* self, const Linear* linear, Py_ssize_t k) noexcept nogil:
    """|y - row_z|^2, at place k of (M, T)."""
    cdef const double* y = self.problem.y
    if linear.d.width == 1:
        return power(y[k] - linear.row_z[k])
    return power(y[2 * k] - linear.row_z[2 * k]) + power(y[2 * k + 1] - linear.row_z[2 * k + 1])


cdef inline double count_parts(const Robust* self) noexcept nogil:
    """The real numbers that each entry of y is free in."""
    return self.problem.d.width * self.problem.draws / self.problem.T


cdef double median_error(Robust* self, const Linear* linear, Py_ssize_t first, Py_ssize_t n,
                         double noise) noexcept nogil:
    """The variance of n errors, over that of their cavities and this noise, by their median.

    The median of |e|^2 is 0.455 of its mean for a real Gaussian e, and log 2 for a complex one.
    """
    cdef Py_ssize_t k
    for k in range(first, first + n):
        self.p_outlier[k] = error_at(self, linear, k) / (linear.row_tau[k % linear.d.M] + noise)
    return median(n, self.p_outlier + first) / (0.455 if count_parts(self) == 1 else M_LN2)


cdef void learn_scales(Robust* self, const Linear* linear) noexcept nogil:
    """Place the scales, and take their shares from the last counts."""
    cdef Py_ssize_t n = linear.d.M * linear.T, k
    cdef double largest = 0, good = 0, bad = 0, ratio = RATIO, share
    for k in range(n):
        largest = max(largest, error_at(self, linear, k))
    self.variance[0], self.share[0] = linear.noise, self.count[0] + STRENGTH
    for k in range(1, SCALES):
        if k == NEAR:
            ratio = max(pow(largest / self.variance[k - 1], 1.0 / (SCALES - NEAR)), RATIO)
        self.variance[k] = ratio * self.variance[k - 1]
        self.share[k] = self.count[k] + RARE + ADVANCE * self.count[0] / pow(RATIO, k - 1)
    for k in range(SCALES):
        good, bad = good + (k < GOOD) * self.share[k], bad + (k >= GOOD) * self.share[k]
    share = min(bad / (good + bad), MOST_SHARE)
    for k in range(SCALES):
        self.share[k] *= (1 - share) / good if k < GOOD else share / bad


cdef void learn_and_move(Robust* self, Linear* linear, double step) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(linear.T):
        self.doubt[k] = max(median_error(self, linear, k * linear.d.M, linear.d.M, linear.noise)
                            / LAGGING, 1)
    for _ in range(2):  # the shares would otherwise lag behind x, whose rest ends the iteration
        learn_scales(self, linear)
        match_mixture(self, linear)
    move_sites(&self.rows, linear, step)


cdef double match_mixture(Robust* self, Linear* linear) noexcept nogil:
    """Propose each row's site, fill `count` and `p_outlier`, and return the sum of log Z.

    `Linear.misfit` and `free` become those of the good scales, so that their ratio is the first's
    variance.
    """
    cdef Py_ssize_t M = linear.d.M, T = linear.T, width = linear.d.width, i, t, k, at
    cdef double[SCALES] precision, height, chance
    cdef double log_z = 0, tau, error, total, mean, scatter, bend, curvature, kept, widest, left
    cdef double parts = count_parts(self)
    linear.misfit = linear.free = 0
    for k in range(SCALES):
        self.count[k] = 0
    for i in range(M):
        tau, curvature, kept = linear.row_tau[i], 0, 0
        for k in range(SCALES):
            precision[k] = 1 / (tau + self.variance[k])
            height[k] = self.share[k] * (sqrt(precision[k]) if parts == 1 else precision[k])
        widest = precision[SCALES - 1]
        for t in range(T):
            error, total, mean, scatter = error_at(self, linear, i + t * M) / self.doubt[t], 0, 0, 0
            for k in range(SCALES):  # relative to the widest scale's, which then cannot underflow
                chance[k] = height[k] * exp(-0.5 * parts * error * (precision[k] - widest))
                total += chance[k]
            log_z += log(total) - 0.5 * parts * (error * widest + log(self.doubt[t]))
            for k in range(SCALES):
                chance[k] /= total
                self.count[k] += chance[k]
                mean += chance[k] * precision[k]
                kept += chance[k] * precision[k] * self.variance[k] / T
            for k in range(SCALES):
                scatter += chance[k] * power(precision[k] - mean)
            bend = min(scatter * error, (1 - LEAST_CURVATURE) * mean)
            curvature, kept = curvature + (mean - bend) / T, kept + bend * tau / T
            for at in range((i + t * M) * width, (i + t * M + 1) * width):
                self.rows.next_y[at] = mean * (self.problem.y[at] - linear.row_z[at])
            self.p_outlier[i + t * M] = max(1 - chance[0] - chance[1], 0)
            for k in range(GOOD):
                left = chance[k] * self.variance[k] * precision[k] / T
                linear.free += left
                linear.misfit += left * self.variance[0] * precision[k] * error * self.doubt[t]
        propose_site(&self.rows, linear, i, curvature, kept, tau)
    return log_z
