"""The boundary between Python and the kernels: who owns memory, and what a status raises.

Arrays that these classes return are views of a workspace, in the solver's units and order.
"""

import numpy as np

from divsbl._errors import TooLargeError

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.string cimport memset

from divsbl._kernels.answer cimport Answer, empty_answer, is_empty, restore_answer
from divsbl._kernels.arena cimport LIMIT_GIB, release, take
from divsbl._kernels.blocks cimport AR1, DENSE, DIAGONAL
from divsbl._kernels.design cimport (
    DEFAULT_L, add_gram, allocate_dictionary, cut_blocks, load_matrix, normalise_noise,
    normalise_signal, restore
)
from divsbl._kernels.posterior cimport allocate_posterior, infer, marginal_variances
from divsbl._kernels.scalars cimport zdouble
from divsbl._kernels.status cimport (
    BREAKDOWN, CONVERGED, NOT_FINITE_PHI, NOT_FINITE_Y, OK, OUT_OF_MEMORY, TOO_LARGE
)

cnp.import_array()

MEMORY_LIMIT = <long long> LIMIT_GIB << 30
BLOCK_LENGTH = DEFAULT_L


cdef int check(Status status) except -1:
    """Raise the exception for a failed status."""
    if status == NOT_FINITE_PHI or status == NOT_FINITE_Y:
        name = "Phi" if status == NOT_FINITE_PHI else "y"
        raise ValueError(f"{name} holds NaN or inf, or its norm overflows; it must be finite. "
                         "Drop or fill the measurements that are missing.")
    if status == TOO_LARGE:
        raise TooLargeError(f"The workspace would pass the limit of {<int> LIMIT_GIB} GiB. Pass "
                            "Phi as a LinearOperator or a sparse array to the default method, "
                            "or use a smaller L or fewer joint signals.")
    if status == OUT_OF_MEMORY:
        raise MemoryError("There is not enough memory for the workspace.")
    if status == BREAKDOWN:
        raise FloatingPointError("The posterior left the range of double precision. Check that "
                                 "the options are in the units of Phi and y.")
    return 0


cdef void* address(cnp.ndarray array, int dtype, Py_ssize_t size) except? NULL:
    """The data of a column-major array, after a check of its type and size. None gives NULL."""
    if array is None:
        return NULL
    if not (cnp.PyArray_TYPE(array) == dtype and cnp.PyArray_SIZE(array) == size
            and cnp.PyArray_ISFARRAY_RO(array)):
        raise ValueError(f"Expected {size} column-major {cnp.PyArray_DescrFromType(dtype)}.")
    return cnp.PyArray_DATA(array)


cdef cnp.ndarray view(object owner, const void* data, int dtype, Py_ssize_t rows,
                      Py_ssize_t columns=-1):
    """A column-major array over memory that `owner` keeps alive; a vector without `columns`."""
    cdef cnp.npy_intp[2] shape = [rows if columns < 0 else columns, rows]
    cdef cnp.ndarray array = cnp.PyArray_SimpleNewFromData(
        1 if columns < 0 else 2, shape, dtype, <void*> data)
    cnp.set_array_base(array, owner)
    return array if columns < 0 else array.T


