"""Cheap signs that a few effects may be the best model, and that no other need be tried."""

from libc.math cimport fabs, sqrt

from divsbl._default.survey.columns cimport column_of, inner, multiply
from divsbl._default.sampler.effects cimport RANK, condition
from divsbl._default.sampler.places cimport Places, gram_column, trace
from divsbl._default.inference cimport power_at
from divsbl._kernels.blas cimport energy
from divsbl._kernels.design cimport Dictionary
from divsbl._kernels.scalars cimport power


cdef enum:
    SAMPLE = 16  # places that stand for all
    PANEL = 256

# The squared cosine above which EP loses track of which of two columns holds an effect. Below it,
# as on a twice oversampled grid, EP is as accurate as the sampler and far cheaper.
cdef double CLOSE = 0.85


cdef double likeness(const Problem* problem, bint far) noexcept nogil:
    """The mean squared cosine of places that are neighbours, or else half of all places apart."""
    cdef const Dictionary* d = problem.d
    cdef int n = d.n_blocks if d.grouped else d.N, i, j
    cdef int step = n // 2 if far else 1
    cdef double total = 0
    for i in range(SAMPLE if n > 1 else 0):
        j = <int> ((n - step) * (i + 0.5) / SAMPLE)
        total += power(inner(d, d.start[j], d.start[j + step]) if d.grouped
                       else inner(d, j, j + step))
    return total / SAMPLE


cdef bint has_close_neighbours(const Problem* problem) noexcept nogil:
    """A group is as close to another as the closest of their columns, so it needs less."""
    cdef const Dictionary* d = problem.d
    return likeness(problem, False) > (0.5 if d.grouped and d.n_blocks < d.N else CLOSE)


cdef bint has_linked_neighbours(const Problem* problem) noexcept nogil:
    """Whether Phi is large, and its neighbours far more alike than chance, as genotypes are.

    Looking for a few effects then costs less than one iteration of EP.
    """
    return (min(problem.rows, problem.d.N) >= 200 and likeness(problem, False) > 5 / problem.rows)


cdef bint has_rival(const Problem* problem, const Estimate* best) noexcept nogil:
    """Whether either of the two largest entries has a close column in another place."""
    cdef const Dictionary* d = problem.d
    cdef int largest = 0, second = 0, j
    cdef double most = -1, next_most = -1, size
    for j in range(d.N):
        size = power_at(problem, best.mean, j)
        if size > most:
            second, next_most, largest, most = largest, most, j, size
        elif size > next_most:
            second, next_most = j, size
    return has_close_column(d, largest) or has_close_column(d, second)


cdef bint has_close_column(const Dictionary* d, int column) noexcept nogil:
    cdef double[2 * PANEL] products
    cdef int first = column, last = column + 1, panel, count, i, j
    for i in range(d.n_blocks if d.grouped else 0):
        if d.start[i] <= column < d.start[i + 1]:
            first, last = d.start[i], d.start[i + 1]
    for panel in range((d.N + PANEL - 1) // PANEL):
        count = min(PANEL, d.N - panel * PANEL)
        multiply(d, column_of(d, panel * PANEL), count, column_of(d, column), products)
        for j in range(count):
            if (power(products[j * d.width]) + (power(products[2 * j + 1]) if d.width == 2 else 0)
                    > CLOSE and not first <= panel * PANEL + j < last):
                return True
    return False


cdef bint is_crowded(const Effects* e) noexcept nogil:
    """Whether solved effects look like parts of something wider, which other models describe.

    That is so if two are neighbours, or if the others leave one under a tenth of its column.
    """
    cdef const Places* p = &e.places
    cdef int width = e.problem.d.width, i, j
    if p.atoms > width:
        return False
    for i in range(e.count):
        if 10 * e.noise < width * e.variance[i * width] * e.AA[i * width * (RANK + 1)]:
            return True
        for j in range(i if e.problem.ordered and not p.is_curve else 0):
            if fabs(e.each[i].position - e.each[j].position) == 1:
                return True
    return False


cdef bint leaves_noise(Effects* e) noexcept nogil:
    """Whether the residual lies no more along the columns than white noise would.

    This is the score test for a dense Gaussian x beside the effects, at four deviations: less is
    worth fewer nats than a second model must pay. It is blind where all columns share a large
    mean, since an x that cancels it then looks like noise.
    """
    cdef Places* p = &e.places
    cdef double seen = 0, expected = 0, square = 0, own = 0
    cdef Py_ssize_t j
    if likeness(e.problem, True) > 0.5:
        return False
    condition(e)
    for j in range(p.n):
        seen, expected = seen + trace(p, e.P, j), expected + trace(p, e.S, j)
        own += trace(p, p.own, j)
    for j in range(4):
        square += energy(p.length, gram_column(p, <int> (p.n * (j + 0.5) / 4), 0)) * p.length / 4
    expected *= p.signals * e.noise / e.problem.d.width
    # The ratio is like chi-squared, whose cube root is close to normal. A tenth more is allowed
    # for sources between the places, which many snapshots would always reveal.
    return seen <= expected * (0.1 + (1 + 4 * sqrt(2 * square / e.problem.draws) / own / 3) ** 3)
