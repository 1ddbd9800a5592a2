"""SBL, PC-SBL, Burst PC-SBL and BSBL: four rules for the prior, around one posterior step."""

cimport numpy as cnp
from libc.math cimport INFINITY, exp, log, sqrt
from libc.string cimport memset
from scipy.special.cython_special cimport psi

from divsbl._core cimport Design, Gaussian, Iteration, address, check, view
from divsbl._kernels.arena cimport take_doubles
from divsbl._kernels.blas cimport energy
from divsbl._kernels.blocks cimport AR1, DIAGONAL, Structure
from divsbl._kernels.correlation cimport stable_ratio
from divsbl._kernels.posterior cimport Posterior, allocate_posterior
from divsbl._kernels.scalars cimport clip, conj, power, real, scalar, zdouble
from divsbl._kernels.status cimport CONVERGED, OK, Status
from divsbl._kernels.vectors cimport row_energy
from divsbl.methods._survey cimport infer_any
from divsbl.methods.bayes._ar1 cimport infer_roughly

cnp.import_array()

# A variance under this share of the noise, or a tenth of `tol`, moves nothing that matters. Its
# column sits out of the posterior.
cdef double NEGLIGIBLE = 1e-9
# Single precision ends at this relative change of the mean, which its rounding could mask,
cdef double SINGLE_CHANGE = 1e-4
# or at this iteration, in case it has.
cdef int SINGLE_STEPS = 500
# Against the residual's energy, a smaller noise lets rounding pass for signal.
cdef double UNEXPLAINED = 1e-8
# After STALL steps without progress, a noise under RESOLVED of the prior's trace is raised.
cdef int STALL = 20
cdef double RESOLVED = 1e-8
# Where N / M is over WIDE, steps are lengthened toward those of entries with this gain.
cdef double WIDE = 16, LEAST_PACE = 0.25
# BSBL's correlation is learned undamped for this many steps, which most runs never reach.
cdef int FULL_PACE_STEPS = 500
# The flat Gamma prior of each precision. RATE keeps precisions finite, 140 dB below y.
cdef double SHAPE = 1e-10, RATE = 1e-14


