"""Lay the columns of Phi out as places, and supply their inner products on demand."""

from libc.math cimport log, sqrt
from libc.string cimport memcpy, memset

from divsbl._default.inference cimport count_places, first_of, row_scale_at, size_at
from divsbl._default.survey.columns cimport inner
from divsbl._kernels.arena cimport take, take_doubles
from divsbl._kernels.blas cimport dot, energy, gemm
from divsbl._kernels.scalars cimport cloned, power

cdef double CACHE = 2.0**21  # doubles, at most, in the columns of A^T A that are kept


cdef int count_atoms(const Dictionary* d) noexcept nogil:
    """The atoms of the largest place."""
    cdef int most = 1, i
    for i in range(d.n_blocks if d.grouped else 0):
        most = max(most, d.start[i + 1] - d.start[i])
    return most * d.width


cdef bint is_curve(const Problem* problem) noexcept nogil:
    """Whether the columns are close samples of a smooth curve, as steering vectors are.

    Along such a curve the squared distance grows fourfold when the step doubles. Along a random
    walk, as with genotypes, it only doubles. A spread of 16 columns is asked.
    """
    cdef const Dictionary* d = problem.d
    cdef int votes = 0, i, j
    cdef double one, two
    if not problem.ordered or count_atoms(d) > d.width or d.N < 3:
        return False
    for i in range(16):
        j = <int> ((d.N - 2) * (i + 0.5) / 16)
        one, two = 1 - sqrt(power(inner(d, j, j + 1))), 1 - sqrt(power(inner(d, j, j + 2)))
        votes += 1e-12 < one < 0.2 and 3 * one < two < 5 * one
        if votes < i - 3:
            return False
    return True


