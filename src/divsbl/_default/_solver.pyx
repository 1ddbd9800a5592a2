"""The default solver's workspace, for Python."""

import numpy as np

cimport numpy as cnp

from divsbl._core cimport Design, Iteration, address, check, view
from divsbl._default cimport choose
from divsbl._default.choose cimport (
    allocate_chooser, default_options, report_chooser, start_chooser, step_chooser, warm_chooser
)
from divsbl._default.inference cimport (
    BINARY, GAUSSIAN, GAUSSIAN_OR_ROBUST, LEARNED, ROBUST, Band, Estimate, count_places
)
from divsbl._default.linear.step cimport AUTOMATIC, EXACT, PROBED, prepare_dictionary
from divsbl._default.outliers cimport Errors, has_heavy_tails
from divsbl._default.search cimport Options, Record, Search
from divsbl._default.survey.scales cimport LEARNED_SCALE, STATED_SCALE, UNIT_COLUMNS
from divsbl._kernels.products cimport Products
from divsbl._kernels.status cimport OK, OPERATOR_FAILED, Status

cnp.import_array()

ROUTES = {"auto": AUTOMATIC, "exact": EXACT, "probed": PROBED}
LIKELIHOODS = {None: GAUSSIAN_OR_ROBUST, "gaussian": GAUSSIAN, "robust": ROBUST, "binary": BINARY}
NOISES = {noise: name for name, noise in LIKELIHOODS.items()}
MAX_ITER = choose.MAX_ITER
TOL = default_options().tol


def prepare(Design design not None):
    """Do now what every solve on this matrix would repeat. The GIL keeps that safe for threads."""
    check(prepare_dictionary(&design.d))


