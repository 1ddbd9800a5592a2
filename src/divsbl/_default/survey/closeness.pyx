"""How nearly parallel a column is to any other, wherever that stands."""

from libc.string cimport memcpy

from divsbl._default.survey.columns cimport column_of
from divsbl._kernels.arena cimport take_doubles
from divsbl._kernels.blas cimport gemm
from divsbl._kernels.scalars cimport power, zdouble


cdef void allocate_closeness(Closeness* c, const Dictionary* d, Arena* arena) noexcept nogil:
    if d.Phi and not d.gram:
        c.columns = take_doubles(arena, <double> d.M * d.width * SAMPLE)
        c.products = take_doubles(arena, <double> d.N * d.width * SAMPLE)


cdef double typical_closeness(Closeness* c, const Dictionary* d) noexcept nogil:
    cdef int[SAMPLE] columns
    cdef double[SAMPLE] each
    cdef int i
    if not c.is_measured:
        for i in range(SAMPLE):
            columns[i] = <int> (d.N * (i + 0.5) / SAMPLE)
        closest(c, d, SAMPLE, columns, each)
        for i in range(SAMPLE):
            c.typical += each[i] / SAMPLE
        c.is_measured = True
    return c.typical


cdef void closest(Closeness* c, const Dictionary* d, int n, const int* columns,
                  double* out) noexcept nogil:
    """For up to SAMPLE columns, the largest squared cosine with a column outside their own group.

    Cost: O(MNn), or O(Nn) from a Gram matrix.
    """
    cdef Py_ssize_t m = <Py_ssize_t> d.M * d.width, length = <Py_ssize_t> d.N * d.width, i, j
    cdef const double* products
    cdef int block = 0, first, stop
    if not d.gram:
        for i in range(n):
            memcpy(c.columns + i * m, column_of(d, columns[i]), sizeof(double) * m)
        if d.width == 1:
            gemm(c"C", c"N", d.N, n, d.M, 1, <const double*> d.Phi, d.M, c.columns, d.M, 0,
                 c.products, d.N)
        else:
            gemm(c"C", c"N", d.N, n, d.M, 1, <const zdouble*> d.Phi, d.M, <zdouble*> c.columns,
                 d.M, 0, <zdouble*> c.products, d.N)
    for i in range(n):
        products = (<const double*> d.gram + columns[i] * length if d.gram
                    else c.products + i * length)
        first, stop, block, out[i] = columns[i], columns[i] + 1, 0, 0
        if d.grouped:
            while d.start[block + 1] <= columns[i]:
                block += 1
            first, stop = d.start[block], d.start[block + 1]
        for j in range(d.N):
            if not first <= j < stop:
                out[i] = max(out[i], power(products[j]) if d.width == 1
                             else power((<const zdouble*> products)[j]))
