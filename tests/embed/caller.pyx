"""A separate extension that calls divsbl through its .pxd, as a user's would."""

import numpy as np

cimport divsbl_api as lib

lib.divsbl_import()


cdef class Solver:
    cdef lib.divsbl_workspace* workspace
    cdef object dtype
    cdef int N
    cdef bint is_ep

    def __init__(self, Phi, method="ep", L=None, noise_var=None, max_iter=None,
                 int[::1] groups=None, likelihood=None, ordered=True, nonnegative=False):
        cdef lib.divsbl_options options = lib.divsbl_default_options(
            lib.DIVSBL_EP if method == "ep" else lib.DIVSBL_EM)
        cdef double[::1] data = Phi.ravel("K").view(float)
        options.ordered, options.nonnegative = ordered, nonnegative
        if likelihood is not None:
            options.likelihood = {"gaussian": lib.DIVSBL_GAUSSIAN, "robust": lib.DIVSBL_ROBUST,
                                  "binary": lib.DIVSBL_BINARY}[likelihood]
        if L is not None:
            options.L = L
        if noise_var is not None:
            options.noise_var = noise_var
        if max_iter is not None:
            options.max_iter = max_iter
        if groups is not None:
            options.groups = &groups[0]
        self.dtype, self.N, self.is_ep = Phi.dtype, Phi.shape[1], method == "ep"
        check(lib.divsbl_create(
            &self.workspace, &data[0], Phi.shape[0], self.N,
            lib.DIVSBL_COMPLEX if Phi.dtype == complex else lib.DIVSBL_REAL,
            lib.DIVSBL_ROW_MAJOR if Phi.flags.c_contiguous else lib.DIVSBL_COLUMN_MAJOR, &options))

    def __dealloc__(self):
        lib.divsbl_destroy(self.workspace)

    def solve(self, y):
        out = {"x": np.empty(self.N, self.dtype), "std": np.empty(self.N),
               "gamma": np.empty(self.N), "p_nonzero": np.empty(self.N)}
        cdef double[::1] data = np.ascontiguousarray(y).view(float), x = out["x"].view(float)
        cdef double[::1] std = out["std"], gamma = out["gamma"], p = out["p_nonzero"]
        cdef lib.divsbl_result result
        result.x, result.std, result.gamma = &x[0], &std[0], &gamma[0]
        result.p_nonzero = &p[0] if self.is_ep else NULL
        cdef lib.divsbl_status status
        with nogil:
            status = lib.divsbl_solve(self.workspace, &data[0], &result)
        if status != lib.DIVSBL_NOT_CONVERGED:
            check(status)
        if not self.is_ep:
            del out["p_nonzero"]
        return out | {"noise_var": result.noise_var, "n_iter": result.n_iter,
                      "converged": status == lib.DIVSBL_OK}


cdef check(lib.divsbl_status status):
    if status != lib.DIVSBL_OK:
        raise RuntimeError(lib.divsbl_message(status).decode())
