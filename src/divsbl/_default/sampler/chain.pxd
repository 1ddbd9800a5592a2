"""A Markov chain over sets of effects: their prior, and the moves that leave the posterior alone.

patterns.pxd has the prior over their places. On a curve, effects keep a whole step apart: the
columns could not show two that are closer. An effect's level is Student's t about a centre that all
share, since effects tend to be of one size but need not be. On a curve the share of effects that
sit exactly on a column is learned.
"""

from libc.stdint cimport uint64_t

from divsbl._default.inference cimport Estimate, Problem
from divsbl._default.sampler.effects cimport MOST_ATOMS_IN_USE, Effect, Effects
from divsbl._default.sampler.patterns cimport Patterns
from divsbl._default.survey.spectrum cimport Spectrum
from divsbl._kernels.arena cimport Arena


cdef struct Chain:
    Effects effects
    Patterns patterns
    uint64_t stream
    double occam       # what the background's ratio costs, as against knowing it
    double centre      # of the levels
    Effect moving      # the effect that is being drawn
    double* chance     # (n,) the probability of each place, for the last effect that was drawn
    double* alone      # (n,) for `move_pair`: the gain of each place, and
    double* unseen     # (n,) its S, with both effects out
    char* taken        # (n + 4,) work: whether each place, from -2, holds an effect
    double share       # how far past those places it then lay
    double bonus       # what its log odds gain where one place stands out: it may be any effect
    double entropy     # of that effect given the others, estimated from its move
    bint is_warm       # moves are exact; until then they are greedy about signs
    bint is_broken     # a factorisation failed

cdef struct State:
    int count
    Effect[MOST_ATOMS_IN_USE] each
    double noise, centre, ratio, occam
    double height      # log p(y, effects)


cdef void allocate_chain(Chain* c, const Problem* problem, Arena* arena) noexcept nogil
cdef void start_chain(Chain* c, const Problem* problem, const Spectrum* spectrum,
                      const Estimate* guess) noexcept nogil
cdef void draw_background(Chain* c, bint insists) noexcept nogil
cdef double grow(Chain* c) noexcept nogil
cdef void relocate(Chain* c, int i, bint may_vanish) noexcept nogil
cdef void keep_if_clear(Chain* c, int i, double odds) noexcept nogil
cdef void move_pair(Chain* c) noexcept nogil
cdef void jump(Chain* c) noexcept nogil
cdef void end_sweep(Chain* c) noexcept nogil
cdef int mark_places(Chain* c) noexcept nogil
cdef double log_joint(Chain* c) noexcept nogil
cdef double below_the_floor(const Chain* c) noexcept nogil
cdef void remember(Chain* c, State* state) noexcept nogil
cdef bint keep_higher(Chain* c, const State* state) noexcept nogil
