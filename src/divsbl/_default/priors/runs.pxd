from divsbl._default.inference cimport Problem
from divsbl._default.priors.chain cimport Chain
from divsbl._default.priors.learn cimport Learner
from divsbl._default.priors.prior cimport Prior


cdef struct Runs:
    const Problem* problem
    Chain chain
    Learner learner
    double* r       # (n_blocks,)
    bint scattered  # a level does not depend on the one before it, and r is zero


cdef Prior runs_prior(Runs* state) noexcept nogil
cdef Prior scattered_prior(Runs* state) noexcept nogil
