from divsbl._default.inference cimport Problem
from divsbl._default.priors.engine cimport Engine
from divsbl._default.priors.entries cimport Entries
from divsbl._default.priors.learn cimport Habits, Levels
from divsbl._default.priors.passes cimport MOST_OPINIONS, Chain, Mixture
from divsbl._default.priors.prior cimport Prior


cdef struct Grid:
    const Problem* problem
    Entries entries
    Engine engine
    Levels levels
    Habits habits
    int n_chains
    int n_axes  # the chains that run along an axis come first
    Chain[MOST_OPINIONS] chains
    Mixture mixture


cdef Prior grid_prior(Grid* state) noexcept nogil