cdef class Design:
    """Phi, prepared once: unit columns, sorted by block, without the zero columns.

    `Phi` is an aligned float64 or complex128 array, or an `_operators.Operator` to be solved as
    `dtype`. `order` sorts its columns by block. Blocks end where `labels` changes, or if that is
    None after every L nonzero columns. `grouped` says that they are a known partition.
    """

    def __init__(self, Phi, int L, order=None, labels=None, bint grouped=False, dtype=None):
        cdef bint dense = isinstance(Phi, np.ndarray)
        cdef int M = Phi.shape[0], N = Phi.shape[1]
        cdef int width = (Phi.dtype if dense else dtype).itemsize // 8
        cdef const double* data
        cdef Py_ssize_t row_step, column_step
        cdef Status status
        self.typenum = cnp.NPY_DOUBLE if width == 1 else cnp.NPY_CDOUBLE
        self.d.grouped = grouped
        check(allocate_dictionary(&self.d, M, N, width, dense,
                                  <int*> address(order, cnp.NPY_INT, N)))
        if dense:
            data = <double*> cnp.PyArray_DATA(Phi)
            row_step = cnp.PyArray_STRIDE(Phi, 0) // (8 * width)
            column_step = cnp.PyArray_STRIDE(Phi, 1) // (8 * width)
            with nogil:
                status = load_matrix(&self.d, data, row_step, column_step)
            check(status)
        else:
            self.operator = Phi
            self.norms[:] = Phi.column_norms()[self.columns]
        cut_blocks(&self.d, <int*> address(labels, cnp.NPY_INT, N), L)

    def __dealloc__(self):
        release(&self.d.arena)

    def __sizeof__(self):
        return int(self.d.arena.size)

    def __reduce__(self):
        state = (self.shape[0], self.n_given, self.d.width, self.grouped, self.operator,
                 self.matrix, self.columns, self.norms, self.starts)
        return Design.__new__, (Design,), state

    def __setstate__(self, state):
        M, n_given, width, self.d.grouped, self.operator, matrix, columns, norms, starts = state
        self.typenum = cnp.NPY_DOUBLE if width == 1 else cnp.NPY_CDOUBLE
        check(allocate_dictionary(&self.d, M, n_given, width, matrix is not None, NULL))
        self.d.N, self.d.n_blocks = len(columns), len(starts) - 1
        self.columns[:], self.norms[:], self.starts[:] = columns, norms, starts
        if matrix is not None:
            self.matrix[:] = matrix

    @property
    def shape(self):
        """(M, N), where N counts the nonzero columns."""
        return self.d.M, self.d.N

    @property
    def n_given(self):
        """The number of columns that the caller gave."""
        return self.d.n_given

    @property
    def dtype(self):
        return cnp.PyArray_DescrFromType(self.typenum)

    @property
    def grouped(self):
        return self.d.grouped

    @property
    def matrix(self):
        """(M, N) unit columns, or None for an operator. Solves share it: never write to it."""
        return view(self, self.d.Phi, self.typenum, self.d.M, self.d.N) if self.d.Phi else None

    @property
    def columns(self):
        """(N,) the caller's index of each column."""
        return view(self, self.d.column, cnp.NPY_INT, self.d.N)

    @property
    def norms(self):
        """(N,) each column's norm in the caller's units."""
        return view(self, self.d.norm, cnp.NPY_DOUBLE, self.d.N)

    @property
    def starts(self):
        """Block i is columns starts[i]:starts[i + 1]."""
        return view(self, self.d.start, cnp.NPY_INT, self.d.n_blocks + 1)

    def prepare_posteriors(self):
        """Do now what every `Posterior` on this design would otherwise repeat.

        The GIL keeps that safe across threads.
        """
        if self.d.N <= self.d.M:
            check(add_gram(&self.d))

    def normalise(self, y):
        """Return a column-major copy of y (M, T) with unit RMS, and the RMS that it had."""
        cdef cnp.ndarray copy = np.array(y, self.dtype, order="F")
        cdef int T = cnp.PyArray_DIM(copy, 1)
        cdef Py_ssize_t length = <Py_ssize_t> self.d.M * T
        cdef double scale
        check(normalise_signal(&self.d, T, <double*> address(copy, self.typenum, length), &scale))
        return copy, scale

    def normalise_noise(self, double noise_var, double scale):
        """Return a stated noise variance as it is for a y that was divided by `scale`."""
        return normalise_noise(noise_var, scale)

    def is_empty(self, double scale):
        """Whether a y that was divided by `scale` leaves nothing to solve."""
        return is_empty(&self.d, scale)

    def answer(self, double scale, stated_noise, int T, mean=None, variance=None, p_nonzero=None,
               gamma=None, noise=None):
        """Return x (N, T), std, p_nonzero, gamma and noise_var as the caller sees them.

        What is left out is as for an empty problem: zero, and all of y taken for noise.
        """
        cdef Answer found = empty_answer(), out
        cdef Py_ssize_t N = self.d.N
        cdef cnp.npy_intp[2] shape = [self.d.n_given, T]
        cdef cnp.ndarray x = cnp.PyArray_EMPTY(2, shape, self.typenum, 1)
        vectors = [cnp.PyArray_EMPTY(1, shape, cnp.NPY_DOUBLE, 0) for _ in range(3)]
        mean = None if mean is None else np.asfortranarray(mean, self.dtype)
        found.mean = <double*> address(mean, self.typenum, N * T)
        found.spread = <double*> address(variance, cnp.NPY_DOUBLE, N)
        found.p_nonzero = <double*> address(p_nonzero, cnp.NPY_DOUBLE, N)
        found.gamma = <double*> address(gamma, cnp.NPY_DOUBLE, N)
        if noise is not None:
            found.noise = noise
        out = Answer(<double*> cnp.PyArray_DATA(x), <double*> cnp.PyArray_DATA(vectors[0]),
                     <double*> cnp.PyArray_DATA(vectors[1]),
                     <double*> cnp.PyArray_DATA(vectors[2]), 0)
        restore_answer(&self.d, scale, -1 if stated_noise is None else stated_noise, T, &found,
                       &out)
        return x, *vectors, out.noise

    def restore(self, values, double scale, int exponent):
        """Return `values`, (N,) or (N, T) in the units of x**exponent, as the caller sees them."""
        cdef cnp.ndarray given = np.asfortranarray(values)
        cdef int ndim = cnp.PyArray_NDIM(given), width = 2 if cnp.PyArray_ISCOMPLEX(given) else 1
        cdef int dtype = cnp.NPY_DOUBLE if width == 1 else cnp.NPY_CDOUBLE
        cdef cnp.npy_intp[2] shape = [self.d.n_given, 1 if ndim == 1 else cnp.PyArray_DIM(given, 1)]
        cdef double* source = <double*> address(given, dtype, self.d.N * shape[1])
        cdef cnp.ndarray out = cnp.PyArray_EMPTY(ndim, shape, dtype, 1)
        cdef Py_ssize_t t
        for t in range(shape[1]):
            restore(&self.d, scale, exponent, width, source + t * self.d.N * width,
                    <double*> cnp.PyArray_DATA(out) + t * shape[0] * width)
        return out


