"""The range of variances that a prior's levels should cover."""

from divsbl._default.inference cimport Problem, power_at
from divsbl._default.priors.prior cimport Cavity


cdef enum:
    LEAST_SPAN = 25  # of the top level over the lowest


cdef inline void level_range(const Problem* problem, const Cavity* cavity, double* low,
                             double* high) noexcept nogil:
    """The lowest and highest of the nonzero levels.

    The largest of many |z|^2 overstates its variance, and a signal's tail lies under tau. Both
    ends allow for that, the less so the more channels.
    """
    cdef Py_ssize_t j
    cdef double C = problem.T * problem.d.width * cavity.weight, seen = 0
    for j in range(problem.d.N):
        seen = max(seen, power_at(problem, cavity.z, j)
                   - (9 * max(cavity.tau[j] - cavity.typical, 0) if problem.size else 0))
    high[0] = max(C / (C + 2.5) * seen, LEAST_SPAN * cavity.typical)
    high[0] = min(high[0], cavity.most, 1e28 * cavity.typical)  # within single precision's range
    low[0] = min(C / (C + 5.0) * cavity.typical, high[0] / LEAST_SPAN)
