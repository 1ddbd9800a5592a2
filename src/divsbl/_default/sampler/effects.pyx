"""The Gaussian algebra of a few effects. Nothing is updated in place, so no error builds up."""

from libc.math cimport exp, isfinite, log
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from divsbl._default.sampler.places cimport add_pairs, allocate_places, gram_column, pair
from divsbl._kernels.arena cimport take_doubles
from divsbl._kernels.blas cimport cholesky, dot, energy, gemm, invert_lower
from divsbl._kernels.scalars cimport cloned

cdef double ROUNDING = 1e-14  # what is left of an atom's squared norm when it is taken from itself

cdef union Bits:
    double value
    uint64_t bits


cdef void allocate_effects(Effects* e, const Problem* problem, Arena* arena) noexcept nogil:
    cdef Places* p = &e.places
    allocate_places(p, problem, arena)
    cdef double length = p.length, packed = <double> p.n * p.pairs
    e.A, e.gram = take_doubles(arena, <double> p.m * RANK), take_doubles(arena, length * RANK)
    e.AA, e.whiten = take_doubles(arena, RANK * RANK), take_doubles(arena, RANK * RANK)
    e.Ay, e.white = take_doubles(arena, RANK * p.signals), take_doubles(arena, RANK * p.signals)
    e.mean = take_doubles(arena, RANK * p.T)
    e.W, e.Q = take_doubles(arena, length * RANK), take_doubles(arena, length * p.signals)
    e.S, e.P = take_doubles(arena, packed), take_doubles(arena, packed)
    e.work = take_doubles(arena, max(2 * packed, <double> p.m * p.T))


cdef void add_effect(Effects* e, Effect effect) noexcept nogil:
    """Append an effect. Between two places its atoms are a blend of theirs. Cost: O(N + Mk)."""
    cdef Places* p = &e.places
    cdef int place = <int> effect.position, a, side
    cdef double share = effect.position - place, weight
    cdef Py_ssize_t m = p.m, i, k
    for a in range(p.atoms):
        k = e.count * p.atoms + a
        for side in range(2 if share else 1):
            weight = share if side else 1 - share
            blend(m, weight, p.A + (a * p.n + place + side) * m, side, e.A + k * m)
            blend(p.length, weight, gram_column(p, place + side, a), side, e.gram + k * p.length)
        for i in range(k + 1):
            e.AA[k + i * RANK] = dot(m, e.A + k * m, e.A + i * m)
        for i in range(p.signals):
            e.Ay[k + i * RANK] = dot(m, e.A + k * m, p.y + i * m)
    e.each[e.count] = effect
    e.count += 1


