"""A window on each iteration of the first EP, for the tests. Only `-Dtwins=true` builds it."""

import numpy as np

cimport numpy as cnp

from divsbl._core cimport Design, Workspace, address, check, view
from divsbl._default.choose cimport allocate_chooser, default_options
from divsbl._default.ep.loop cimport anchor_ep, start_ep, step_ep
from divsbl._default.ep.state cimport Ep
from divsbl._default.likelihoods.white cimport white_likelihood
from divsbl._default.linear.step cimport Route
from divsbl._default.priors.runs cimport runs_prior
from divsbl._default.search cimport Options, Search
from divsbl._kernels.status cimport CONVERGED, Status

cnp.import_array()


cdef class Loop(Workspace):
    cdef Search c
    cdef object y

    def __init__(self, Design design, y, Route route, double tol=1e-3, bint anchored=False):
        cdef Options options = default_options()
        options.route, self.y = route, y
        allocate_chooser(&self.c, &design.d, 1, options, NULL, &self.arena)
        check(self.arena.status)
        self.c.problem.y = <double*> address(y, design.typenum, design.d.M)
        self.c.problem.noise, self.c.problem.least_noise, self.c.problem.tol = -1, 1e-26, tol
        start_ep(&self.c.parts.ep, &self.c.problem, runs_prior(&self.c.parts.runs),
                 white_likelihood(&self.c.parts.white), <double> design.d.M / design.d.N, 0.05,
                 &self.c.trial)
        if anchored:
            anchor_ep(&self.c.parts.ep, NULL)

    cdef entries(self, const double* data):
        return np.array(view(self, data, self.design.typenum, self.design.d.N))

    cdef reals(self, const double* data):
        return np.array(view(self, data, cnp.NPY_DOUBLE, self.design.d.N))

    def step(self):
        """Run one iteration, and return copies of what it holds."""
        cdef Ep* ep = &self.c.parts.ep
        cdef Status status = step_ep(ep)
        check(status)
        return {
            "converged": status == CONVERGED,
            "m": self.entries(ep.linear.m),
            "v": self.reals(ep.linear.v),
            "mu": self.entries(ep.linear.mu),
            "z": self.entries(ep.linear.z),
            "tau": self.reals(ep.linear.tau),
            "gain": self.reals(ep.linear.gain),
            "mean": self.entries(ep.moments.mean),
            "variance": self.reals(ep.moments.variance),
            "log_z": ep.moments.log_z,
            "noise": ep.linear.noise,
            "damping": ep.pace.step,
            "evidence": ep.evidence,
        }
