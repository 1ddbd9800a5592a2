"""The background alone: ridge regression, averaged over the posterior of its penalty.

A WHITE one is where the sampler starts to add effects. The other shapes describe a smooth x.
"""

from libc.math cimport exp, log
from libc.string cimport memset

from divsbl._default.inference cimport (
    TIE, count_places, first_of, measure_fit, power_at, student_widening
)
from divsbl._default.ratios cimport RATIOS, WARY, weigh_ratios
from divsbl._default.survey.spectrum cimport (
    WALK, WHITE, add_variance, allocate_spectrum, count_idle_rows, load_spectrum, prior_variance
)
from divsbl._kernels.arena cimport Arena, take_doubles
from divsbl._kernels.blas cimport gemm
from divsbl._kernels.design cimport Dictionary
from divsbl._kernels.scalars cimport power, scalar, zdouble
from divsbl._kernels.status cimport BREAKDOWN, CONVERGED, OK, Status

cdef double SQUARE = 4.5   # nats in favour of solving a square system exactly
cdef double UNLIKELY = 1e-4  # a ratio with less weight adds nothing to the variance
cdef double SEEN = 1e-5    # a guide looks at the directions with this share of the strongest
cdef double SMOOTH_R = 0.99  # the AR(1) coefficient that a smooth x reports


cdef Inference background_inference(Background* state, Spectrum* spectrum) noexcept nogil:
    state.spectrum = spectrum
    return Inference(state, allocate, start, step, report)


cdef void allocate(void* state, const Problem* problem, Arena* arena) noexcept nogil:
    cdef Background* self = <Background*> state
    allocate_spectrum(self.spectrum, problem, arena)
    if self.filter == NULL:
        self.filter = take_doubles(arena, min(problem.d.M, problem.d.N))


cdef Status start(void* state, const Problem* problem, int shape,
                  const Estimate* _best) noexcept nogil:
    cdef Background* self = <Background*> state
    self.problem, self.is_guide = problem, shape == GUIDE
    shape = WHITE if self.is_guide else shape
    return OK if load_spectrum(self.spectrum, problem, <Shape> shape) else BREAKDOWN


cdef Status step(void* state) noexcept nogil:
    """A square system that could well have no noise is solved exactly, as its user expects."""
    cdef Background* self = <Background*> state
    cdef const Problem* problem = self.problem
    cdef const Spectrum* g = self.spectrum
    cdef Ratios* r = &self.ratios
    cdef int i
    weigh_ratios(r, g, problem, g.power, g.outside)
    self.fits_y = (problem.noise < 0 and g.rank == problem.rows == problem.d.N
                   and r.exact > r.best - SQUARE)
    for i in range(RATIOS):
        if r.weight[i] > exp(-TIE) / RATIOS:
            self.v, self.noise = r.ratio[i] * r.noise[i], r.noise[i]
    if self.is_guide:  # its evidence is blind to what outliers hide: allow least squares
        for i in range(g.rank):
            if g.s[i] > SEEN * g.s[0]:
                self.v = max(self.v, 10 * g.power[i] / power(g.s[i]))
    return CONVERGED


cdef void report(void* state, Estimate* out) noexcept nogil:
    cdef Background* self = <Background*> state
    cdef const Problem* problem = self.problem
    cdef const Spectrum* g = self.spectrum
    cdef const Ratios* r = &self.ratios
    cdef Py_ssize_t i, j, n
    out.model = "dense" if g.shape < WALK else "smooth"
    out.evidence = (r.exact + SQUARE if self.fits_y else r.evidence - WARY if g.shape == WHITE
                    else r.best)
    out.idle, out.noise, out.free, out.sparsity = count_idle_rows(g, problem), 0, problem.rows, 0
    for i in range(g.rank):
        self.filter[i] = 0
        for n in range(RATIOS):
            self.filter[i] += r.weight[n] * (1 if self.fits_y else fitted_share(self, n, i))
        out.free -= self.filter[i]
    for n in range(RATIOS):
        out.noise += r.weight[n] * r.noise[n]
    if problem.d.width == 1:
        fill_moments(self, <double*> g.work, out)
    else:
        fill_moments(self, <zdouble*> g.work, out)
    measure_fit(problem, out)
    memset(out.p_nonzero, 0, sizeof(double) * problem.d.N)
    earn_p_nonzero(problem, 1 if self.fits_y else r.p_on, out)
    out.n_effects = 0
    if g.shape >= WALK:
        for j in range(problem.d.n_blocks):
            out.r[j] = SMOOTH_R
    if self.fits_y:
        out.noise = problem.least_noise


