"""A Markov chain over sets of effects: their prior, and the moves that leave the posterior alone.

The prior odds of one more effect are constant, and it is as likely at one place as at another,
but a whole step from the others: the columns could not show two that are closer.
Its level is Student's t about a centre that all share, since effects tend to be of one size but
need not be. On a curve the share of effects that sit exactly on a column is learned.
"""

from libc.stdint cimport uint64_t

from divsbl._default.sampler.effects cimport MOST_EFFECTS, Effect, Effects
from divsbl._default.inference cimport Problem


cdef struct Chain:
    Effects effects
    uint64_t stream
    double centre      # of the levels
    Effect moving      # the effect that is being drawn
    double* chance     # (n,) the probability of each place, for the last effect that was drawn
    double* alone      # (n,) for `move_pair`: the gain of each place, and
    double* unseen     # (n,) its S, with both effects out
    double share       # how far past those places it then lay
    double entropy     # of that effect given the others, estimated from its move
    bint is_warm       # moves are exact; until then they are greedy about signs
    bint is_broken     # a factorisation failed

cdef struct State:
    int count
    Effect[MOST_EFFECTS] each
    double noise, centre
    double height      # log p(y, effects)


cdef void start_chain(Chain* c, const Problem* problem) noexcept nogil
cdef double grow(Chain* c) noexcept nogil
cdef void relocate(Chain* c, int i, bint may_vanish) noexcept nogil
cdef void move_pair(Chain* c) noexcept nogil
cdef void jump(Chain* c) noexcept nogil
cdef void end_sweep(Chain* c) noexcept nogil
cdef double log_joint(const Chain* c) noexcept nogil
cdef void remember(const Chain* c, State* state) noexcept nogil
cdef bint keep_higher(Chain* c, const State* state) noexcept nogil
