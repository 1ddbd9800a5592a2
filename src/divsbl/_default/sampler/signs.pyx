"""Signs that a few effects are all there is to x, so that nothing else need be tried."""

from libc.math cimport fabs, sqrt

from divsbl._default.sampler.chain cimport keep_if_clear
from divsbl._default.sampler.effects cimport count_in_use, face_the_rest, slot_of
from divsbl._default.sampler.places cimport Places, gram_column, trace
from divsbl._kernels.blas cimport energy

cdef double CLEAR = 10  # the log odds of an effect that no background would pass for


cdef bint is_crowded(const Effects* e) noexcept nogil:
    """Whether solved effects look like parts of something wider, which other models describe.

    That is so if two are neighbours, or if the others leave one under a tenth of its column.
    """
    cdef const Places* p = &e.places
    cdef int width = e.problem.d.width, i, j
    if p.atoms > width:
        return False
    for i in range(e.count):
        if 10 * e.noise < width * e.variance[i * width] * e.AA[slot_of(e, i * width) * (e.ld + 1)]:
            return True
        for j in range(i if e.problem.ordered and not p.is_curve else 0):
            if fabs(e.each[i].position - e.each[j].position) == 1:
                return True
    return False


cdef bint leaves_noise(Chain* c) noexcept nogil:
    """Whether the residual lies no more along the columns than white noise would.

    This is the score test for a background beside the clear effects, at two deviations. It drops
    the others, which may have taken the background's part. It is blind where Phi has no more
    strong directions than there are effects, as where all columns share a large mean.
    """
    cdef Effects* e = &c.effects
    cdef Places* p = &e.places
    cdef double seen = 0, expected = 0, square = 0, own = 0
    cdef Py_ssize_t j
    for j in reversed(range(e.count)):
        keep_if_clear(c, j, CLEAR)
    face_the_rest(e)
    for j in range(p.n):
        seen, expected = seen + trace(p, e.P, j), expected + trace(p, e.S, j)
        own += trace(p, p.own, j)
    for j in range(4):
        square += energy(p.length, gram_column(p, <int> (p.n * (j + 0.5) / 4), 0)) * p.length / 4
    if own * own < (count_in_use(e) / e.problem.d.width + 2) * square:
        return False
    expected *= p.signals * e.noise / e.problem.d.width
    # The ratio is like chi-squared, whose cube root is close to normal. A tenth more is allowed
    # for sources between the places, which many snapshots would always reveal.
    return seen <= expected * (0.1 + (1 + 2 * sqrt(2 * square / e.problem.draws) / own / 3) ** 3)
