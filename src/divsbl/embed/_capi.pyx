"""The functions behind divsbl.h. They drive the same kernels as `solve` does."""

from cpython.mem cimport PyMem_RawCalloc, PyMem_RawFree
from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport INFINITY, sqrt
from libc.string cimport memcpy, memset

cimport divsbl_api as api
from divsbl_api cimport divsbl_options, divsbl_result, divsbl_status, divsbl_workspace

from divsbl._default cimport choose
from divsbl._default.inference cimport Estimate
from divsbl._kernels.arena cimport Arena, release, take_doubles
from divsbl._kernels.design cimport (
    DEFAULT_L, Dictionary, add_gram, allocate_dictionary, cut_blocks, load_matrix, normalise_noise,
    normalise_signal, restore
)
from divsbl._kernels.posterior cimport marginal_variances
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
    choose.Chooser ep
    Em em
    double* y          # (M,) of unit RMS
    double* variance   # (N,) and the other results, in the solver's units
    double* p_nonzero
    double* gamma
    Arena arena


cdef divsbl_options default_options(api.divsbl_method method) noexcept nogil:
    cdef bint is_ep = method == api.DIVSBL_EP
    return divsbl_options(
        method=method, L=DEFAULT_L, groups=NULL, noise_var=-1,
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
            and options.method in (api.DIVSBL_EP, api.DIVSBL_EM)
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
        status = add_gram(&w.d) if w.d.N <= M else OK
    if status == OK:
        status = allocate_solver(w)
    if status:
        destroy(<divsbl_workspace*> w)
        return failure(status)
    out[0] = <divsbl_workspace*> w
    return api.DIVSBL_OK


cdef Status allocate_solver(Workspace* w) noexcept nogil:
    w.y = take_doubles(&w.arena, <double> w.d.M * w.d.width)
    w.variance, w.gamma = take_doubles(&w.arena, w.d.N), take_doubles(&w.arena, w.d.N)
    w.p_nonzero = take_doubles(&w.arena, w.d.N)
    if w.d.N and w.options.method == api.DIVSBL_EP:
        choose.allocate_chooser(&w.ep, &w.d, 1, choose.default_options(), NULL, &w.arena)
        if w.arena.status:
            return w.arena.status
        choose.allocate_every_model(&w.ep)
        w.ep.options.tol = w.options.tol
        return OK
    elif w.d.N:
        allocate_em(&w.em, &w.d, 1, default_em_options(), &w.arena)
    w.ep.options.tol = w.em.options.tol = w.options.tol
    return w.arena.status


cdef divsbl_status solve(divsbl_workspace* workspace, const double* y,
                         divsbl_result* result) noexcept nogil:
    cdef Workspace* w = <Workspace*> workspace
    cdef Status status
    cdef double scale
    cdef int n_iter = 0
    if not (w and y and result and result.x) or (result.p_nonzero and w.options.method):
        return api.DIVSBL_BAD_ARGUMENT
    memcpy(w.y, y, sizeof(double) * w.d.M * w.d.width)
    status = normalise_signal(&w.d, 1, w.y, &scale)
    if status:
        return failure(status)
    if scale == 0 or w.d.N == 0:
        report_zero(w, scale, result)
        return api.DIVSBL_OK

    w.ep.options.noise = w.em.options.noise = normalise_noise(w.options.noise_var, scale)
    if w.options.method == api.DIVSBL_EP:
        status = choose.start_chooser(&w.ep, w.y)
    else:
        start_em(&w.em, w.y)
    while status == OK and n_iter < w.options.max_iter:
        status = choose.step_chooser(&w.ep) if w.options.method == api.DIVSBL_EP else step_em(&w.em)
        n_iter += 1
    if status != OK and status != CONVERGED:
        return failure(status)
    report(w, scale, result)
    result.n_iter = n_iter
    return api.DIVSBL_OK if status == CONVERGED else api.DIVSBL_NOT_CONVERGED


cdef void report(Workspace* w, double scale, divsbl_result* result) noexcept nogil:
    cdef const Estimate* best
    cdef const double* mean
    cdef double noise
    cdef int j
    if w.options.method == api.DIVSBL_EP:
        best = choose.report_chooser(&w.ep)
        mean, noise, w.variance = best.mean, best.noise, best.variance
        w.p_nonzero, w.gamma = best.p_nonzero, best.gamma
    else:
        mean, noise = <double*> w.em.posterior.mean, w.em.posterior.noise
        marginal_variances(&w.em.posterior, w.variance)
        for j in range(w.d.N):
            w.gamma[j] = w.em.posterior.Sigma0.deviation[j] * w.em.posterior.Sigma0.deviation[j]
    restore(&w.d, scale, 1, w.d.width, mean, result.x)
    if result.std:
        for j in range(w.d.N):
            w.variance[j] = sqrt(w.variance[j])
        restore(&w.d, scale, 1, 1, w.variance, result.std)
    if result.p_nonzero:
        restore(&w.d, scale, 0, 1, w.p_nonzero, result.p_nonzero)
    if result.gamma:
        restore(&w.d, scale, 2, 1, w.gamma, result.gamma)
    result.noise_var = noise * scale * scale if w.options.noise_var < 0 else w.options.noise_var


cdef void report_zero(const Workspace* w, double scale, divsbl_result* result) noexcept nogil:
    """Nothing to explain, or nothing to explain it with: all of y is noise."""
    memset(result.x, 0, sizeof(double) * w.d.n_given * w.d.width)
    clear(w, result.std)
    clear(w, result.p_nonzero)
    clear(w, result.gamma)
    result.noise_var = scale * scale if w.options.noise_var < 0 else w.options.noise_var
    result.n_iter = 0


cdef void clear(const Workspace* w, double* buffer) noexcept nogil:
    if buffer:
        memset(buffer, 0, sizeof(double) * w.d.n_given)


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
        return ("A pointer is NULL, a size or an option is out of range, or p_nonzero was asked of "
                "DIVSBL_EM.")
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