def leaves_outliers(y, error):
    """Whether a Gaussian fit's held-out errors on y (M, T) call for a robust fit."""
    cdef int dtype = cnp.PyArray_TYPE(y)
    work = np.empty(y.size)
    return has_heavy_tails(
        Errors(<double*> address(y, dtype, y.size), <double*> address(error, dtype, y.size),
               y.size, y.itemsize // 8), <double*> address(work, cnp.NPY_DOUBLE, y.size))


cdef Status apply_operator(void* context, bint adjoint, int n, const double* x,
                           double* out) noexcept nogil:
    """A Python operator as the kernels' `Products`. An exception waits in `error`."""
    with gil:
        self = <Solver> context
        try:
            M, N = self.design.shape
            self.multiply(view(self, x, self.design.typenum, M if adjoint else N, n),
                          view(self, out, self.design.typenum, N if adjoint else M, n), adjoint)
        except BaseException as error:
            self.error = error
            return OPERATOR_FAILED
    return OK


cdef class Solver(Iteration):
    """See search.pxd for the options, and inference.pxd for what `estimate` holds.

    For an operator, `multiply(x, out, adjoint)` applies its unit columns, to a relative error of
    `rounding`. `coherence` (N,) holds each one's squared inner product with the one before. Each of
    `bands` is the five integers of a `Band`.
    """

    cdef Search c
    cdef Products Phi
    cdef object y, weights, bands, multiply

    def __init__(self, Design design, y, *, route, noise, tol, double draws=0, scale=None,
                 bint ordered=True, bint nonnegative=False, bands=(), int threads=1,
                 likelihood=None, weights=None, multiply=None, coherence=None,
                 double rounding=0):
        cdef int T = y.shape[1]
        cdef const int[:, ::1] rows
        cdef Options options = default_options()
        options.coherence = <double*> address(coherence, cnp.NPY_DOUBLE, design.d.N)
        options.route, options.tol, options.draws, options.ordered = (
            ROUTES[route], tol, draws, ordered)
        options.likelihood, self.weights = LIKELIHOODS[likelihood], weights
        options.weights = <double*> address(weights, cnp.NPY_DOUBLE, design.d.M)
        options.nonnegative, options.threads = nonnegative, threads
        if bands:
            self.bands = rows = np.array(bands, np.intc)
            options.bands, options.n_bands = <Band*> &rows[0, 0], len(bands)
        options.noise = -1 if noise is None else noise
        options.least_noise = max(options.least_noise, (30 * rounding) ** 2)
        if isinstance(scale, str):
            options.scaling = UNIT_COLUMNS if scale == "columns" else STATED_SCALE
        else:
            options.scaling = LEARNED_SCALE if scale is None else STATED_SCALE
            options.scale = <double*> address(scale, cnp.NPY_DOUBLE, design.d.n_given)
        self.y, self.multiply, self.Phi = y, multiply, Products(apply_operator, <void*> self)
        allocate_chooser(&self.c, &design.d, T, options, NULL if design.d.Phi else &self.Phi,
                         &self.arena)
        check(self.arena.status)
        self.c.problem.y = <double*> address(y, design.typenum, <Py_ssize_t> design.d.M * T)

    cdef Status step(self) noexcept nogil:
        cdef Status status = OK if self.n_iter else start_chooser(&self.c, self.c.problem.y)
        return status if status else step_chooser(&self.c)

    def restart(self, y, noise):
        """Begin on another y of the same shape, and keep the work that depends on Phi alone."""
        self.c.problem.y = <double*> address(y, self.design.typenum,
                                             <Py_ssize_t> self.design.d.M * self.c.problem.T)
        self.y, self.c.options.noise = y, -1 if noise is None else noise
        self.n_iter = self.converged = 0

    def warm(self, mean, variance, double noise, model=None, r=None, learned=None,
             double growth=1):
        """Before the first step: offer an earlier posterior to start from, and what it learned."""
        cdef Estimate* earlier = &self.c.best
        cdef Py_ssize_t N = self.design.d.N
        view(self, earlier.mean, self.design.typenum, N, self.c.problem.T)[:] = mean
        view(self, earlier.variance, cnp.NPY_DOUBLE, N)[:] = variance
        view(self, earlier.r, cnp.NPY_DOUBLE, self.design.d.n_blocks)[:] = 0 if r is None else r
        if learned is not None:
            view(self, earlier.learned, cnp.NPY_DOUBLE, LEARNED)[:] = 0
            view(self, earlier.learned, cnp.NPY_DOUBLE, LEARNED)[:len(learned)] = learned
        earlier.noise = noise
        warm_chooser(&self.c, (model or "").encode(), growth)

    cdef record(self, int k):
        cdef const Record* r = &self.c.records[k]
        scale = "columns" if r.scale != self.c.survey.scales.plain or not r.scale.size else "same"
        return (r.model.decode(), NOISES[r.likelihood],
                "stated" if self.c.options.scale else scale, r.evidence, r.score)

    def estimate(self):
        """The best so far, as views that the next step may overwrite."""
        cdef const Estimate* e = report_chooser(&self.c)
        cdef Py_ssize_t M = self.design.d.M, N = self.design.d.N, n_learned = LEARNED
        cdef int places = count_places(&self.design.d)
        while n_learned and e.learned[n_learned - 1] == 0:  # a batch keeps these for every signal
            n_learned -= 1
        return {
            "model": e.model.decode(),
            "mean": view(self, e.mean, self.design.typenum, N, self.c.problem.T),
            "variance": view(self, e.variance, cnp.NPY_DOUBLE, N),
            "p_nonzero": view(self, e.p_nonzero, cnp.NPY_DOUBLE, N),
            "gamma": view(self, e.gamma, cnp.NPY_DOUBLE, N),
            "site": view(self, e.site, cnp.NPY_DOUBLE, N),
            "r": view(self, e.r, cnp.NPY_DOUBLE, self.design.d.n_blocks),
            "learned": view(self, e.learned, cnp.NPY_DOUBLE, n_learned),
            "noise": e.noise,
            "error": view(self, e.error, self.design.typenum, M, self.c.problem.T),
            "row_noise": (None if e.likelihood == GAUSSIAN
                          else view(self, e.row_noise, cnp.NPY_DOUBLE, M)),
            "p_outlier": (None if e.likelihood != ROBUST
                          else view(self, e.p_outlier, cnp.NPY_DOUBLE, M, self.c.problem.T)),
            "effects": None if e.n_effects < 0 else view(
                self, e.effects if e.n_effects else e.mean, cnp.NPY_DOUBLE, places, e.n_effects).T,
            "aliases": (view(self, self.c.survey.aliases.label, cnp.NPY_INT, N)
                        if self.c.survey.aliases.has_shared else None),
            "trials": [self.record(k) for k in range(self.c.n_records)],
            "winner": self.c.winner,
            "numbers": self.c.problem.rows * self.c.problem.draws * self.design.d.width,
            "evidence": e.evidence,
            "is_coherent": e.is_coherent,
        }
