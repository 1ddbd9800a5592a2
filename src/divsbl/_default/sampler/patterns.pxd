"""The prior over the set of places that hold effects.

The odds of one more effect are constant. Given their number k, they are scattered, or else lie in
runs, whose number is as likely to be any from 1 to k. All sets of one kind are equally likely.
"""

from libc.math cimport exp, log, log1p


cdef struct Patterns:
    int n              # places
    double more        # the log odds of one more effect
    double in_runs     # the probability of runs; 0 where order means nothing
    double* factorial  # (n + 2,) log(i!)


cdef inline void fill_factorials(Patterns* prior) noexcept nogil:
    cdef int i
    prior.factorial[0] = 0
    for i in range(1, prior.n + 2):
        prior.factorial[i] = prior.factorial[i - 1] + log(i)


cdef inline double log_choose(const Patterns* prior, int n, int k) noexcept nogil:
    return prior.factorial[n] - prior.factorial[k] - prior.factorial[n - k]


cdef inline double log_pattern(const Patterns* prior, int k, int runs) noexcept nogil:
    """The log probability of one set of k places in that many runs, but for a constant."""
    cdef double scattered = -log_choose(prior, prior.n, k), joined
    if not (prior.in_runs and 0 < runs <= min(k, prior.n - k + 1)):
        return k * prior.more + scattered
    scattered += log1p(-prior.in_runs)
    joined = (log(prior.in_runs / k) - log_choose(prior, k - 1, runs - 1)
              - log_choose(prior, prior.n - k + 1, runs))
    return k * prior.more + max(scattered, joined) + log1p(exp(-abs(scattered - joined)))
