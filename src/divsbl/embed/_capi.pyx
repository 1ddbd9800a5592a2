"""The functions behind divsbl.h. They drive the same kernels as `solve` does."""

from cpython.mem cimport PyMem_RawCalloc, PyMem_RawFree
from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport INFINITY, sqrt
from libc.string cimport memcpy

cimport divsbl_api as api
from divsbl_api cimport divsbl_options, divsbl_result, divsbl_status, divsbl_workspace

from divsbl._default cimport choose
from divsbl._default.inference cimport Estimate, Noise
from divsbl._default.linear.step cimport prepare_dictionary
from divsbl._default.search cimport Options, Search
from divsbl._kernels.answer cimport Answer, empty_answer, is_empty, restore_answer
from divsbl._kernels.arena cimport Arena, release, take_doubles
from divsbl._kernels.design cimport (
    DEFAULT_L, Dictionary, add_gram, allocate_dictionary, cut_blocks, load_matrix, normalise_noise,
    normalise_signal
)
from divsbl._kernels.posterior cimport Posterior, marginal_variances
from divsbl._kernels.status cimport (
    CONVERGED, NOT_FINITE_PHI, NOT_FINITE_Y, OK, OUT_OF_MEMORY, TOO_LARGE, Status
)
from divsbl.methods.em.steps cimport (
    EM_MAX_ITER, Em, allocate_em, default_em_options, start_em, step_em
)


cdef extern from "divsbl.h":
    ctypedef struct divsbl_table:
        int version
        divsbl_options (*default_options)(api.divsbl_method) noexcept nogil
        divsbl_status (*create)(divsbl_workspace**, const double*, int, int, api.divsbl_field,
                                api.divsbl_order, const divsbl_options*) noexcept nogil
        divsbl_status (*solve)(divsbl_workspace*, const double*, divsbl_result*) noexcept nogil
        void (*destroy)(divsbl_workspace*) noexcept nogil
        const char* (*message)(divsbl_status) noexcept nogil

cdef struct Workspace:
    divsbl_options options
    Dictionary d
    Search chooser
    Em em
    double* y          # (M,) of unit RMS
    double* variance   # (N,) for Algorithm 1
    double* gamma      # (N,) likewise
    Arena arena


cdef divsbl_options default_options(api.divsbl_method method) noexcept nogil:
    cdef bint is_ep = method == api.DIVSBL_EP
    return divsbl_options(
        method=method, L=DEFAULT_L, groups=NULL, noise_var=-1,
        likelihood=api.DIVSBL_GAUSSIAN_OR_ROBUST, ordered=True, nonnegative=False,
        max_iter=<int> choose.MAX_ITER if is_ep else <int> EM_MAX_ITER,
        tol=choose.default_options().tol if is_ep else default_em_options().tol)


cdef divsbl_status create(divsbl_workspace** out, const double* Phi, int M, int N,
                          api.divsbl_field field, api.divsbl_order order,
                          const divsbl_options* options) noexcept nogil:
    cdef Workspace* w
    cdef Status status
    if out:
        out[0] = NULL
    if not (out and Phi and options and M > 0 and N > 0 and options.L > 0 and options.max_iter > 0
            and 0 <= options.tol < INFINITY and options.noise_var < INFINITY
            and options.method in (api.DIVSBL_EP, api.DIVSBL_EM) and has_likelihood(options)
            and has_prior(options, field)
            and field in (api.DIVSBL_REAL, api.DIVSBL_COMPLEX)
            and order in (api.DIVSBL_ROW_MAJOR, api.DIVSBL_COLUMN_MAJOR)):
        return api.DIVSBL_BAD_ARGUMENT
    w = <Workspace*> PyMem_RawCalloc(1, sizeof(Workspace))
    if w == NULL:
        return api.DIVSBL_OUT_OF_MEMORY
    w.options, w.d.grouped = options[0], options.groups != NULL
    status = allocate_dictionary(&w.d, M, N, 1 + (field == api.DIVSBL_COMPLEX), True, NULL)
    if status == OK:
        status = (load_matrix(&w.d, Phi, N, 1) if order == api.DIVSBL_ROW_MAJOR
                  else load_matrix(&w.d, Phi, 1, M))
    if status == OK:
        cut_blocks(&w.d, options.groups, options.L)
        if options.method == api.DIVSBL_EP:
            status = prepare_dictionary(&w.d)
        elif w.d.N <= M:
            status = add_gram(&w.d)
    if status == OK:
        status = allocate_solver(w)
    if status:
        destroy(<divsbl_workspace*> w)
        return failure(status)
    out[0] = <divsbl_workspace*> w
    return api.DIVSBL_OK


