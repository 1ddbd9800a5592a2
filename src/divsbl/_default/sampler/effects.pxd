"""A set of effects, with their amplitudes integrated out.

An effect has a position among the places and a level, the log of its amplitudes' prior variance.
With g = exp(level) / noise, each signal is N(0, noise C), where C = I + sum(g A A^T) over the
effects' atoms A.
"""

from libc.math cimport exp

from divsbl._default.inference cimport Problem
from divsbl._default.sampler.places cimport Places
from divsbl._kernels.arena cimport Arena


cdef enum:
    # Atoms of all effects together. Hundreds of effects mix too slowly to sample: EP and the
    # background describe them.
    MOST_ATOMS_IN_USE = 512

cdef double ROUNDING

cdef struct Effect:
    double position    # a whole number, except on a curve
    double level
    double amplitude   # a draw of it, where it must not be negative

cdef struct Effects:
    Places places
    const Problem* problem
    double noise
    int count, limit
    Effect[MOST_ATOMS_IN_USE] each
    # An effect's atoms lie in a slot. One that is taken out leaves them there, since it often
    # comes back.
    int[MOST_ATOMS_IN_USE] slot     # of each effect, and then the free ones, the newest first
    double[MOST_ATOMS_IN_USE] held  # the position that each slot was filled for
    int filled         # atoms in the slots so far
    int ld             # the leading dimension of the small matrices
    double* A          # (m, filled)
    double* gram       # (length, filled) their products with the places' atoms
    double* AA         # (filled, filled) lower triangle of A^T A
    double* Ay         # (filled, signals)
    # Of the k = count * places.atoms atoms in use, in the order of `each`.
    double* R          # (k, k) R R^T = A^T A + diag(1 / g)
    double* white      # (k, signals) R^-1 A^T y
    double* W          # (length, k) gram R^-T
    # What one more effect would meet at each place, whose atoms are a.
    double* Q          # (length, signals) a^T C^-1 y
    double* S          # (n, pairs) a^T C^-1 a
    double* P          # (n, pairs) Q Q^T, once `face_the_rest` has set it
    # Set by `solve`.
    double* mean       # (k, T) of the amplitudes
    double[MOST_ATOMS_IN_USE] variance
    double* residual   # (m, T)
    double misfit, free, log_likelihood
    double* inverse    # (k, k) R^-1
    double* work       # (n, 2 pairs), or (ld, T + 1) if that is larger


cdef inline int count_in_use(const Effects* e) noexcept nogil:
    return e.count * e.places.atoms


cdef inline Py_ssize_t slot_of(const Effects* e, Py_ssize_t atom) noexcept nogil:
    return e.slot[atom // e.places.atoms] * e.places.atoms + atom % e.places.atoms


cdef inline double ridge(const Effects* e, Py_ssize_t atom) noexcept nogil:
    """1 / g."""
    return e.noise * exp(-e.each[atom // e.places.atoms].level)


cdef void allocate_effects(Effects* e, const Problem* problem, Arena* arena) noexcept nogil
cdef bint reload_effects(Effects* e) noexcept nogil
cdef bint refactor(Effects* e) noexcept nogil
cdef void add_effect(Effects* e, Effect effect) noexcept nogil
cdef Effect remove_effect(Effects* e, int i) noexcept nogil
cdef void solve(Effects* e) noexcept nogil
cdef void subtract_effects(Effects* e, const double* amplitudes) noexcept nogil
cdef void face_the_rest(Effects* e) noexcept nogil