cdef class Reweighting(Iteration):
    """SBL by EM, and the loop of its relatives: infer, then `update` the variances.

    Fill `gamma` and `noise` before the first step. The loop has converged once no entry of the
    mean moves by more than `tol` times the largest; see `change`. With tol = 0 all of it is in
    double precision.
    """

    cdef Posterior p
    cdef object signals
    cdef const void* y
    cdef double* variances  # (N,) gamma, for the next step
    cdef double* moments    # (N,) E|x_j|^2, averaged over the signals
    cdef double* previous   # (N, T) the mean of one step ago
    cdef double tol
    cdef public double noise
    cdef public double ceiling  # the most that a learned noise may be
    cdef readonly double longest_stride
    cdef double floor       # the least noise to use; see `mend_stall`
    cdef double least_change
    cdef int stalled        # steps since `least_change`
    cdef bint unsettled     # a learned noise is still on the move

    def __init__(self, Design design, y, double tol):
        cdef int T = y.shape[1]
        cdef Py_ssize_t size = <Py_ssize_t> design.d.N * T * design.d.width
        self.signals, self.y = y, address(y, design.typenum, <Py_ssize_t> design.d.M * T)
        allocate_posterior(&self.p, &design.d, T, self.structure(), &self.arena)
        self.variances = take_doubles(&self.arena, design.d.N)
        self.moments = take_doubles(&self.arena, design.d.N)
        self.previous = take_doubles(&self.arena, size)
        check(self.arena.status)
        memset(self.previous, 0, sizeof(double) * size)
        self.longest_stride = 1 + LEAST_PACE * max(<double> design.d.N / design.d.M - WIDE, 0)
        self.tol, self.p.single = tol, tol > 0
        self.p.misfit, self.least_change, self.ceiling = design.d.M, INFINITY, INFINITY

    cdef Structure structure(self) noexcept:
        return DIAGONAL

    cdef Status step(self) noexcept nogil:
        cdef Posterior* p = &self.p
        cdef Status status
        cdef double change
        self.set_prior()
        status = self.solve(max(self.noise, self.floor, UNEXPLAINED * p.misfit))
        if status != OK:
            return status
        self.fill_moments()
        self.update()
        change = self.change()
        if p.single and p.n > p.d.M:  # the last step is always in double precision
            p.single = change > max(self.tol, SINGLE_CHANGE) and self.n_iter < SINGLE_STEPS
            return OK
        if change <= self.tol and not self.unsettled:
            return CONVERGED
        self.mend_stall(change)
        return OK

    cdef void fill_moments(self) noexcept nogil:
        """E|x_j|^2, or on a very wide Phi a point further along the way from gamma_j to that.

        EM moves a variance by about its gain, which averages M / N, so its steps would grow in
        number with N. Any stride up to 1 / gain keeps SBL's evidence from falling.
        """
        cdef const Posterior* p = &self.p
        cdef double stride
        cdef int j
        for j in range(p.d.N):
            stride = self.stride(p.gain[j])
            self.moments[j] = (stride * row_energy(p.T, p.d.width, p.mean, j, p.d.N) / p.T
                               + self.variances[j] * max(1 - stride * p.gain[j], 0))

    cdef inline double stride(self, double gain) noexcept nogil:
        return clip(LEAST_PACE / max(gain, 1e-30), 1, self.longest_stride)

    cdef void mend_stall(self, double change) noexcept nogil:
        """Raise `floor` if the changes have stopped falling, and rounding may be why.

        Along dependent columns the mean is good to about eps * sum(gamma) / noise.
        """
        self.stalled = 0 if change < 0.9 * self.least_change else self.stalled + 1
        if self.stalled == 0:
            self.least_change = change
        elif self.stalled == STALL:
            self.least_change = INFINITY
            if self.p.noise < RESOLVED * energy(self.p.d.N, self.p.Sigma0.deviation):
                self.floor = 10 * self.p.noise

    cdef Status solve(self, double noise) noexcept nogil:
        return infer_any(&self.p, self.y, noise)

    cdef void set_prior(self) noexcept nogil:
        cdef double least = clip(0.1 * self.tol, NEGLIGIBLE, 1e-4) * self.noise
        cdef int j
        for j in range(self.p.d.N):
            self.p.Sigma0.deviation[j] = sqrt(self.variances[j]) if self.variances[j] > least else 0

    cdef void update(self) noexcept nogil:
        """Set `variances` from `moments`."""
        cdef int j
        for j in range(self.p.d.N):
            self.variances[j] = self.moments[j]

    cdef double change(self) noexcept nogil:
        """The largest move of the mean since the last call, over its largest entry.

        Lest one huge entry hide the rest, none counts for over 100 deviations of the noise, so
        far as rounding allows.
        """
        cdef const double* mean = <double*> self.p.mean
        cdef double moved = 0, largest = 1e-6  # next to a y of unit RMS, a smaller mean is zero
        cdef Py_ssize_t j
        for j in range(<Py_ssize_t> self.p.d.N * self.p.T * self.p.d.width):
            moved = max(moved, abs(mean[j] - self.previous[j]))
            largest = max(largest, abs(mean[j]))
            self.previous[j] = mean[j]
        return moved / clip(100 * sqrt(self.p.noise), 1e-3 * largest, largest)

    @property
    def posterior(self):
        return Gaussian.wrap(self, &self.p)

    @property
    def gamma(self):
        return view(self, self.variances, cnp.NPY_DOUBLE, self.p.d.N)


cdef class PatternCoupled(Reweighting):
    """PC-SBL. With (K a)_j = a_j + coupling (a_(j-1) + a_(j+1)): 1/gamma = K (1 / K moments).

    With `hasty` set, each change of log gamma is doubled, within limits. That halves the steps to
    the neighbourhood of a fixed point, but may never settle on it.
    """

    cdef public bint hasty
    cdef double coupling
    cdef double* alpha  # (N,)

    def __init__(self, Design design, y, double tol, double coupling):
        self.coupling, self.alpha = coupling, take_doubles(&self.arena, design.d.N)
        super().__init__(design, y, tol)

    cdef void update(self) noexcept nogil:
        cdef double gamma
        cdef int j
        for j in range(self.p.d.N):
            self.alpha[j] = 1 / (self.couple(self.moments, j) + 2 * RATE)
        for j in range(self.p.d.N):
            gamma = 1 / self.couple(self.alpha, j)
            self.variances[j] = gamma * (clip(gamma / self.variances[j], 0.25, 2) if self.hasty
                                         else 1)

    cdef inline double couple(self, const double* a, int j) noexcept nogil:
        return a[j] + self.coupling * ((a[j - 1] if j else 0)
                                       + (a[j + 1] if j + 1 < self.p.d.N else 0))


