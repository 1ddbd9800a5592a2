"""The Gaussian algebra of the effects.

One is added by a step of Cholesky's method, and removed by plane rotations, in O(Nk) each. Both are
stable, and every sweep ends with a fresh factor, so no error builds up.
"""

from libc.math cimport isfinite, log, sqrt
from libc.string cimport memcpy, memmove, memset

from divsbl._default.sampler.places cimport add_pairs, allocate_places, gram_column
from divsbl._kernels.arena cimport take_doubles
from divsbl._kernels.blas cimport cholesky, dot, energy, gemm, invert_lower, multiply_lower
from divsbl._kernels.scalars cimport cloned, power

ROUNDING = 1e-14  # what is left of an atom's squared norm when it is taken from itself


cdef void allocate_effects(Effects* e, const Problem* problem, Arena* arena) noexcept nogil:
    cdef Places* p = &e.places
    allocate_places(p, problem, arena)
    cdef double most = min(<double> p.n * p.atoms, p.m, MOST_ATOMS_IN_USE)
    cdef double length = p.length, packed = <double> p.n * p.pairs
    e.ld = <int> most | 1  # a power of two would map a whole row to one line of the cache
    most = e.ld
    cdef double square = <double> e.ld * e.ld, signals = <double> e.ld * p.signals
    e.A, e.gram = take_doubles(arena, p.m * most), take_doubles(arena, length * most)
    e.AA, e.R = take_doubles(arena, square), take_doubles(arena, square)
    e.Ay, e.white = take_doubles(arena, signals), take_doubles(arena, signals)
    e.inverse, e.mean = take_doubles(arena, square), take_doubles(arena, signals)
    e.W, e.Q = take_doubles(arena, length * most), take_doubles(arena, length * p.signals)
    e.S, e.P = take_doubles(arena, packed), take_doubles(arena, packed)
    e.residual = take_doubles(arena, <double> p.m * p.T)
    e.work = take_doubles(arena, max(2 * packed, e.ld * (p.T + 1.0)))


