"""Python-callable twins of the likelihoods, for the tests. Only `-Dtwins=true` builds them."""

cimport numpy as cnp

from divsbl._core cimport Workspace, address, check, view
from divsbl._default.inference cimport Problem
from divsbl._default.likelihoods.binary cimport Binary, binary_likelihood
from divsbl._default.likelihoods.likelihood cimport Likelihood
from divsbl._default.likelihoods.robust cimport Robust, robust_likelihood
from divsbl._default.likelihoods.rows cimport Rows
from divsbl._default.linear.step cimport EXACT, Linear, allocate_linear

cnp.import_array()


cdef class Row(Workspace):
    """One measurement, for a `design` of shape (1, 1). Its present site is N(0, 1)."""

    cdef Problem problem
    cdef Linear linear
    cdef Robust mixture
    cdef Binary probit

    def robust(self, y, z, double tau, variance, share):
        self.mixture.problem, self.mixture.variance, self.mixture.share = (
            &self.problem, variance, share)
        found = self.observe(robust_likelihood(&self.mixture), &self.mixture.rows, y, z, tau,
                             variance[0])
        return found, self.mixture.p_outlier[0]

    def binary(self, y, z, double tau, double noise):
        self.probit.problem = &self.problem
        return self.observe(binary_likelihood(&self.probit), &self.probit.rows, y, z, tau, noise)

    cdef observe(self, Likelihood likelihood, Rows* rows, y, z, double tau, double noise):
        """Return what `observe` does for the cavity N(z, tau), and the site that it proposes."""
        cdef int dtype = self.design.typenum
        self.problem.d, self.problem.T, self.problem.draws = &self.design.d, 1, 1
        self.problem.y = <double*> address(y, dtype, 1)
        allocate_linear(&self.linear, &self.design.d, 1, EXACT, NULL, &self.arena)
        likelihood.allocate(likelihood.state, &self.problem, &self.linear, &self.arena)
        check(self.arena.status)
        if self.mixture.doubt:
            self.mixture.doubt[0] = 1
        view(self, self.linear.row_z, dtype, 1)[:], view(self, rows.y, dtype, 1)[:] = z, 0
        self.linear.y, self.linear.row_noise = rows.y, rows.noise
        self.linear.noise, self.linear.row_tau[0], rows.noise[0] = noise, tau, 1
        return (likelihood.observe(likelihood.state, &self.linear),
                view(self, rows.next_y, dtype, 1)[0], rows.next_noise[0])