cdef class Burst(Reweighting):
    """Burst PC-SBL: entry j borrows the precision of j - 1, j or j + 1, around a ring."""

    cdef double* choice     # (3, N) the probability of each of the three
    cdef double* alpha      # (N,) each precision's posterior mean
    cdef double* log_alpha  # (N,) and that of its logarithm

    def __init__(self, Design design, y, double tol):
        self.choice = take_doubles(&self.arena, 3.0 * design.d.N)
        self.alpha = take_doubles(&self.arena, design.d.N)
        self.log_alpha = take_doubles(&self.arena, design.d.N)
        super().__init__(design, y, tol)
        view(self, self.choice, cnp.NPY_DOUBLE, 3 * design.d.N)[:] = 1.0 / 3

    cdef void update(self) noexcept nogil:
        cdef double half = 0.5 * self.p.d.width * self.p.T  # half the real numbers in a row of x
        cdef double shape, rate, top, total, precision
        cdef double[3] odds
        cdef double* z
        cdef int N = self.p.d.N, i, j, k
        for j in range(N):
            shape, rate = SHAPE, RATE
            for k in range(3):
                i = on_ring(j + 1 - k, N)
                shape += half * self.choice[3 * i + k]
                rate += half * self.choice[3 * i + k] * self.moments[i]
            self.alpha[j], self.log_alpha[j] = shape / rate, psi(shape) - log(rate)
        for j in range(N):
            z, top, total, precision = self.choice + 3 * j, -INFINITY, 0, 0
            for k in range(3):
                i = on_ring(j - 1 + k, N)
                odds[k] = half * (self.log_alpha[i] - self.alpha[i] * self.moments[j])
                top = max(top, odds[k])
            for k in range(3):  # exp(-60) is lost beside SHAPE, and slow where it underflows
                odds[k] = 1 if odds[k] == top else exp(odds[k] - top) if odds[k] > top - 60 else 0
                total += odds[k]
            for k in range(3):
                z[k] = odds[k] / total
                precision += z[k] * self.alpha[on_ring(j - 1 + k, N)]
            self.variances[j] = 1 / precision


cdef inline int on_ring(int j, int N) noexcept nogil:
    return N - 1 if j < 0 else 0 if j == N else j


cdef class Blockwise(Reweighting):
    """BSBL: block i is N(0, gamma_i B), for one AR(1) matrix B.

    `bound` picks bound optimisation over EM. A block is pruned once its variance is falling,
    and under `prune` times a noise that has settled. If that noise later falls a hundredfold, every
    block gets a new chance.
    """

    cdef bint bound, correlated, learn_noise
    cdef double prune
    cdef double least     # the variance under which this step prunes
    cdef double loudest   # the most noise under which a block now out was pruned, or more
    cdef double* mixed    # (M, N) work for `infer_roughly`
    cdef double[2] ratio  # B's coefficient, real or complex

    def __init__(self, Design design, y, double tol, *, bint bound, bint correlated,
                 bint learn_noise, double prune):
        if design.d.N > design.d.M:
            self.mixed = take_doubles(&self.arena, design.matrix.size * design.d.width)
        super().__init__(design, y, tol)
        self.bound, self.correlated, self.learn_noise = bound, correlated, learn_noise
        self.prune = prune

    cdef Structure structure(self) noexcept:
        return AR1

    cdef Status solve(self, double noise) noexcept nogil:
        if self.p.single and self.p.d.width == 1:
            self.p.single = infer_roughly(&self.p, <const double*> self.y, noise, self.mixed)
        elif self.p.single:
            self.p.single = infer_roughly(&self.p, <const zdouble*> self.y, noise,
                                          <zdouble*> self.mixed)
        return OK if self.p.single else Reweighting.solve(self, noise)

    cdef void set_prior(self) noexcept nogil:
        cdef int j, width = self.p.d.width
        for j in range(self.p.d.N):
            self.p.Sigma0.deviation[j] = sqrt(self.variances[j])
        for j in range(self.p.d.n_blocks * width):
            (<double*> self.p.Sigma0.r)[j] = self.ratio[j % width]

    cdef void update(self) noexcept nogil:
        cdef double before = self.noise
        cdef int j
        if self.learn_noise:
            self.noise = min((self.p.misfit + self.p.noise * self.p.dof) / self.p.d.M, self.ceiling)
        self.unsettled = abs(self.noise - before) > 0.05 * before
        self.least = max(NEGLIGIBLE * self.p.noise,
                         0 if self.unsettled else self.prune * self.noise)
        if self.p.d.width == 1:
            update_blocks(self, <double*> self.ratio)
        else:
            update_blocks(self, <zdouble*> self.ratio)
        self.loudest = max(self.loudest, self.noise)
        if self.noise < 0.01 * self.loudest:
            self.loudest = self.noise
            for j in range(self.p.d.N):
                self.variances[j] = self.variances[j] or self.noise


