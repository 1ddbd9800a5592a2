from divsbl._default.inference cimport Problem
from divsbl._default.priors.entries cimport K
from divsbl._default.priors.passes cimport Chain, Mixture
from divsbl._default.priors.prior cimport Cavity


cdef struct Levels:
    double[K] gamma  # all zero at first
    # When they last moved, old level k was shared between new levels `under[k]` and the next.
    int[K] under
    float[K] up      # the upper one's share

cdef struct Habits:  # the prior mean of a chain's transitions
    float on, off    # the chance that a run of nonzeros begins, and that it ends
    float[K * K] landing  # row k: the chance of each nonzero level after level k


cdef void start_habits(Habits* habits, const Problem* problem) noexcept nogil
cdef void place_levels(Levels* levels, const Problem* problem, const Cavity* cavity) noexcept nogil
cdef void set_levels(Levels* levels, double low, double high) noexcept nogil
cdef void learn_transitions(const Levels* levels, const Habits* habits, Chain* chain) noexcept nogil
cdef void learn_shares(const Levels* levels, float* counts, float* shares) noexcept nogil
cdef void learn_trust(Mixture* mixture, double step) noexcept nogil


# A prior saves a list of numbers, and loads them in the same order. Each call returns the rest.
cdef inline double* save_floats(int n, const float* values, double* learned) noexcept nogil:
    cdef int i
    for i in range(n):
        learned[i] = values[i]
    return learned + n


cdef inline const double* load_floats(int n, float* values, const double* learned) noexcept nogil:
    cdef int i
    for i in range(n):
        values[i] = learned[i]
    return learned + n


cdef inline double* save_levels(const Levels* levels, double* learned) noexcept nogil:
    cdef int k
    for k in range(K):
        learned[k] = levels.gamma[k]
    return learned + K


cdef inline const double* load_levels(Levels* levels, const double* learned,
                                      double growth) noexcept nogil:
    cdef int k
    for k in range(K):
        levels.gamma[k] = learned[k] * growth
    return learned + K
