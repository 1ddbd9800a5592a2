"""The default solver's workspace, for Python."""

cimport numpy as cnp

from divsbl._core cimport Design, Iteration, address, check, view
from divsbl._default cimport choose
from divsbl._default.choose cimport (
    Chooser, Options, allocate_chooser, default_options, distinctness, report_chooser,
    start_chooser, step_chooser
)
from divsbl._default.ep cimport warm_ep
from divsbl._default.linear.step cimport AUTOMATIC, EXACT, PROBED
from divsbl._default.priors.lanes cimport K
from divsbl._kernels.products cimport Products
from divsbl._kernels.status cimport OK, OPERATOR_FAILED, Status

cnp.import_array()

ROUTES = {"auto": AUTOMATIC, "exact": EXACT, "probed": PROBED}
MAX_ITER = choose.MAX_ITER
TOL = default_options().tol


cdef Status apply_operator(void* context, bint adjoint, int n, const double* x,
                           double* out) noexcept nogil:
    """A Python operator as the kernels' `Products`. An exception waits in `error`."""
    with gil:
        self = <EpIteration> context
        try:
            M, N = self.design.shape
            self.multiply(view(self, x, self.design.typenum, M if adjoint else N, n),
                          view(self, out, self.design.typenum, N if adjoint else M, n), adjoint)
        except BaseException as error:
            self.error = error
            return OPERATOR_FAILED
    return OK


cdef class EpIteration(Iteration):
    """See ep_state.pxd for the options and the arrays.

    For an operator, `multiply(x, out, adjoint)` applies its unit columns, to a relative error of
    `rounding`. `coherence` (N,) holds each one's squared inner product with the one before.
    """

    cdef Chooser c
    cdef Products Phi
    cdef object y, multiply

    def __init__(self, Design design, y, *, route, noise, tol, multiply=None, coherence=None,
                 double rounding=0):
        cdef int T = y.shape[1], j
        cdef Options options = default_options()
        self.Phi = Products(apply_operator, <void*> self)
        cdef double* given = <double*> address(coherence, cnp.NPY_DOUBLE, design.d.N)
        options.route, options.tol = ROUTES[route], tol
        options.noise = -1 if noise is None else noise
        options.least_noise = max(options.least_noise, (30 * rounding) ** 2)
        self.y, self.multiply = y, multiply
        allocate_chooser(&self.c, &design.d, T, options, NULL if design.d.Phi else &self.Phi,
                         &self.arena)
        check(self.arena.status)
        for j in range(design.d.N if given else 0):
            self.c.distinct[j] = distinctness(given[j])
        start_chooser(&self.c, address(y, design.typenum, design.d.M * T))

    cdef Status step(self) noexcept nogil:
        return step_chooser(&self.c)

    def warm(self, mean, variance, double noise):
        """Start from an earlier posterior, and say whether it was close enough to use."""
        cdef Py_ssize_t N = self.design.d.N
        view(self, self.c.best.mean, self.design.typenum, N, self.c.problem.T)[:] = mean
        view(self, self.c.best.variance, cnp.NPY_DOUBLE, N)[:] = variance
        self.c.best.noise = noise
        self.check(warm_ep(&self.c.ep, &self.c.best))
        return self.c.ep.is_warm

    def moments(self):
        """Return each entry's variance, probability of being nonzero, and gamma."""
        cdef Py_ssize_t N = self.design.d.N
        report_chooser(&self.c)
        return (view(self, self.c.best.variance, cnp.NPY_DOUBLE, N),
                view(self, self.c.best.p_nonzero, cnp.NPY_DOUBLE, N),
                view(self, self.c.best.gamma, cnp.NPY_DOUBLE, N))

    @property
    def is_incoherent(self):
        """Whether tau has been like a Gaussian Phi's so far."""
        return self.c.ep.mean_field > 0

    @property
    def mu(self):
        return view(self, self.c.ep.linear.mu, self.design.typenum, self.design.d.N, self.c.problem.T)

    @property
    def v(self):
        return view(self, self.c.ep.linear.v, cnp.NPY_DOUBLE, self.design.d.N)

    @property
    def noise(self):
        return self.c.ep.linear.noise

    @property
    def r(self):
        return view(self, self.c.runs.r, cnp.NPY_DOUBLE, self.design.d.n_blocks)

    @property
    def levels(self):
        return view(self, self.c.runs.learner.gamma, cnp.NPY_DOUBLE, K)

    @property
    def counts(self):
        return view(self, self.c.runs.chain.counts, cnp.NPY_FLOAT, K, K)
