"""The default solver's workspace, which ep.pyx, matching.pyx and stopping.pyx share."""

from divsbl._default.linear.step cimport Linear, Route
from divsbl._default.priors.chain cimport Chain
from divsbl._default.priors.learn cimport Learner
from divsbl._kernels.scalars cimport power


cdef enum Attempt:
    FIRST
    SCATTERED  # the first explained little, so this one expects no runs
    LAST

cdef struct EpOptions:
    Route route
    double noise        # a stated noise variance; negative to learn it
    double least_noise  # what the rounding in products with Phi amounts to
    double tol          # on the squared step of the mean, over the posterior variance

cdef struct Ep:
    # The estimate of x is `linear.mu`. It equals `mean` at a fixed point, and fits y away from one.
    EpOptions options
    Linear linear
    Learner learner
    Chain chain

    double* mean        # (N, T) the posterior under the true prior: its mean,
    double* variance    # (N,) and its variance
    double* r           # (n_blocks,)
    double* distinct    # (N,) near 1, or near 0 where a column is parallel to the one before
    double* previous    # (N, T) the mean one iteration ago
    double* work        # (N, T)

    Attempt attempt
    double first_floor  # the `floor` at which the first attempt ended
    bint is_over        # the next step begins another attempt
    int n_iter          # of this attempt
    int setbacks        # iterations that did not get closer to a fixed point,
    int failures        # and those of them that were far from one
    int n_anchored      # iterations since the stand-ins were anchored at zero; 0 before that
    bint is_flat        # the anchored stand-ins are those of the first iteration,
    double flat_error   # which had this held-out error
    bint is_warm        # started from an earlier solution
    int mean_field      # has tau kept to an incoherent Phi's? 1 yes, -1 no, 0 not yet measured
    double step         # the weight of new moments against old
    double floor        # the median tau, which is the chain's unit of variance
    double fall         # floor over its last value
    double movement     # the last squared step of the estimate
    double spread       # the total posterior variance
    double change       # movement / spread


cdef inline Py_ssize_t place(const Ep* ep, Py_ssize_t j, Py_ssize_t c) noexcept nogil:
    """Where real channel c of entry j lies in an (N, T) array."""
    cdef Py_ssize_t shift = ep.linear.d.width - 1
    return (((c >> shift) * ep.chain.N + j) << shift) + (c & shift)


cdef inline double power_at(const Ep* ep, const double* x, Py_ssize_t j) noexcept nogil:
    """The mean of |x_j|^2 over the signals."""
    cdef double total = 0
    cdef Py_ssize_t c
    for c in range(ep.chain.C):
        total += power(x[place(ep, j, c)])
    return total / ep.linear.T


cdef inline double estimate_variance(const Ep* ep, Py_ssize_t j) noexcept nogil:
    """Anchored stand-ins match the true prior's posterior in power only, so theirs is reported."""
    return ep.linear.gain[j] * ep.linear.tau[j] if ep.n_anchored else ep.variance[j]
