"""The workspace of expectation propagation, which ep.pyx, sites.pyx and stopping.pyx share.

An entry's *site* is the Gaussian N(m_j, v_j) that takes the place of its prior in the linear step.
Its *cavity* N(z_j, tau_j) is its posterior there with its own site divided out.
"""

from divsbl._default.inference cimport Estimate, Problem
from divsbl._default.likelihoods.likelihood cimport Likelihood, Pace
from divsbl._default.linear.step cimport Linear
from divsbl._default.priors.prior cimport Moments, Prior
from divsbl._default.ep.variational cimport Variational


cdef struct Ep:
    # The estimate of x is `linear.mu`. It equals `moments.mean` at a fixed point, and fits y away
    # from one.
    const Problem* problem
    Prior prior
    Likelihood likelihood
    Linear linear
    Moments moments
    Pace pace
    Variational variational
    Py_ssize_t length   # of an (N, T) array, in doubles
    double* previous    # (N, T) the mean one iteration ago
    double* work        # (N, T)
    double* scaled_tau  # (N,)
    double* overlaps    # (T, T)
    Estimate* kept      # the best iterate so far

    int n_iter
    int n_kept          # the iteration that `kept` holds,
    bint is_trusted     # and whether its evidence can be
    int setbacks        # iterations that did not get closer to a fixed point,
    int failures        # and those of them that were far from one
    double milestone    # the typical tau when they were last forgiven
    bint is_warm        # started from an earlier solution
    int mean_field      # has tau kept to an incoherent Phi's? 1 yes, -1 no, 0 not yet measured
    double movement     # the last squared step of the estimate
    double spread       # the total posterior variance
    double draws        # how many independent signals the cavities amount to
    double evidence     # of this iterate,
    double row_evidence  # and the likelihood's part of it


cdef inline double estimate_variance(const Ep* ep, Py_ssize_t j) noexcept nogil:
    """Anchored sites are a prior of their own, so theirs is reported, without its hardening."""
    if ep.variational.n_steps:
        return 1 / (1 / ep.linear.tau[j] + 1 / (ep.variational.strength * ep.linear.v[j]))
    return ep.moments.variance[j]
