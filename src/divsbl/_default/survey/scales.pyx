"""The expected size of each x_j, which is a prior like any other.

On unit columns, equal sizes say that each column adds as much to y, whatever its units. Sizes in
proportion to the norms say that x is of one size in the caller's units. A faint column that is
wrongly trusted can cost any error, and one that is wrongly ignored at most its own entry. So the
fainter the columns that a scale trusts, the more it must win by.
"""

from libc.math cimport INFINITY, log, sqrt
from libc.string cimport memcpy

from divsbl._default.inference cimport TIE, power_at
from divsbl._kernels.arena cimport take_doubles
from divsbl._kernels.scalars cimport clip, median, power

cdef double FAINT = 4       # a column is faint if its norm is this many times under the usual
cdef double ROUNDING = 1e-6  # a column under this share of the median norm may be mere rounding
cdef double UNSEEN = 1e-40  # the least size; its fourth power is still a number
cdef double DOUBT = 0.3     # nats for each factor of e by which a trusted column is faint,
cdef double EACH = 0.03     # and for each such column, since no prior fits any entry exactly


cdef void list_scales(Scales* scales, const Dictionary* d, Scaling scaling, const double* stated,
                      double* work, Arena* arena) noexcept nogil:
    """`stated` holds the sizes of a STATED_SCALE in the caller's units and order, or is NULL if
    they are all the same. `work` is (N,).
    """
    cdef double middle, least = INFINITY, most = 0, total = 0, faintest_real = INFINITY
    cdef Scale* last = &scales.each[1]
    cdef int n_faint = 0, j
    scales.each[0], scales.count, scales.plain = Scale(NULL, 0), 1, &scales.each[0]
    if scaling == STATED_SCALE:
        scales.each[0].size = make_sizes(d, stated, work, arena)
    if scaling != LEARNED_SCALE:
        return
    memcpy(work, d.norm, sizeof(double) * d.N)
    middle = median(d.N, work)
    for j in range(d.N):
        least, most = min(least, d.norm[j]), max(most, d.norm[j])
        if d.norm[j] > ROUNDING * middle:
            faintest_real = min(faintest_real, d.norm[j])
    if least == most:
        return
    for j in range(d.N):
        total += power(d.norm[j] / most)
    for j in range(d.N):
        n_faint += d.norm[j] * FAINT < most * sqrt(total / d.N)
    if least < faintest_real:
        last[0] = Scale(take_doubles(arena, d.N),
                        TIE + EACH * n_faint + DOUBT * log(middle / faintest_real))
        for j in range(d.N if last.size else 0):  # unit columns, without those that are rounding
            last.size[j] = 1 if d.norm[j] >= faintest_real else UNSEEN
        last += 1
    last[0], scales.plain = Scale(make_sizes(d, NULL, work, arena), 0), last
    if n_faint:
        scales.each[0].handicap = TIE + EACH * n_faint + DOUBT * (log(middle) - log(least))
        scales.count = last - &scales.each[0] + 1


cdef bint leans_on_faint_columns(const Problem* problem, const Estimate* best) noexcept nogil:
    """Whether `best` expects more of x in the columns that are faint on this scale than it expects
    error in all the others. If not, the scale can change little.
    """
    cdef double balance = 0, size
    cdef int j
    for j in range(problem.d.N):
        size = problem.size[j]
        balance += (best.variance[j] + power_at(problem, best.mean, j) if size * FAINT < 1
                    else -best.variance[j]) / (size * size)
    return balance > 0


cdef double* make_sizes(const Dictionary* d, const double* stated, double* work,
                        Arena* arena) noexcept nogil:
    """The norms times the stated sizes, such that the entries that are seen well are near 1."""
    cdef double* size = take_doubles(arena, d.N)
    cdef double top = 0, middle, mean = 0
    cdef int j
    if size == NULL:
        return NULL
    for j in range(d.N):
        size[j] = clip(d.norm[j] * (stated[d.column[j]] if stated else 1), 1e-300, 1e300)
        top = max(top, size[j])
    for j in range(d.N):
        work[j] = size[j] = max(size[j] / top, UNSEEN)
    middle = median(d.N, work)
    for j in range(d.N):
        mean += size[j] * size[j] / d.N
    for j in range(d.N):
        size[j] /= max(middle, sqrt(mean))
    return size
