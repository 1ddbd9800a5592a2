"""Scaling and the guards for zeros: from the caller's units to the solvers', and back.

Every solver works on unit columns and on a y of unit RMS, so that none depends on units.
"""

from libc.math cimport isfinite, sqrt
from libc.string cimport memcpy, memset

from divsbl._kernels.arena cimport take, take_doubles
from divsbl._kernels.blas cimport fill_gram, norm
from divsbl._kernels.scalars cimport scalar, zdouble
from divsbl._kernels.status cimport NOT_FINITE_PHI, NOT_FINITE_Y, OK


cdef enum:
    PANEL = 16  # columns copied together, so that a row-major Phi is read by whole cache lines


cdef Status allocate_dictionary(Dictionary* d, int M, int N, int width, bint dense,
                                const int* order) noexcept nogil:
    """Set up a zeroed `d` for the caller's N columns, taken in `order` (NULL: as given)."""
    cdef int j
    d.M, d.N, d.n_given, d.width = M, N, N, width
    if dense:
        d.Phi = take_doubles(&d.arena, <double> M * N * width)
    d.norm = take_doubles(&d.arena, N)
    d.column = <int*> take(&d.arena, N, sizeof(int))
    d.start = <int*> take(&d.arena, N + 1.0, sizeof(int))
    if d.arena.status == OK:
        for j in range(N):
            d.column[j] = order[j] if order else j
    return d.arena.status


cdef Status load_matrix(Dictionary* d, const double* Phi, Py_ssize_t row_step,
                        Py_ssize_t column_step) noexcept nogil:
    """Copy the caller's Phi, whose steps count entries, and scale its columns. Cost: O(MN)."""
    cdef Py_ssize_t length = <Py_ssize_t> d.M * d.width
    cdef double* column
    cdef int panel, j, first, last
    for panel in range((d.N + PANEL - 1) // PANEL):
        first, last = panel * PANEL, min((panel + 1) * PANEL, d.N)
        if d.width == 1:
            copy_panel(d, Phi, row_step, column_step, first, last)
        else:
            copy_panel(d, <const zdouble*> Phi, row_step, column_step, first, last)
        for j in range(first, last):
            column = <double*> d.Phi + j * length
            d.norm[j] = norm(<int> length, column)
            if not isfinite(d.norm[j]):
                return NOT_FINITE_PHI
            divide(length, column, d.norm[j])
    return OK


cdef void copy_panel(Dictionary* d, const scalar* Phi, Py_ssize_t row_step,
                     Py_ssize_t column_step, int first, int last) noexcept nogil:
    cdef scalar* out = <scalar*> d.Phi
    cdef Py_ssize_t tile, i, j, M = d.M
    for tile in range((M + 63) // 64):
        for j in range(first, last):
            for i in range(64 * tile, min(64 * tile + 64, M)):
                out[i + j * M] = Phi[i * row_step + d.column[j] * column_step]


cdef void divide(Py_ssize_t n, double* x, double by) noexcept nogil:
    """x /= by, unless `by` is zero."""
    cdef double inverse
    cdef Py_ssize_t i
    if by > 1e-300:
        inverse = 1 / by
        for i in range(n):
            x[i] *= inverse
    elif by > 0:  # the inverse would overflow
        for i in range(n):
            x[i] /= by


cdef void cut_blocks(Dictionary* d, const int* label, int L) noexcept nogil:
    """Drop the columns of zero norm, and cut the rest into blocks.

    A block ends where `label`, indexed by the caller's columns, changes. If `label` is NULL it
    ends after L of the columns that are left, so that the result is as without the zero ones.
    """
    cdef size_t size = sizeof(double) * d.M * d.width
    cdef int j, n = 0
    d.n_blocks = 0
    for j in range(d.n_given):
        if d.norm[j] == 0:
            continue
        if d.Phi and n < j:
            memcpy(<char*> d.Phi + n * size, <char*> d.Phi + j * size, size)
        d.column[n], d.norm[n] = d.column[j], d.norm[j]
        if n == 0 or (label[d.column[n]] != label[d.column[n - 1]] if label else n % L == 0):
            d.start[d.n_blocks] = n
            d.n_blocks += 1
        n += 1
    d.N = d.start[d.n_blocks] = n


cdef Status add_gram(Dictionary* d) noexcept nogil:
    """Store Phi^H Phi, once. Cost: O(MN^2)."""
    cdef double* gram
    if d.gram or d.N == 0:
        return OK
    gram = take_doubles(&d.arena, <double> d.N * d.N * d.width)
    if gram == NULL:
        return d.arena.status
    if d.width == 1:
        fill_gram(d.M, d.N, <const double*> d.Phi, gram)
    else:
        fill_gram(d.M, d.N, <const zdouble*> d.Phi, <zdouble*> gram)
    d.gram = gram
    return OK


cdef Status add_narrow(Dictionary* d) noexcept nogil:
    """Store Phi in single precision, once: its products are bound by memory. Cost: O(MN)."""
    cdef Py_ssize_t size = <Py_ssize_t> d.M * d.N * d.width, i
    cdef const double* Phi = <const double*> d.Phi
    cdef float* narrow
    if d.narrow:
        return OK
    narrow = <float*> take(&d.arena, size, sizeof(float))
    if narrow == NULL:
        return d.arena.status
    for i in range(size):
        narrow[i] = <float> Phi[i]
    d.narrow = narrow
    return OK


cdef Status normalise_signal(const Dictionary* d, int T, double* y, double* scale) noexcept nogil:
    """Divide y (M, T) by its RMS, `scale`. A zero y is left alone: its answer is x = 0."""
    cdef int length = d.M * T * d.width
    scale[0] = norm(length, y) / sqrt(<double> d.M * T)
    if not isfinite(scale[0]):
        return NOT_FINITE_Y
    divide(length, y, scale[0])
    return OK


cdef double normalise_noise(double noise_var, double scale) noexcept nogil:
    """A stated noise variance for y / scale. Past the cap x is zero already. Negative stays so."""
    return -1 if noise_var < 0 else min(noise_var / scale / scale, 1e100)


cdef void restore(const Dictionary* d, double scale, int exponent, int width,
                  const double* values, double* out) noexcept nogil:
    """Write `values` (N,), whose units are x**exponent, in the caller's order and units.

    Each value is `width` doubles. The zero columns get zero.
    """
    cdef Py_ssize_t j, k
    cdef double value
    memset(out, 0, sizeof(double) * d.n_given * width)
    for j in range(d.N):
        for k in range(width):
            value = values[j * width + k]
            for _ in range(exponent):
                value *= scale / d.norm[j]
            out[<Py_ssize_t> d.column[j] * width + k] = value