cdef cloned blend(Py_ssize_t n, double weight, const double* x, bint add,
                  double* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = weight * x[i] + (out[i] if add else 0)
    return 0


cdef void fill_atoms(Effects* e, int slot, double position, int weighings) noexcept nogil:
    """Between two places an effect's atoms are a blend of theirs."""
    cdef const Places* p = &e.places
    cdef Py_ssize_t m = p.m, place = <Py_ssize_t> position, a, i
    cdef double share = position - place
    cdef double* atom
    e.held[slot] = position
    for a in range(p.atoms):
        atom = e.A + (slot * p.atoms + a) * m
        blend(m, 1 - share, p.A + (a * p.n + place) * m, False, atom)
        if share:
            blend(m, share, p.A + (a * p.n + place + 1) * m, True, atom)
        for _ in range(weighings):
            for i in range(m):
                atom[i] *= p.root[i]


cdef bint reload_effects(Effects* e) noexcept nogil:
    """Set everything from `each`, for new weights or new effects. Cost: O(MNk)."""
    cdef const Places* p = &e.places
    cdef int k = count_in_use(e), i
    for i in range(e.limit):
        e.slot[i], e.held[i] = i, -1
    e.filled = k
    if k:
        for i in range(e.count):
            fill_atoms(e, i, e.each[i].position, 2)
        gemm(c"C", c"N", p.length, k, p.m, 1, p.A, p.m, e.A, p.m, 0, e.gram, p.length)
        for i in range(e.count):
            fill_atoms(e, i, e.each[i].position, 1)
        gemm(c"C", c"N", k, k, p.m, 1, e.A, p.m, e.A, p.m, 0, e.AA, e.ld)
        gemm(c"C", c"N", k, p.signals, p.m, 1, e.A, p.m, p.y, p.m, 0, e.Ay, e.ld)
    return refactor(e)


cdef inline double product(const Effects* e, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    """Of two atoms in use."""
    a, b = slot_of(e, a), slot_of(e, b)
    return e.AA[max(a, b) + min(a, b) * e.ld]


cdef bint refactor(Effects* e) noexcept nogil:
    """Set R and all that follows from it, for a new noise or new levels. Cost: O(Nk (k + T))."""
    cdef const Places* p = &e.places
    cdef Py_ssize_t k = count_in_use(e), ld = e.ld, i, j
    memcpy(e.Q, p.along, sizeof(double) * p.length * p.signals)
    memcpy(e.S, p.own, sizeof(double) * p.n * p.pairs)
    if k == 0:
        return True
    for j in range(k):
        for i in range(j, k):
            e.R[i + j * ld] = product(e, i, j)
        e.R[j + j * ld] += ridge(e, j) + ROUNDING * e.R[j + j * ld]
        memcpy(e.W + j * p.length, e.gram + slot_of(e, j) * p.length, sizeof(double) * p.length)
        for i in range(p.signals):
            e.white[j + i * ld] = e.Ay[slot_of(e, j) + i * ld]
    if cholesky(k, e.R, ld):
        return False
    invert(e)
    multiply_lower(c"R", c"C", p.length, k, e.inverse, ld, e.W, p.length)
    multiply_lower(c"L", c"N", k, p.signals, e.inverse, ld, e.white, ld)
    explain(e, 0, k, -1)
    return isfinite(e.R[(k - 1) * (ld + 1)])


cdef void invert(Effects* e) noexcept nogil:
    cdef Py_ssize_t k = count_in_use(e), j
    for j in range(k):
        memcpy(e.inverse + j * (e.ld + 1), e.R + j * (e.ld + 1), sizeof(double) * (k - j))
    invert_lower(k, e.inverse, e.ld)


cdef void explain(Effects* e, Py_ssize_t first, int count, double sign) noexcept nogil:
    """Take from Q and S what these columns of W explain, or with a positive `sign` give it back."""
    cdef const Places* p = &e.places
    cdef const double* W = e.W + first * p.length
    cdef Py_ssize_t t
    if count > 1:
        gemm(c"N", c"N", p.length, p.signals, count, sign, W, p.length, e.white + first, e.ld, 1,
             e.Q, p.length)
    else:
        for t in range(p.signals):
            blend(p.length, sign * e.white[first + t * e.ld], W, True, e.Q + t * p.length)
    add_pairs(p, sign, count, W, e.S)


cdef void fill_slot(Effects* e, int slot, double position) noexcept nogil:
    """Cost: O(N + Mk), and O(MN) if the place's products are not in the cache."""
    cdef Places* p = &e.places
    cdef int place = <int> position
    cdef double share = position - place
    cdef Py_ssize_t m = p.m, a, i, k
    fill_atoms(e, slot, position, 1)
    e.filled = max(e.filled, (slot + 1) * p.atoms)
    for a in range(p.atoms):
        k = slot * p.atoms + a
        blend(p.length, 1 - share, gram_column(p, place, a), False, e.gram + k * p.length)
        if share:
            blend(p.length, share, gram_column(p, place + 1, a), True, e.gram + k * p.length)
        for i in range(e.filled):
            e.AA[max(k, i) + min(k, i) * e.ld] = dot(m, e.A + k * m, e.A + i * m)
        for i in range(p.signals):
            e.Ay[k + i * e.ld] = dot(m, e.A + k * m, p.y + i * m)


cdef void add_effect(Effects* e, Effect effect) noexcept nogil:
    """Append an effect."""
    cdef const Places* p = &e.places
    cdef int first = count_in_use(e), i = e.count, k
    if i + 1 < e.limit and e.held[e.slot[i + 1]] == effect.position:
        e.slot[i], e.slot[i + 1] = e.slot[i + 1], e.slot[i]
    if e.held[e.slot[i]] != effect.position:
        fill_slot(e, e.slot[i], effect.position)
    e.each[i], e.count = effect, i + 1
    for k in range(first, first + p.atoms):
        extend_factor(e, k)
    explain(e, first, p.atoms, -1)


cdef void extend_factor(Effects* e, Py_ssize_t k) noexcept nogil:
    """Fill row k of R and of `white`, and column k of W."""
    cdef const Places* p = &e.places
    cdef Py_ssize_t ld = e.ld, j, t
    cdef double* row = e.work
    cdef double own = product(e, k, k), pivot
    for j in range(k):
        row[j] = product(e, k, j)
    for j in range(k):
        e.R[k + j * ld] = row[j] = row[j] / e.R[j + j * ld]
        blend(k - j - 1, -row[j], e.R + j + 1 + j * ld, True, row + j + 1)
    e.R[k + k * ld] = pivot = sqrt(max(own - energy(k, row), 0) + ROUNDING * own + ridge(e, k))
    for t in range(p.signals):
        e.white[k + t * ld] = (e.Ay[slot_of(e, k) + t * ld] - dot(k, row, e.white + t * ld)) / pivot
    blend(p.length, 1 / pivot, e.gram + slot_of(e, k) * p.length, False, e.W + k * p.length)
    if k:
        gemm(c"N", c"N", p.length, 1, k, -1 / pivot, e.W, p.length, row, k, 1, e.W + k * p.length,
             p.length)


cdef Effect remove_effect(Effects* e, int i) noexcept nogil:
    """Take effect i out. The later ones move up."""
    cdef int atoms = e.places.atoms, slot = e.slot[i], a
    cdef Effect removed = e.each[i]
    for a in range(atoms):
        drop_row(e, i * atoms, count_in_use(e) - a)
    e.count -= 1
    memmove(&e.each[i], &e.each[i + 1], sizeof(Effect) * (e.count - i))
    memmove(&e.slot[i], &e.slot[i + 1], sizeof(int) * (e.count - i))
    e.slot[e.count] = slot
    explain(e, count_in_use(e), atoms, 1)
    return removed


cdef void drop_row(Effects* e, Py_ssize_t row, Py_ssize_t k) noexcept nogil:
    """Drop a row of R (k, k), and rotate the rest back to a triangle.

    The last column of W and the last row of `white` then hold what only that atom explained.
    """
    cdef Py_ssize_t ld = e.ld, length = e.places.length, j, t
    cdef double* column
    cdef double size, c, s
    for j in range(k):
        column = e.R + j * ld + max(row, j - 1)
        memmove(column, column + 1, sizeof(double) * (k - 1 - max(row, j - 1)))
    for j in range(row, k - 1):
        column = e.R + j * (ld + 1)
        size = sqrt(power(column[0]) + power(column[ld]))
        c, s = column[0] / size, column[ld] / size
        rotate(k - 1 - j, c, s, column, column + ld)
        rotate(length, c, s, e.W + j * length, e.W + (j + 1) * length)
        for t in range(e.places.signals):
            column = e.white + j + t * ld
            column[0], column[1] = c * column[0] + s * column[1], c * column[1] - s * column[0]


cdef cloned rotate(Py_ssize_t n, double c, double s, double* x, double* y) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        x[i], y[i] = c * x[i] + s * y[i], c * y[i] - s * x[i]
    return 0


cdef void solve(Effects* e) noexcept nogil:
    """Set the amplitudes' posterior and the measures of fit. Cost: O(k^3 + MkT)."""
    cdef const Places* p = &e.places
    cdef Py_ssize_t k = count_in_use(e), width = e.problem.d.width, ld = e.ld, i, t
    cdef double penalty = 0, log_det = p.log_det, inverse, shrink
    if k:
        invert(e)
        for t in range(p.T):
            memcpy(e.mean + t * ld, e.white + t * ld, sizeof(double) * k)
        multiply_lower(c"L", c"C", k, p.T, e.inverse, ld, e.mean, ld)
    subtract_effects(e, e.mean)
    e.misfit, e.free = energy(<Py_ssize_t> p.m * p.T, e.residual) / p.T + p.outside, e.problem.rows
    for i in range(k):
        inverse, shrink = energy(k - i, e.inverse + i + i * ld), ridge(e, i)
        e.variance[i] = inverse * e.noise / width
        e.free -= (1 - inverse * shrink) / width
        log_det += log(power(e.R[i + i * ld]) / shrink)
        for t in range(p.T):
            penalty += shrink * power(e.mean[i + t * ld]) / p.T
    e.log_likelihood = -0.5 * e.problem.draws * (
        log_det + width * (e.problem.rows * log(e.noise) + (e.misfit + penalty) / e.noise))


cdef void subtract_effects(Effects* e, const double* amplitudes) noexcept nogil:
    """residual = y - A amplitudes, for amplitudes (k, T) with the leading dimension `ld`."""
    cdef const Places* p = &e.places
    cdef Py_ssize_t m = p.m, i, t
    memcpy(e.residual, p.y, sizeof(double) * m * p.T)
    for t in range(p.T):
        for i in range(count_in_use(e)):
            blend(m, -amplitudes[i + t * e.ld], e.A + slot_of(e, i) * m, True, e.residual + t * m)


cdef void face_the_rest(Effects* e) noexcept nogil:
    """Set P. Cost: O(NT)."""
    cdef const Places* p = &e.places
    memset(e.P, 0, sizeof(double) * p.n * p.pairs)
    add_pairs(p, 1, p.signals, e.Q, e.P)