cdef inline double fitted_share(const Background* self, Py_ssize_t n, Py_ssize_t i) noexcept nogil:
    """The share of direction i of y that ratio n fits."""
    return 1 / (1 + 1 / (self.ratios.ratio[n] * power(self.spectrum.s[i])))


cdef void fill_moments(Background* self, scalar* c, Estimate* out) noexcept nogil:
    """The variance is that within each ratio, plus each ratio's distance from the estimate."""
    cdef const Problem* problem = self.problem
    cdef const Spectrum* g = self.spectrum
    cdef const Ratios* r = &self.ratios
    cdef Py_ssize_t N = problem.d.N, k = min(problem.d.M, N), i, j, n
    cdef double* within = <double*> c
    cdef double v = 0, widening = student_widening(problem, out.free)
    memset(within, 0, sizeof(double) * k)
    memset(out.variance, 0, sizeof(double) * N)
    for n in range(RATIOS):
        v += r.weight[n] * r.ratio[n] * r.noise[n]
        for i in range(g.rank):
            within[i] += (widening * r.weight[n] * r.noise[n] * fitted_share(self, n, i)
                          / power(g.s[i]))
    add_variance(g, problem, within, v, out.variance)
    for n in range(RATIOS):
        if r.weight[n] > UNLIKELY:
            filter_y(self, n, c, out.mean)
            for j in range(N):
                out.variance[j] += r.weight[n] * power_at(problem, out.mean, j)
    filter_y(self, -1, c, out.mean)
    for j in range(N):  # a free level's variance would mean nothing to a user
        out.gamma[j] = out.site[j] = (v * prior_variance(g, problem, j) if g.shape == WHITE
                                      else out.variance[j] + power_at(problem, out.mean, j))


cdef void filter_y(const Background* self, int n, scalar* c, double* x) noexcept nogil:
    """x = the estimate, or if n is not negative, how far that of ratio n lies from it."""
    cdef const Spectrum* g = self.spectrum
    cdef Py_ssize_t N = self.problem.d.N, k = min(self.problem.d.M, N), T = self.problem.T, i, t
    for t in range(T):
        for i in range(g.rank):
            c[i + t * k] = (<scalar*> g.b)[i + t * k] * (
                (self.filter[i] if n < 0 else fitted_share(self, n, i) - self.filter[i]) / g.s[i])
    gemm(c"C", c"N", N, T, g.rank, 1, <scalar*> g.basis, k, c, k, 0, <scalar*> x, N)


cdef void earn_p_nonzero(const Problem* problem, double p_on, Estimate* out) noexcept nogil:
    """Add the background's part to the effects' `p_nonzero`, where there is one with chance `p_on`.

    Each place has even odds of being zero in it. The Bayes factor against zero is the prior's
    density there over the posterior's, so a column of noise is never sure.
    """
    cdef const Dictionary* d = problem.d
    cdef double odds, variance
    cdef int place, j
    for place in range(count_places(d)):
        odds = 0
        for j in range(first_of(d, place), first_of(d, place + 1)):
            variance = max(out.variance[j], 1e-300)
            odds += (log(min(variance / out.site[j], 1))
                     + power_at(problem, out.mean, j) / variance)
        odds *= 0.5 * d.width * problem.draws
        for j in range(first_of(d, place), first_of(d, place + 1)):
            out.p_nonzero[j] += (1 - out.p_nonzero[j]) * p_on / (1 + exp(-odds))
