"""A Python-callable twin of the linear step, for the tests. Only `-Dtwins=true` builds it."""

cimport numpy as cnp

from divsbl._core cimport Design, Workspace, address, check, view
from divsbl._default.linear.step cimport (
    Linear, Route, allocate_linear, allocate_row_cavities, linear_step, stop_sharing,
    start_linear, try_sharing
)

cnp.import_array()


cdef class Step(Workspace):
    cdef Linear s

    def __init__(self, Design design, int T, Route route):
        allocate_linear(&self.s, &design.d, T, route, NULL, &self.arena)
        allocate_row_cavities(&self.s, &self.arena)
        check(self.arena.status)

    def run(self, y, m, v, double noise, row_noise=None, bint single=False):
        """Take a solve's first step, and return its results."""
        cdef Linear* s = &self.s
        cdef int M = s.d.M, N = s.d.N, dtype = self.design.typenum
        start_linear(s, single)
        s.y, s.noise, s.probes.tol = <double*> address(y, dtype, M * s.T), noise, 1e-14
        s.row_noise = <double*> address(row_noise, cnp.NPY_DOUBLE, M)
        view(self, s.m, dtype, N, s.T)[:], view(self, s.v, cnp.NPY_DOUBLE, N)[:] = m, v
        try_sharing(s)
        if not s.sharing:
            stop_sharing(s)
        check(linear_step(s))
        return {
            "mu": view(self, s.mu, dtype, N, s.T),
            "z": view(self, s.z, dtype, N, s.T),
            "tau": view(self, s.tau, cnp.NPY_DOUBLE, N),
            "row_z": view(self, s.row_z, dtype, M, s.T),
            "row_tau": view(self, s.row_tau, cnp.NPY_DOUBLE, M),
            "log_det": s.log_det,
            "quadratic": s.quadratic,
            "noise": s.noise,
            "sharing": s.sharing,
        }
