"""The expected size of each x_j, which is a prior like any other.

On unit columns, equal sizes say that each column adds as much to y, whatever its units. Sizes in
proportion to the norms say that x is of one size in the caller's units. A faint column that is
wrongly trusted can cost any error, and one that is wrongly ignored at most its own entry. So the
fainter the columns that a scale trusts, the more it must win by.
"""

from libc.math cimport INFINITY, exp, log
from libc.string cimport memcpy

from divsbl._default.inference cimport TIE
from divsbl._kernels.arena cimport take_doubles
from divsbl._kernels.scalars cimport median

cdef double ALIKE = 4       # norms within this factor of their median leave nothing to choose
cdef double ROUNDING = 1e-6  # a column under this share of the median norm may be mere rounding
cdef double DOUBT = 0.3     # nats for each factor of e by which a trusted column is faint


cdef int list_scales(const Dictionary* d, Scaling scaling, const double* stated, Scale* scales,
                     double* work, Arena* arena) noexcept nogil:
    """Fill `scales` with those to try, and return their number.

    `stated` holds the sizes of a STATED_SCALE in the caller's units and order, or is NULL if they
    are all the same. `work` is (N,).
    """
    cdef double middle, least = INFINITY, most = 0, faintest_real = INFINITY
    cdef int count = 1, j
    scales[0] = Scale(NULL, 0)
    if scaling == STATED_SCALE:
        scales[0].size = make_sizes(d, stated, INFINITY, work, arena)
    if scaling != LEARNED_SCALE:
        return 1
    memcpy(work, d.norm, sizeof(double) * d.N)
    middle = median(d.N, work)
    for j in range(d.N):
        least, most = min(least, d.norm[j]), max(most, d.norm[j])
        if d.norm[j] > ROUNDING * middle:
            faintest_real = min(faintest_real, d.norm[j])
    if most / ALIKE < middle < least * ALIKE:
        return 1
    scales[0].handicap = TIE + DOUBT * (log(middle) - log(least))
    if least < faintest_real:
        scales[1] = Scale(make_sizes(d, NULL, faintest_real, work, arena),
                          TIE + DOUBT * log(middle / faintest_real))
        count += 1
    scales[count] = Scale(make_sizes(d, NULL, INFINITY, work, arena), 0)
    return count + 1


cdef double* make_sizes(const Dictionary* d, const double* stated, double cap, double* work,
                        Arena* arena) noexcept nogil:
    """min(norm, cap) times the stated size, such that the entries that are seen well are near 1."""
    cdef double* size = take_doubles(arena, d.N)
    cdef double top = -INFINITY, middle, mean = 0
    cdef int j
    if size == NULL:
        return NULL
    for j in range(d.N):
        size[j] = log(min(d.norm[j], cap)) + (log(stated[d.column[j]]) if stated else 0)
        top = max(top, size[j])
    for j in range(d.N):
        work[j] = size[j] = exp(max(size[j] - top, -100))
    middle = median(d.N, work)
    for j in range(d.N):
        mean += size[j] / d.N
    for j in range(d.N):
        size[j] /= max(middle, mean)
    return size