cdef void update_blocks(Blockwise self, scalar* r) noexcept nogil:
    """Learn B's coefficient r, then each block's variance."""
    cdef Posterior* p = &self.p
    cdef const int* start = p.d.start
    cdef double diagonal = 0, gamma, seen, expected, pace
    cdef scalar below = 0
    cdef int i, j, size
    for i in range(p.d.n_blocks):
        size = start[i + 1] - start[i]
        if self.correlated and size > 1 and self.variances[start[i]] > 0:
            for j in range(size):
                diagonal += real(moment(p, <scalar*> p.mean, i, j, j)) / size
            for j in range(1, size):
                below += moment(p, <scalar*> p.mean, i, j, j - 1) * (1.0 / (size - 1))
    # r's rule is no ascent, and can chase the variances round a cycle. So its cap makes no jump,
    # and late in a run its moves shrink.
    pace = min(FULL_PACE_STEPS / (self.n_iter + 1.0), 1.0) ** 2
    r[0] += (stable_ratio(below, diagonal, 0.99) - r[0]) * pace

    for i in range(p.d.n_blocks):
        size, gamma = start[i + 1] - start[i], self.variances[start[i]]
        if gamma == 0:
            continue
        seen = expected = 0  # Q_i^H B Q_i and tr(S_i B), each times gamma
        for j in range(start[i], start[i + 1]):
            seen += row_energy(p.T, p.d.width, p.white, j, p.d.N) / p.T
            expected += p.gain[j]
        if self.bound:
            gamma *= sqrt(seen / expected) if expected > 0 else 0
        else:  # EM's step is (seen - expected) / size, but for the change in r
            gamma *= max(whitened_trace(p, i, r[0]) / size
                         + (self.stride(expected / size) - 1) * (seen - expected) / size, 0)
        if gamma <= min(self.least, self.variances[start[i]]):
            gamma = 0
        for j in range(start[i], start[i + 1]):
            self.variances[j] = gamma


cdef inline scalar moment(const Posterior* p, const scalar* mean, int block, Py_ssize_t j,
                          Py_ssize_t k) noexcept nogil:
    """Entry (j, k) of a block's C = (Sigma + mu mu^H / T) / gamma."""
    cdef Py_ssize_t first = p.d.start[block], size = p.d.start[block + 1] - first, t
    cdef scalar total = 0
    for t in range(p.T):
        total += mean[first + j + t * p.d.N] * conj(mean[first + k + t * p.d.N])
    return ((<scalar*> p.spread)[p.Sigma0.offset[block] + j + k * size]
            + total * (1 / (p.T * power(p.Sigma0.deviation[first]))))


cdef double whitened_trace(const Posterior* p, int block, scalar r) noexcept nogil:
    """tr(B^-1 C), as the energy of the innovations x_j - r x_(j-1)."""
    cdef const scalar* mean = <scalar*> p.mean
    cdef double first = real(moment(p, mean, block, 0, 0)), last = first, now, total = 0
    cdef int j
    for j in range(1, p.d.start[block + 1] - p.d.start[block]):
        now = real(moment(p, mean, block, j, j))
        total += now + power(r) * last - 2 * real(conj(r) * moment(p, mean, block, j, j - 1))
        last = now
    return first + total / (1 - power(r))
