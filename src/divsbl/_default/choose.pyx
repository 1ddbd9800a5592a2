"""The default solver: put a prior and a likelihood together, and run them."""

from divsbl._default.ep cimport allocate_ep, report_ep, start_ep, step_ep
from divsbl._default.likelihoods.white cimport white_likelihood
from divsbl._default.linear.step cimport AUTOMATIC
from divsbl._default.priors.runs cimport runs_prior
from divsbl._default.stopping cimport DEFAULT_TOL
from divsbl._kernels.arena cimport take_doubles
from divsbl._kernels.blas cimport dot
from divsbl._kernels.scalars cimport power
from divsbl._kernels.status cimport OK

cdef double FIRST_NOISE = 0.05
cdef double LEAST_NOISE = 1e-26  # a thousand times the rounding of y - Phi m, in amplitude


cdef Options default_options() noexcept nogil:
    return Options(route=AUTOMATIC, noise=-1, least_noise=LEAST_NOISE, tol=DEFAULT_TOL)


cdef void allocate_chooser(Chooser* c, const Dictionary* d, int T, Options options,
                           const Products* Phi, Arena* arena) noexcept nogil:
    """Set up a zeroed `c` for T signals that share their variances.

    `Phi` is NULL unless `d` holds no matrix; the caller then fills `distinct`.
    """
    cdef Problem* problem = &c.problem
    c.options, c.distinct = options, take_doubles(arena, d.N)
    problem.d, problem.Phi, problem.T, problem.distinct = d, Phi, T, c.distinct
    problem.draws, problem.rows, problem.ordered = T, d.M, True
    allocate_ep(&c.ep, problem, options.route, arena)
    runs_prior(&c.runs).allocate(&c.runs, problem, arena)
    c.best.mean = take_doubles(arena, <double> d.N * T * d.width)
    c.best.variance, c.best.p_nonzero = take_doubles(arena, d.N), take_doubles(arena, d.N)
    c.best.gamma, c.best.site = take_doubles(arena, d.N), take_doubles(arena, d.N)
    c.best.r = take_doubles(arena, d.n_blocks)
    if arena.status == OK and d.Phi:
        measure_neighbours(d, c.distinct)


cdef void start_chooser(Chooser* c, const void* y) noexcept nogil:
    cdef Problem* problem = &c.problem
    cdef const Dictionary* d = problem.d
    problem.y, problem.noise, problem.tol = <const double*> y, c.options.noise, c.options.tol
    problem.least_noise = c.options.least_noise
    # A few spare rows cannot pull the noise down from too high a start, but least squares shows it.
    start_ep(&c.ep, problem, runs_prior(&c.runs), white_likelihood(&c.white), <double> d.M / d.N,
             1e-4 if d.N < d.M < 1.5 * d.N else FIRST_NOISE)


cdef Status step_chooser(Chooser* c) noexcept nogil:
    return step_ep(&c.ep)


cdef const Estimate* report_chooser(Chooser* c) noexcept nogil:
    report_ep(&c.ep, &c.best)
    return &c.best


cdef void measure_neighbours(const Dictionary* d, double* distinct) noexcept nogil:
    """Near-parallel columns have correlated errors in z, which r would mistake for signal."""
    cdef Py_ssize_t n = <Py_ssize_t> d.M * d.width, i, j
    cdef const double* column
    cdef double along, across
    distinct[0] = 0
    for j in range(1, d.N):
        column = <const double*> d.Phi + j * n
        along, across = dot(n, column, column - n), 0
        for i in range(d.M if d.width == 2 else 0):
            across += column[2 * i + 1] * column[2 * i - n] - column[2 * i] * column[2 * i + 1 - n]
        distinct[j] = distinctness(along * along + across * across)


cdef double distinctness(double coherence) noexcept nogil:
    """The share of r to keep between two columns, from their squared inner product."""
    return max(1 - power(power(coherence)), 0)
