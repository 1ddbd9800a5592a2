"""A set of effects, with their amplitudes integrated out.

An effect has a position among the places and a level, the log of its amplitudes' prior variance.
With g = exp(level) / noise, each signal is N(0, noise C), where C = I + sum(g A A^T) over the
effects' atoms A.
"""

from divsbl._default.sampler.places cimport Places
from divsbl._default.inference cimport Problem
from divsbl._kernels.arena cimport Arena


cdef enum:
    MOST_EFFECTS = 24
    RANK = 48  # the most atoms of all effects together: a sweep costs the cube of their number

cdef struct Effect:
    double position    # a whole number, except on a curve
    double level
    double amplitude   # a draw of it, where it must not be negative

cdef struct Effects:
    Places places
    const Problem* problem
    double noise
    int count, limit
    Effect[MOST_EFFECTS] each
    # Of the k = count * places.atoms atoms. The small matrices have the leading dimension RANK.
    double* A          # (m, k)
    double* gram       # (length, k) their products with the places' atoms
    double* AA         # (k, k) lower triangle of A^T A
    double* Ay         # (k, signals)
    # Set by `factor`.
    double* whiten     # (k, k) R^-1, where R R^T = A^T A + diag(1 / g)
    double* white      # (k, signals) R^-1 A^T y
    double log_det     # of C
    # Set by `solve`.
    double* mean       # (k, T) of the amplitudes
    double[RANK] variance
    double misfit, free, log_likelihood
    # Set by `condition`: what one more effect would meet at each place, whose atoms are a.
    double* W          # (length, k) gram R^-T
    double* Q          # (length, signals) a^T C^-1 y
    double* S          # (n, pairs) a^T C^-1 a
    double* P          # (n, pairs) Q Q^T
    double* work       # (n, 2 pairs), or (m, T) if that is larger


cdef void allocate_effects(Effects* e, const Problem* problem, Arena* arena) noexcept nogil
cdef void add_effect(Effects* e, Effect effect) noexcept nogil
cdef Effect remove_effect(Effects* e, int i) noexcept nogil
cdef bint factor(Effects* e) noexcept nogil
cdef void solve(Effects* e) noexcept nogil
cdef void condition(Effects* e) noexcept nogil
cdef void weigh(Effects* e, double first, int count, double level, double* gain) noexcept nogil
