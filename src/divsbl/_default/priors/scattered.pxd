from divsbl._default.inference cimport Problem
from divsbl._default.priors.engine cimport Engine
from divsbl._default.priors.entries cimport Entries
from divsbl._default.priors.learn cimport Levels
from divsbl._default.priors.passes cimport Mixture
from divsbl._default.priors.prior cimport Prior


cdef struct Scattered:
    const Problem* problem
    Entries entries
    Engine engine
    Levels levels
    Mixture mixture


cdef Prior scattered_prior(Scattered* state) noexcept nogil
