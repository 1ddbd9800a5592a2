"""Random draws from a stream that its owner holds, so that a solve is repeatable."""

from libc.math cimport M_PI, cos, log, sqrt
from libc.stdint cimport uint64_t


ctypedef double (*LogDensity)(void* context, double x) noexcept nogil


cdef inline double uniform(uint64_t* stream) noexcept nogil:
    """A draw from (0, 1), by SplitMix64."""
    stream[0] += 0x9e3779b97f4a7c15ULL
    cdef uint64_t z = stream[0]
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9ULL
    z = (z ^ z >> 27) * 0x94d049bb133111ebULL
    return (((z ^ z >> 31) >> 12) + 0.5) * 2.0**-52


cdef inline bint accept(uint64_t* stream, double log_ratio) noexcept nogil:
    """Metropolis's test."""
    return log(uniform(stream)) < log_ratio


cdef inline double normal(uint64_t* stream) noexcept nogil:
    cdef double radius = sqrt(-2 * log(uniform(stream)))
    return radius * cos(2 * M_PI * uniform(stream))


cdef inline double student(uint64_t* stream) noexcept nogil:
    """A draw from Student's t with two degrees of freedom."""
    cdef double u = uniform(stream)
    return (2 * u - 1) / sqrt(2 * u * (1 - u))


cdef inline double log_student(double z) noexcept nogil:
    """The log density of `student`."""
    return -1.5 * log(2 + z * z)


cdef inline int choice(uint64_t* stream, int n, const double* chance) noexcept nogil:
    """An index drawn by `chance` (n,), which sums to one."""
    cdef double u = uniform(stream)
    cdef int j, last = 0
    for j in range(n):
        if chance[j] > 0:
            last, u = j, u - chance[j]
            if u < 0:
                break
    return last


cdef inline double slice_draw(uint64_t* stream, LogDensity density, void* context, double x,
                              double width) noexcept nogil:
    """Move x by slice sampling, within a window of `width` that shrinks at each miss."""
    cdef double height = density(context, x) + log(uniform(stream))
    cdef double low = x - width * uniform(stream), high = low + width, trial
    for _ in range(60):  # by then the window is a rounding error wide
        trial = low + (high - low) * uniform(stream)
        if density(context, trial) > height:
            return trial
        if trial < x:
            low = trial
        else:
            high = trial
    return x
