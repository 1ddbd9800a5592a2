"""Lay the bands of a grid out as the lines of a chain."""

from divsbl._default.inference cimport Band, Problem
from divsbl._default.priors.passes cimport Chain


cdef enum:
    PARENTS = 3  # after the three axes comes a direction from each entry's parent to the entry


cdef inline Py_ssize_t band_size(const Band* band) noexcept nogil:
    return <Py_ssize_t> band.shape[0] * band.shape[1] * band.shape[2]


cdef inline Py_ssize_t count_lines(const Band* band, int direction) noexcept nogil:
    return band_size(band) // (1 if direction == PARENTS else band.shape[direction])


cdef inline bint has_neighbours(const Problem* problem, int direction) noexcept nogil:
    cdef int b
    for b in range(problem.n_bands):
        if (problem.bands[b].parent >= 0 if direction == PARENTS
                else problem.bands[b].shape[direction] > 1):
            return True
    return False


cdef inline Py_ssize_t parent_of(const Band* band, const Band* parent, Py_ssize_t i) noexcept nogil:
    """The caller's index of the entry that covers entry i of `band`, one scale coarser."""
    cdef Py_ssize_t at = parent.start, stride = 1, axis
    for axis in range(2, -1, -1):
        at += i % band.shape[axis] * parent.shape[axis] // band.shape[axis] * stride
        i, stride = i // band.shape[axis], stride * parent.shape[axis]
    return at


cdef inline void lay_axis(Chain* chain, int* start, const Problem* problem, const int* kept,
                          int axis) noexcept nogil:
    """Each line along `axis` is a block. `kept` gives the entry of each of the caller's columns."""
    cdef const Band* band
    cdef Py_ssize_t place = 0, block = 0, b, line, stride, first, i, j
    for b in range(problem.n_bands):
        band = problem.bands + b
        stride = 1 if axis == 2 else band.shape[2] * (band.shape[1] if axis == 0 else 1)
        for line in range(count_lines(band, axis)):
            first = band.start + line // stride * stride * band.shape[axis] + line % stride
            start[block], block = place, block + 1
            for i in range(band.shape[axis]):
                chain.entry[place] = j = kept[first + i * stride]
                # Only the last axis's columns were compared. The others are taken to be as alike.
                chain.link[place] = -1 if i == 0 else problem.distinct[j] if j > 0 else 1
                place += 1
    start[block] = place


cdef inline void lay_parents(Chain* chain, int* start, const Problem* problem,
                             const int* kept) noexcept nogil:
    """Each line is a parent, which is only heard, and then its child. Their signs are unrelated."""
    cdef const Band* band
    cdef Py_ssize_t b, i, place, j
    for b in range(problem.n_bands):
        band = problem.bands + b
        for i in range(band_size(band)):
            place = 2 * (band.start + i)
            j = kept[parent_of(band, problem.bands + band.parent, i)] if band.parent >= 0 else -1
            chain.entry[place], chain.entry[place + 1] = -2 - j, kept[band.start + i]
            chain.link[place], chain.link[place + 1] = -1, 0 if j >= 0 else -1
    start[0], start[1] = 0, chain.length
