from divsbl._default.inference cimport Problem
from divsbl._default.priors.prior cimport Prior


cdef struct Dense:
    const Problem* problem
    double v     # the variance of every entry
    double next  # what the last cavities favour


cdef Prior dense_prior(Dense* state) noexcept nogil
