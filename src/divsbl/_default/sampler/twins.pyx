"""Python-callable twins of the two models, for the tests. Only `-Dtwins=true` builds them."""

from types import SimpleNamespace

import numpy as np

cimport numpy as cnp
from libc.math cimport INFINITY
from libc.string cimport memset

from divsbl._core cimport Design, address, check
from divsbl._default.powers cimport Powers, powers_inference
from divsbl._default.sampler.stages cimport BACKGROUND, EMPTY, Sampler, sampler_inference
from divsbl._default.inference cimport Estimate, Inference, Problem
from divsbl._default.survey.spectrum cimport Spectrum
from divsbl._kernels.arena cimport Arena, release
from divsbl._kernels.status cimport OK, Status

cnp.import_array()


cdef double* data(cnp.ndarray array):
    return <double*> cnp.PyArray_DATA(array)


def run(model, Design design, y, *, noise=-1, draws=None, size=None, ordered=True,
        nonnegative=False, background=False):
    """Run one model alone on y (M, T), in the solver's units, and return its estimate."""
    cdef Arena arena = Arena(NULL, 0, OK)
    cdef Sampler sampler
    cdef Powers powers
    cdef Spectrum spectrum
    cdef Problem problem
    cdef Estimate out
    cdef Inference way
    cdef Status status
    cdef int N = design.d.N, T = y.shape[1], steps = 0
    memset(&sampler, 0, sizeof(Sampler))
    memset(&powers, 0, sizeof(Powers))
    memset(&spectrum, 0, sizeof(Spectrum))
    way = sampler_inference(&sampler, &spectrum) if model == "few" else powers_inference(&powers)
    memset(&problem, 0, sizeof(Problem))
    memset(&out, 0, sizeof(Estimate))
    problem.d, problem.T, problem.draws, problem.rows = &design.d, T, draws or T, design.d.M
    problem.y = <double*> address(y, design.typenum, design.d.M * T)
    problem.size = <double*> address(size, cnp.NPY_DOUBLE, N)
    problem.bar = -INFINITY
    problem.noise, problem.ordered, problem.nonnegative = noise, ordered, nonnegative
    mean, (variance, p_nonzero, gamma, site) = np.empty((N, T), y.dtype, "F"), np.empty((4, N))
    out.mean, out.variance, out.p_nonzero = data(mean), data(variance), data(p_nonzero)
    error = np.empty_like(y)
    out.error = data(error)
    out.gamma, out.site, out.evidence = data(gamma), data(site), -INFINITY
    try:
        way.allocate(way.state, &problem, &arena)
        check(arena.status)
        status = way.start(way.state, &problem, BACKGROUND if background else EMPTY, NULL)
        while status == OK:
            status, steps = way.step(way.state), steps + 1
        check(status)
        way.report(way.state, &out)
    finally:
        release(&arena)
    return SimpleNamespace(mean=mean, variance=variance, p_nonzero=p_nonzero, gamma=gamma,
                           noise=out.noise, free=out.free, misfit=out.misfit, steps=steps,
                           evidence=out.evidence)
