"""The rule for outliers, which rests on each fit's errors in predicting the rows that it left out.

A robust fit is tried if the Gaussian fit's errors have heavy tails. It is kept if it has more
evidence, unless it predicts clearly worse. `work` is room for one double for each entry of y.
"""

from libc.math cimport M_LN2, M_PI, sqrt
from libc.stdlib cimport qsort

from divsbl._kernels.scalars cimport median, power, zdouble
from divsbl._kernels.vectors cimport ascending

# Times the Gaussian's mean |error|^3. Chance passes it in one problem of 16 with 80 rows, and
# hardly ever with 500. Below it a robust fit gains a few percent at most.
cdef double HEAVY = 1.1
cdef double TIED = 12      # a y in which one pair in this many is equal is as coarse as it is wide,
cdef double COARSEST = 3   # and none is coarser than this many times that
cdef double WORSE = 1      # standard deviations by which a robust fit may predict worse
cdef double GROSS = 10     # times the usual error: past this, an error's size says no more
cdef double ROUNDING = 1e-20  # errors with under this share of the power of y are none


cdef inline zdouble at(const double* values, int width, Py_ssize_t i) noexcept nogil:
    return values[i] if width == 1 else (<const zdouble*> values)[i]


cdef bint has_heavy_tails(Errors e, double* work) noexcept nogil:
    """The second test costs a sort, and only ever withdraws the first."""
    return tail_weight(e, 0) > HEAVY and tail_weight(e, coarseness(e, work)) > HEAVY


cdef double tail_weight(Errors e, double floor) noexcept nogil:
    """The mean of |error|^3 over that of a Gaussian, with `floor` added to each squared error.

    The fourth power would miss many gross errors, and the first a single one.
    """
    cdef double second = 0, third = 0, size
    cdef Py_ssize_t i
    for i in range(e.n):
        size = power(at(e.of, e.width, i)) + floor
        second, third = second + size / e.n, third + size * sqrt(size) / e.n
    if second < ROUNDING:
        return 0
    return third / (second * sqrt(second * (8 / M_PI if count_parts(e) == 1 else 9 * M_PI / 16)))


cdef int count_parts(Errors e) noexcept nogil:
    """2 for errors that fill the complex plane, and 1 for those that keep mostly to a line."""
    cdef zdouble squares = 0, error
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(e.n if e.width == 2 else 0):
        error = at(e.of, 2, i)
        squares, total = squares + error * error, total + power(error)
    return 1 + (power(squares) < 0.999 * total * total)


cdef double coarseness(Errors e, double* work) noexcept nogil:
    """The variance that y hides by repeating its values, as labels, counts and zeros do.

    No error can be said to be smaller, though a robust fit could pass through the commonest value
    and claim so. Its root grows with the chance that two entries are equal, and with the usual
    distance of the others from the middle one.
    """
    cdef Py_ssize_t run = 1, others = 0, i
    cdef double ties = 0, middle
    cdef zdouble first = at(e.y, e.width, 0)
    for i in range(e.n):  # complex entries are placed by their distance from one, for any phase
        work[i] = e.y[i] if e.width == 1 else sqrt(power(at(e.y, 2, i) - first))
    qsort(work, e.n, sizeof(double), ascending)
    middle = work[e.n // 2]
    for i in range(1, e.n):
        run = run + 1 if power(work[i] - work[i - 1]) < ROUNDING else 1
        ties += 2.0 * (run - 1) / e.n / (e.n - 1)
    for i in range(e.n):
        work[others] = power(work[i] - middle)
        others += work[others] >= ROUNDING
    return power(min(power(TIED * ties), COARSEST)) * median(others, work) if others else 0


cdef bint predicts_worse(Errors robust, Errors white, bint keeps_mean, double* work) noexcept nogil:
    """Whether the robust fit has the larger squared error, by more than chance.

    Its outliers are then signal that the prior did not expect, such as an image's low frequencies,
    or the long side of a skewed y. To drop that side shifts every prediction, which counts against
    the fit if it `keeps_mean`. Errors are capped, or true gross errors on one side would count too.
    """
    cdef double cap = coarseness(robust, work), excess = 0, distance = 0, spread = 0
    cdef zdouble robust_mean = 0, white_mean = 0, a, b
    cdef Py_ssize_t n = robust.n, mild = 0, i
    for i in range(n):
        work[i] = power(at(robust.of, robust.width, i))
    cap = GROSS * GROSS * (cap + median(n, work) / (0.455 if count_parts(robust) == 1 else M_LN2))
    for i in range(n):
        if power(at(robust.of, robust.width, i)) <= cap:
            robust_mean += at(robust.of, robust.width, i)
            white_mean += capped(at(white.of, white.width, i), cap)
            mild += 1
    robust_mean, white_mean = robust_mean * ((not keeps_mean) / <double> mild), white_mean / mild
    for i in range(n):
        a = capped(at(robust.of, robust.width, i) - robust_mean, cap)
        b = capped(at(white.of, white.width, i) - white_mean, cap)
        excess, spread = excess + power(a) - power(b), spread + power(b) / n
        distance += power(a - b)
    return excess > WORSE * 2 * sqrt(spread * distance)


cdef inline zdouble capped(zdouble error, double cap) noexcept nogil:
    return error * sqrt(cap / power(error)) if power(error) > cap else error