cdef bint has_prior(const divsbl_options* options, api.divsbl_field field) noexcept nogil:
    if options.method != api.DIVSBL_EP:
        return options.ordered and not options.nonnegative
    return not options.nonnegative or field == api.DIVSBL_REAL


cdef bint has_likelihood(const divsbl_options* options) noexcept nogil:
    """Whether the method takes it. For signs a stated noise is the unit of x, so it is not 0."""
    if options.likelihood in (api.DIVSBL_GAUSSIAN_OR_ROBUST, api.DIVSBL_GAUSSIAN):
        return True
    return options.method == api.DIVSBL_EP and (
        options.likelihood == api.DIVSBL_ROBUST
        or options.likelihood == api.DIVSBL_BINARY and options.noise_var != 0)


cdef bint read_signs(Py_ssize_t n, double* y) noexcept nogil:
    """Turn each 0 of y into -1, and say whether y held only 1 and one of those two."""
    cdef Py_ssize_t ones = 0, zeros = 0, negatives = 0, i
    for i in range(n):
        ones, zeros, negatives = ones + (y[i] == 1), zeros + (y[i] == 0), negatives + (y[i] == -1)
        y[i] = 1 if y[i] == 1 else -1
    return ones + max(zeros, negatives) == n


cdef Status allocate_solver(Workspace* w) noexcept nogil:
    cdef Options options = choose.default_options()
    w.y = take_doubles(&w.arena, <double> w.d.M * w.d.width)
    if w.d.N and w.options.method == api.DIVSBL_EP:
        options.tol, options.likelihood = w.options.tol, <Noise> w.options.likelihood
        options.ordered, options.nonnegative = w.options.ordered != 0, w.options.nonnegative != 0
        choose.allocate_chooser(&w.chooser, &w.d, 1, options, NULL, &w.arena)
        return w.arena.status or choose.allocate_every_model(&w.chooser)
    if w.d.N:
        w.variance, w.gamma = take_doubles(&w.arena, w.d.N), take_doubles(&w.arena, w.d.N)
        allocate_em(&w.em, &w.d, 1, default_em_options(), &w.arena)
        w.em.options.tol = w.options.tol
    return w.arena.status


cdef divsbl_status solve(divsbl_workspace* workspace, const double* y,
                         divsbl_result* result) noexcept nogil:
    cdef Workspace* w = <Workspace*> workspace
    cdef Answer found = empty_answer(), out
    cdef Status status
    cdef double scale, noise
    cdef int n_iter = 0
    if not (w and y and result and result.x) or (result.p_nonzero and w.options.method):
        return api.DIVSBL_BAD_ARGUMENT
    memcpy(w.y, y, sizeof(double) * w.d.M * w.d.width)
    if w.options.likelihood == api.DIVSBL_BINARY and not read_signs(w.d.M * w.d.width, w.y):
        return api.DIVSBL_BAD_ARGUMENT
    status = normalise_signal(&w.d, 1, w.y, &scale)
    if status == OK and is_empty(&w.d, scale):
        status = CONVERGED
    elif status == OK:
        noise = normalise_noise(w.options.noise_var, scale)
        status = (run_default(w, noise, &n_iter, &found) if w.options.method == api.DIVSBL_EP
                  else run_em(w, noise, &n_iter, &found))
    if status != OK and status != CONVERGED:
        return failure(status)
    if w.options.likelihood == api.DIVSBL_BINARY and w.options.noise_var > 0 and n_iter:
        scale = sqrt(w.options.noise_var / found.noise)
    out = Answer(result.x, result.std, result.p_nonzero, result.gamma, 0)
    restore_answer(&w.d, scale, w.options.noise_var, 1, &found, &out)
    result.noise_var, result.n_iter = out.noise, n_iter
    return api.DIVSBL_OK if status == CONVERGED else api.DIVSBL_NOT_CONVERGED


