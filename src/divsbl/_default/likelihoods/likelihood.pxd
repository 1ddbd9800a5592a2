"""What expectation propagation asks of a likelihood over Phi x.

A likelihood owns the linear step's data: `Linear.y`, `Linear.noise`, and any variance that it gives
each row. White Gaussian noise needs no more; any other likelihood keeps a site for each row there.
"""

from divsbl._default.inference cimport Estimate, Problem
from divsbl._default.linear.step cimport Linear
from divsbl._kernels.arena cimport Arena


cdef struct Pace:
    # How far the iteration has come.
    double step      # the weight of new moments against old
    double change    # the last squared step of x, over its total posterior variance
    double typical   # the median tau,
    double fall      # and that over its last value

cdef struct Likelihood:
    void* state
    double rigour    # a factor on the tolerance, under 1 if what it learns creeps for long
    # Runs after the linear step is allocated, perhaps more than once.
    void (*allocate)(void* state, const Problem* problem, Linear* linear,
                     Arena* arena) noexcept nogil
    # Once x has its first sites: set the step's data, with about this `noise` if none is stated.
    void (*start)(void* state, const Problem* problem, Linear* linear, double noise) noexcept nogil
    # After a linear step: the log of how much likelier y is under the likelihood than under the
    # sites, given each row's cavity.
    double (*observe)(void* state, Linear* linear) noexcept nogil
    # The `Linear.noise` that `update` would set.
    double (*next_noise)(const void* state, const Linear* linear, const Pace* pace) noexcept nogil
    # Learn, and set the next linear step's data.
    void (*update)(void* state, Linear* linear, const Pace* pace) noexcept nogil
    # Set `out.noise`, and widen `out.variance` for what the likelihood leaves uncertain.
    void (*report)(const void* state, const Linear* linear, Estimate* out) noexcept nogil