cdef void allocate_places(Places* p, const Problem* problem, Arena* arena) noexcept nogil:
    cdef const Dictionary* d = problem.d
    p.n, p.m, p.T = count_places(d), d.M * d.width, problem.T
    p.atoms, p.is_curve = count_atoms(d), is_curve(problem)
    p.scanned = 1 if p.atoms == d.width else p.atoms
    p.length, p.signals = p.scanned * p.n, p.T * p.atoms // p.scanned
    p.pairs = 2 if p.is_curve else pair(p.scanned, 0)
    p.panel = max(8 // p.scanned, 1)  # eight columns cost little more than one: A is read once
    cdef double count = <double> p.atoms * p.n, slot = <double> p.length * p.panel * p.atoms
    p.slots = <int> min(p.n // p.panel + 1, CACHE / slot + 1)
    p.A, p.y = take_doubles(arena, count * p.m), take_doubles(arena, <double> p.m * p.signals)
    p.given, p.root = take_doubles(arena, <double> p.m * p.signals), take_doubles(arena, p.m)
    p.weighted = take_doubles(arena, <double> p.m * max(p.panel, p.signals))
    p.column = <int*> take(arena, count, sizeof(int))
    p.factor = <double complex*> take_doubles(arena, 2 * count)
    p.along = take_doubles(arena, <double> p.length * p.signals)
    p.own = take_doubles(arena, <double> p.n * p.pairs)
    p.held = <int*> take(arena, p.slots, sizeof(int))
    p.cache = take_doubles(arena, slot * p.slots)


cdef void load_places(Places* p, const Problem* problem, const Spectrum* spectrum) noexcept nogil:
    """Fill `p` for the problem's y and sizes, with no background yet. Cost: O(MNT)."""
    cdef const Dictionary* d = problem.d
    cdef const double* columns = <const double*> (spectrum.basis if spectrum else d.Phi)
    cdef const double* y = <const double*> spectrum.b if spectrum else problem.y
    cdef Py_ssize_t ld = (min(d.M, d.N) if spectrum else d.M) * d.width, column, m, i, j
    p.spectrum, p.outside = spectrum, spectrum.outside if spectrum else 0
    p.m = m = (spectrum.rank if spectrum else d.M) * d.width
    for i in range(m):
        p.root[i] = spectrum.s[i // d.width] if spectrum else row_scale_at(problem, i // d.width)
    choose_factors(p, problem)
    for j in range(p.atoms * p.n):
        column = max(p.column[j], 0)
        scale(m, p.factor[j] * (size_at(problem, column) ** -2 if spectrum else 1),
              columns + column * ld, p.A + j * m)
        times(m, p.root, p.A + j * m, p.A + j * m)
    for j in range(p.T):
        memcpy(p.given + j * m, y + j * ld, sizeof(double) * m)
        if not spectrum:
            times(m, p.root, p.given + j * m, p.given + j * m)
    scale(m * (p.signals - p.T), 1j, p.given, p.given + m * p.T)
    weigh_rows(p, problem, 0)


cdef void weigh_rows(Places* p, const Problem* problem, double ratio) noexcept nogil:
    """Take out a background of this `ratio`. Cost: O(MNT)."""
    cdef Py_ssize_t m = p.m, n = p.n, width = problem.d.width, a, b, i, j
    p.ratio, p.log_det, p.seen = ratio, 0, 0
    for i in range(m):
        p.root[i] = 1 / sqrt(1 + ratio * power(p.spectrum.s[i // width])) if ratio else 1
        p.log_det -= 2 * log(p.root[i])
    for j in range(p.signals):
        times(m, p.root, p.given + j * m, p.y + j * m)
        times(m, p.root, p.y + j * m, p.weighted + j * m)
    p.energy = (energy(m * p.T, p.y) / p.T + p.outside) / problem.rows
    gemm(c"C", c"N", p.length, p.signals, m, 1, p.A, m, p.weighted, m, 0, p.along, p.length)
    for j in range(n):
        for a in range(p.scanned):
            weigh_twice(p, p.A + (a * n + j) * m, p.weighted)
            for b in range(a + 1):
                p.own[pair(a, b) * n + j] = dot(m, p.weighted, p.A + (b * n + j) * m)
        if p.is_curve:
            p.own[n + j] = dot(m, p.weighted, p.A + (j + 1) * m) if j + 1 < n else 0
        p.seen += trace(p, p.own, j) / p.length
    memset(p.held, -1, sizeof(int) * p.slots)


cdef cloned times(Py_ssize_t m, const double* weights, const double* x,
                  double* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(m):
        out[i] = weights[i] * x[i]
    return 0


cdef void weigh_twice(const Places* p, const double* atom, double* out) noexcept nogil:
    times(p.m, p.root, atom, out)
    times(p.m, p.root, out, out)


cdef void choose_factors(Places* p, const Problem* problem) noexcept nogil:
    """Scale each column by its expected size, and on a curve turn it to face the one before."""
    cdef const Dictionary* d = problem.d
    cdef double complex turn = 1, facing
    cdef int a, j, column
    cdef Py_ssize_t at
    for j in range(p.n):
        if p.is_curve and j > 0:
            facing = inner(d, j, j - 1)
            if power(facing) > 0:
                turn *= facing * (1 / sqrt(power(facing)))
        for a in range(p.atoms):
            at, column = <Py_ssize_t> a * p.n + j, first_of(d, j) + a // d.width
            if column >= first_of(d, j + 1):
                p.column[at], p.factor[at] = -1, 0
            else:
                p.column[at] = column
                p.factor[at] = turn * size_at(problem, column) * (1j if a % d.width else 1)


cdef void scale(Py_ssize_t m, double complex factor, const double* x, double* out) noexcept nogil:
    """out = factor * x, for m doubles, which are pairs unless the factor is real."""
    cdef Py_ssize_t i
    if factor.imag == 0:
        for i in range(m):
            out[i] = factor.real * x[i]
    else:
        for i in range(m // 2):
            (<double complex*> out)[i] = factor * (<const double complex*> x)[i]


cdef const double* gram_column(Places* p, int place, int atom) noexcept nogil:
    """(length,) an atom's products with all that are scanned. It lasts until the next call."""
    cdef int panel = place // p.panel, slot = panel % p.slots, first = panel * p.panel
    cdef Py_ssize_t block = <Py_ssize_t> p.length * p.panel, a, j
    cdef int count = min(p.panel, p.n - first)
    cdef double* columns = p.cache + slot * p.atoms * block
    if p.held[slot] != panel:
        p.held[slot] = panel
        for a in range(p.atoms):
            for j in range(count):
                weigh_twice(p, p.A + (a * p.n + first + j) * p.m, p.weighted + j * p.m)
            gemm(c"C", c"N", p.length, count, p.m, 1, p.A, p.m, p.weighted, p.m, 0,
                 columns + a * block, p.length)
    return columns + atom * block + <Py_ssize_t> (place - first) * p.length


cdef void add_pairs(const Places* p, double sign, int k, const double* X,
                    double* out) noexcept nogil:
    """Add each place's part of sign X X^T to out (n, pairs), for X (length, k)."""
    cdef Py_ssize_t n = p.n, a, b
    for a in range(p.scanned):
        for b in range(a + 1):
            add_products(n, k, p.length, sign, X + a * n, X + b * n, out + pair(a, b) * n)
    if p.is_curve:
        add_products(n - 1, k, p.length, sign, X, X + 1, out + n)


cdef cloned add_products(Py_ssize_t n, int k, Py_ssize_t ld, double sign, const double* U,
                         const double* V, double* out) noexcept nogil:
    """out += sign * (U * V).sum(axis=1), for U and V (n, k), two columns to a pass."""
    cdef Py_ssize_t j
    for _ in range(k // 2):
        for j in range(n):
            out[j] += sign * (U[j] * V[j] + U[j + ld] * V[j + ld])
        U, V = U + 2 * ld, V + 2 * ld
    for j in range(n if k % 2 else 0):
        out[j] += sign * U[j] * V[j]
    return 0
