from divsbl._default.sampler.effects cimport MOST_ATOMS_IN_USE, Effects
from divsbl._default.sampler.places cimport Places
from divsbl._kernels.arena cimport Arena


cdef enum:
    SPARE_TRACKS = 32  # beyond the most effects
    SWEEPS = 200       # at most: they leave a few percent of the posterior variance as error

cdef struct Tracks:
    int count, most
    double* each       # (n, most) summed over the sweeps: the probability of each place
    double[MOST_ATOMS_IN_USE + SPARE_TRACKS] energy  # of each
    int[MOST_ATOMS_IN_USE + SPARE_TRACKS] sweep      # the last in which each took an effect
    int* places        # (n,) work
    double* work       # (n,)
    double* kept       # (n, most) the clear ones, for the report
    double* spare      # the same, where an earlier chain's report may still be in use
    int* draws         # (most, SWEEPS) where the effects were in each sweep, up to a -1
    int* unclaimed     # work, of the same shape


cdef void allocate_tracks(Tracks* t, const Effects* e, Arena* arena) noexcept nogil
cdef void follow(Tracks* t, Py_ssize_t n, const double* spread, int sweep) noexcept nogil
cdef void note_places(Tracks* t, const Effects* e, int sweep) noexcept nogil
cdef int keep_tracks(Tracks* t, Places* p, int sweeps) noexcept nogil