cdef class Workspace:
    """The memory of one solve on a `Design`."""

    def __cinit__(self, Design design not None, *_args, **_options):
        self.design = design

    def __dealloc__(self):
        release(&self.arena)


cdef class Iteration(Workspace):
    """A solver that Python drives a few steps at a time. Subclasses define `step`."""

    cdef Status step(self) noexcept nogil:
        """Run one iteration, and return OK, CONVERGED or a failure."""
        return CONVERGED

    cdef int check(self, Status status) except -1:
        error, self.error = self.error, None
        if error is not None:
            raise error
        return check(status)

    def advance(self, int steps):
        """Run up to `steps` iterations without the GIL, and return `converged`."""
        cdef Status status = OK
        with nogil:
            while steps > 0 and status == OK:
                status = self.step()
                self.n_iter += 1
                steps -= 1
        self.check(status)
        PyErr_CheckSignals()
        self.converged = status == CONVERGED
        return self.converged


cdef class Gaussian:
    """Python's window on a `Posterior`: see posterior.pxd for its arrays."""

    @staticmethod
    cdef Gaussian wrap(Workspace owner, Posterior* p):
        cdef Gaussian self = Gaussian.__new__(Gaussian)
        self.owner, self.p = owner, p
        return self

    def __init__(self, Design design not None, int T=1, structure="diagonal"):
        """Make a posterior of its own, for a "diagonal", "ar1" or "dense" prior."""
        self.owner = Workspace(design)
        self.p = <Posterior*> take(&self.owner.arena, 1, sizeof(Posterior))
        check(self.owner.arena.status)
        memset(self.p, 0, sizeof(Posterior))
        design.prepare_posteriors()
        allocate_posterior(self.p, &design.d, T,
                           {"diagonal": DIAGONAL, "ar1": AR1, "dense": DENSE}[structure],
                           &self.owner.arena)
        check(self.owner.arena.status)

    def infer(self, y, double noise, bint single=False):
        """Compute the posterior for y (M, T), once `deviation` and `r` or `root` are filled."""
        cdef void* data = address(y, self.owner.design.typenum,
                                  <Py_ssize_t> self.p.d.M * self.p.T)
        cdef Status status
        self.p.single = single
        with nogil:
            if self.p.d.width == 1:
                status = infer(self.p, <const double*> data, noise)
            else:
                status = infer(self.p, <const zdouble*> data, noise)
        check(status)

    @property
    def deviation(self):
        return view(self, self.p.Sigma0.deviation, cnp.NPY_DOUBLE, self.p.d.N)

    @property
    def r(self):
        return view(self, self.p.Sigma0.r, self.owner.design.typenum, self.p.d.n_blocks)

    @property
    def root(self):
        return view(self, self.p.Sigma0.root, self.owner.design.typenum,
                    self.p.Sigma0.offset[self.p.d.n_blocks])

    @property
    def spread(self):
        return view(self, self.p.spread, self.owner.design.typenum,
                    self.p.Sigma0.offset[self.p.d.n_blocks])

    @property
    def mean(self):
        return view(self, self.p.mean, self.owner.design.typenum, self.p.d.N, self.p.T)

    @property
    def gain(self):
        return view(self, self.p.gain, cnp.NPY_DOUBLE, self.p.d.N)

    @property
    def noise(self):
        return self.p.noise

    @property
    def active(self):
        return view(self, self.p.active, cnp.NPY_INT, self.p.n)

    @property
    def whitened(self):
        """W: (M, n) with H = W^H W if n > M, else (n, n) with I - H = W^H W."""
        return view(self, self.p.panel if self.p.n > self.p.d.M else self.p.factor,
                    self.owner.design.typenum, min(self.p.n, self.p.d.M), self.p.n)

    def variance(self):
        """Return diag(Sigma), as a new array."""
        out = np.empty(self.p.d.N)
        marginal_variances(self.p, <double*> cnp.PyArray_DATA(out))
        return out