cdef cloned blend(Py_ssize_t n, double weight, const double* x, bint add,
                  double* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = weight * x[i] + (out[i] if add else 0)
    return 0


cdef Effect remove_effect(Effects* e, int i) noexcept nogil:
    """Take effect i out, and move the last one into its room."""
    cdef Places* p = &e.places
    cdef Effect removed = e.each[i]
    cdef Py_ssize_t m = p.m, to = i * p.atoms, last = (e.count - 1) * p.atoms, a, j, source
    e.count -= 1
    if to == last:
        return removed
    e.each[i] = e.each[e.count]
    memcpy(e.A + to * m, e.A + last * m, sizeof(double) * m * p.atoms)
    memcpy(e.gram + to * p.length, e.gram + last * p.length, sizeof(double) * p.length * p.atoms)
    for a in range(p.atoms):
        for j in range(p.signals):
            e.Ay[to + a + j * RANK] = e.Ay[last + a + j * RANK]
        for j in range(last):
            source = j - to + last if to <= j < to + p.atoms else j
            e.AA[lower(to + a, j)] = e.AA[lower(last + a, source)]
    return removed


cdef inline Py_ssize_t lower(Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    return max(i, j) + min(i, j) * RANK


cdef inline double ridge(const Effects* e, int atom) noexcept nogil:
    """1 / g."""
    return e.noise * exp(-e.each[atom // e.places.atoms].level)


cdef bint factor(Effects* e) noexcept nogil:
    """Set `whiten`, `white` and `log_det`, and say whether that worked. Cost: O(k^3 + k^2 T)."""
    cdef int k = e.count * e.places.atoms, i, j
    cdef double* R = e.whiten
    e.log_det = 0
    if k == 0:
        return True
    for j in range(k):
        for i in range(k):
            R[i + j * RANK] = e.AA[i + j * RANK] if i >= j else 0
        R[j + j * RANK] += ridge(e, j) + ROUNDING * R[j + j * RANK]
    if cholesky(k, R, RANK):
        return False
    for j in range(k):
        e.log_det += log(R[j + j * RANK] * R[j + j * RANK] / ridge(e, j))
    invert_lower(k, R, RANK)
    gemm(c"N", c"N", k, e.places.signals, k, 1, R, RANK, e.Ay, RANK, 0, e.white, RANK)
    return isfinite(e.log_det)


cdef void solve(Effects* e) noexcept nogil:
    """After `factor`, set the amplitudes' posterior and the measures of fit. Cost: O(MkT)."""
    cdef const Places* p = &e.places
    cdef int k = e.count * p.atoms, width = e.problem.d.width, i, t
    cdef double penalty = 0, inverse, shrink
    memcpy(e.work, p.y, sizeof(double) * p.m * p.T)
    if k:
        gemm(c"C", c"N", k, p.T, k, 1, e.whiten, RANK, e.white, RANK, 0, e.mean, RANK)
        gemm(c"N", c"N", p.m, p.T, k, -1, e.A, p.m, e.mean, RANK, 1, e.work, p.m)
    e.misfit, e.free = energy(<Py_ssize_t> p.m * p.T, e.work) / p.T, e.problem.rows
    for i in range(k):
        inverse, shrink = energy(k - i, e.whiten + i + i * RANK), ridge(e, i)
        e.variance[i] = inverse * e.noise / width
        e.free -= (1 - inverse * shrink) / width
        for t in range(p.T):
            penalty += shrink * e.mean[i + t * RANK] * e.mean[i + t * RANK] / p.T
    e.log_likelihood = -0.5 * e.problem.draws * (
        e.log_det + width * (e.problem.rows * log(e.noise) + (e.misfit + penalty) / e.noise))


cdef void condition(Effects* e) noexcept nogil:
    """After `factor`, set Q, S and P. Cost: O(Nk (k + T))."""
    cdef const Places* p = &e.places
    cdef int k = e.count * p.atoms
    memcpy(e.Q, p.along, sizeof(double) * p.length * p.signals)
    memcpy(e.S, p.own, sizeof(double) * p.n * p.pairs)
    memset(e.P, 0, sizeof(double) * p.n * p.pairs)
    if k:
        gemm(c"N", c"C", p.length, k, k, 1, e.gram, p.length, e.whiten, RANK, 0, e.W, p.length)
        gemm(c"N", c"N", p.length, p.signals, k, -1, e.W, p.length, e.white, RANK, 1, e.Q, p.length)
    add_pairs(p, -1, k, e.W, e.S)
    add_pairs(p, 1, p.signals, e.Q, e.P)


cdef void weigh(Effects* e, double first, int count, double level, double* gain) noexcept nogil:
    """After `condition`, find what one more effect would add to the log likelihood.

    gain[i] is for the position first + i. With D = I + g S, it is a positive multiple of
    g tr(D^-1 P) / noise, less one of log det D. Cost: O(count).
    """
    weigh_places(e, first, count, exp(level) / e.noise, gain)


cdef cloned weigh_places(Effects* e, double first, Py_ssize_t count, double g,
                         double* gain) noexcept nogil:
    cdef const Places* p = &e.places
    cdef Py_ssize_t n = p.n, place = <Py_ssize_t> first, a, b, c, j
    cdef double* S = e.work
    cdef double* P = e.work + n * p.pairs
    cdef const double* own = p.own + place
    cdef double on_det = 0.5 * e.problem.draws * p.atoms / p.scanned
    cdef double on_fit = 0.5 * e.problem.draws * e.problem.d.width / (p.T * e.noise)
    cdef double inverse = 1 / g, pivot
    for a in range(pair(p.scanned, 0)):
        interpolate(count, first - place, e.S + a * n + place, e.S + n + place, S + a * n)
        interpolate(count, first - place, e.P + a * n + place, e.P + n + place, P + a * n)
    memset(gain, 0, sizeof(double) * count)
    # Gaussian elimination of S + I / g at all places at once, with P carried along.
    for a in range(p.scanned):
        c = pair(a, a) * n
        for j in range(count):
            pivot = inverse + larger(S[c + j], ROUNDING * own[c + j])
            S[c + j] = 1 / pivot
            gain[j] += on_fit * P[c + j] * S[c + j] - on_det * logarithm(g * pivot)
        for b in range(a + 1, p.scanned):
            for c in range(a + 1, b + 1):
                eliminate(count, S, P, pair(a, a) * n, pair(b, a) * n, pair(c, a) * n,
                          S + pair(b, c) * n, P + pair(b, c) * n)
    return 0


cdef inline void interpolate(Py_ssize_t count, double share, const double* own,
                             const double* cross, double* out) noexcept nogil:
    """A quadratic form of the atom that lies `share` of the way from each place to the next."""
    cdef double rest = 1 - share
    cdef Py_ssize_t j
    if share == 0:
        memcpy(out, own, sizeof(double) * count)
        return
    for j in range(count):
        out[j] = rest * rest * own[j] + 2 * rest * share * cross[j] + share * share * own[j + 1]


cdef inline void eliminate(Py_ssize_t count, const double* S, const double* P, Py_ssize_t aa,
                           Py_ssize_t ba, Py_ssize_t ca, double* S_bc, double* P_bc) noexcept nogil:
    """Clear atom a from the entries (b, c), where S[aa] holds the inverse of the pivot."""
    cdef Py_ssize_t j
    for j in range(count):
        S_bc[j] -= S[ba + j] * S[aa + j] * S[ca + j]
    for j in range(count):
        P_bc[j] -= S[aa + j] * (S[ba + j] * P[ca + j]
                                + S[ca + j] * (P[ba + j] - S[ba + j] * S[aa + j] * P[aa + j]))


cdef inline double larger(double a, double b) noexcept nogil:
    return a if a > b else b


cdef inline double logarithm(double x) noexcept nogil:
    """log(x) for a normal x > 0, to 1e-12. Unlike a call to libm, it vectorises."""
    cdef Bits mantissa, exponent
    cdef double z, u
    mantissa.value = x
    exponent.bits = (mantissa.bits + 0x00095f619980c433ULL) >> 52  # so that z is under 0.172
    mantissa.bits -= (exponent.bits - 1023) << 52
    exponent.bits |= 0x4330000000000000ULL  # as a double, 2**52 more than the integer
    z = (mantissa.value - 1) / (mantissa.value + 1)
    u = z * z
    return (exponent.value - (2.0**52 + 1023)) * 0.6931471805599453 + z * (
        2 + u * (2 / 3.0 + u * (0.4 + u * (2 / 7.0 + u * (2 / 9.0 + u * (2 / 11.0 + u / 6.5))))))