cdef Status run_default(Workspace* w, double noise, int* n_iter, Answer* found) noexcept nogil:
    cdef const Estimate* best
    cdef Status status
    w.chooser.options.noise = noise
    status = choose.start_chooser(&w.chooser, w.y)
    while status == OK and n_iter[0] < w.options.max_iter:
        status = choose.step_chooser(&w.chooser)
        n_iter[0] += 1
    if status == OK or status == CONVERGED:
        best = choose.report_chooser(&w.chooser)
        found[0] = Answer(best.mean, best.variance, best.p_nonzero, best.gamma, best.noise)
    return status


cdef Status run_em(Workspace* w, double noise, int* n_iter, Answer* found) noexcept nogil:
    cdef const Posterior* p = &w.em.posterior
    cdef Status status = OK
    cdef int j
    w.em.options.noise = noise
    start_em(&w.em, w.y)
    while status == OK and n_iter[0] < w.options.max_iter:
        status = step_em(&w.em)
        n_iter[0] += 1
    marginal_variances(p, w.variance)
    for j in range(w.d.N):
        w.gamma[j] = p.Sigma0.deviation[j] * p.Sigma0.deviation[j]
    found[0] = Answer(<double*> p.mean, w.variance, NULL, w.gamma, p.noise)
    return status


cdef void destroy(divsbl_workspace* workspace) noexcept nogil:
    cdef Workspace* w = <Workspace*> workspace
    if w:
        release(&w.arena)
        release(&w.d.arena)
        PyMem_RawFree(w)


cdef divsbl_status failure(Status status) noexcept nogil:
    if status == NOT_FINITE_PHI or status == NOT_FINITE_Y:
        return api.DIVSBL_NOT_FINITE
    if status == TOO_LARGE:
        return api.DIVSBL_TOO_LARGE
    return api.DIVSBL_OUT_OF_MEMORY if status == OUT_OF_MEMORY else api.DIVSBL_BREAKDOWN


cdef const char* message(divsbl_status status) noexcept nogil:
    if status == api.DIVSBL_OK:
        return "Success."
    if status == api.DIVSBL_NOT_CONVERGED:
        return "max_iter was reached before tol; the result holds the last iterate."
    if status == api.DIVSBL_BAD_ARGUMENT:
        return ("A pointer is NULL, a size, an option or a sign is out of range, or p_nonzero was "
                "asked of DIVSBL_EM.")
    if status == api.DIVSBL_NOT_FINITE:
        return "Phi (in divsbl_create) or y (in divsbl_solve) holds NaN or inf."
    if status == api.DIVSBL_TOO_LARGE:
        return "The workspace would pass the limit of 8 GiB."
    if status == api.DIVSBL_OUT_OF_MEMORY:
        return "There is not enough memory for the workspace."
    if status == api.DIVSBL_BREAKDOWN:
        return "The posterior left the range of double precision."
    return "Unknown status."


cdef divsbl_table table
table.version, table.default_options = api.DIVSBL_API_VERSION, default_options
table.create, table.solve, table.destroy, table.message = create, solve, destroy, message
TABLE = PyCapsule_New(&table, "divsbl.embed._capi.TABLE", NULL)
