"""Algorithm 1's workspace, for Python."""

cimport numpy as cnp
from libc.math cimport INFINITY

from divsbl._core cimport Design, Gaussian, Iteration, address, check, view
from divsbl._kernels.status cimport Status
from divsbl.methods._survey cimport Survey
from divsbl.methods.em.steps cimport (
    COMMON, COMPLETE, EM_MAX_ITER, FULL, ONE_STEP, TOEPLITZ, UNCONSTRAINED, UNCORRELATED, Em,
    EmOptions, allocate_em, default_em_options, start_em, step_em
)

cnp.import_array()

CORRELATIONS = {"toeplitz": TOEPLITZ, "full": FULL, "common": COMMON, "none": UNCORRELATED}
ASCENTS = {"one-step": ONE_STEP, "complete": COMPLETE, "none": UNCONSTRAINED}
MAX_ITER = EM_MAX_ITER
TOL = default_em_options().tol


cdef class EmIteration(Iteration):
    """See steps.pxd for the options, and for the arrays that may be set before the first step."""

    cdef Em em
    cdef object y

    def __init__(self, Design design, y, Survey survey not None, *, correlation, ascent, dense,
                 authors, noise, prune, tol):
        cdef int T = y.shape[1]
        cdef EmOptions options = EmOptions(
            correlation=CORRELATIONS[correlation], ascent=ASCENTS[ascent], dense=dense,
            authors=authors, noise=-1 if noise is None else noise,
            prune=-1 if prune is None else prune, tol=tol)
        self.y = y
        allocate_em(&self.em, &design.d, T, options, &self.arena)
        check(self.arena.status)
        start_em(&self.em, address(y, design.typenum, <Py_ssize_t> design.d.M * T), &survey.found)

    cdef Status step(self) noexcept nogil:
        return step_em(&self.em)

    @property
    def posterior(self):
        return Gaussian.wrap(self, &self.em.posterior)

    @property
    def noise(self):
        return self.em.noise

    @noise.setter
    def noise(self, double value):
        """Step 7 then runs as the paper has it, whatever the survey found of the noise."""
        self.em.noise, self.em.found.ceiling, self.em.found.fits_y = value, INFINITY, False

    @property
    def prune_unit(self):
        return view(self, self.em.prune_unit, cnp.NPY_DOUBLE, self.design.d.N)

    @property
    def tol_unit(self):
        return view(self, self.em.tol_unit, cnp.NPY_DOUBLE, self.design.d.N)

    @property
    def nu(self):
        return view(self, self.em.nu, cnp.NPY_DOUBLE, self.design.d.n_blocks)

    @property
    def B(self):
        """The packed B_i, or None if they are AR(1)."""
        cdef Py_ssize_t size = self.em.posterior.Sigma0.offset[self.design.d.n_blocks]
        return view(self, self.em.B, self.design.typenum, size) if self.em.B else None
