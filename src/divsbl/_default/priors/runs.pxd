from divsbl._default.inference cimport Problem
from divsbl._default.priors.engine cimport Engine
from divsbl._default.priors.entries cimport Entries
from divsbl._default.priors.learn cimport Habits, Levels
from divsbl._default.priors.passes cimport Chain
from divsbl._default.priors.prior cimport Prior


cdef struct Runs:
    const Problem* problem
    Entries entries
    Engine engine
    Levels levels
    Habits habits
    Chain chain


cdef Prior runs_prior(Runs* state) noexcept nogil
