"""What one more effect would add to the log likelihood, at every place at once."""

from libc.math cimport exp
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from divsbl._default.sampler.effects cimport ROUNDING
from divsbl._default.sampler.places cimport Places, pair
from divsbl._kernels.scalars cimport cloned


cdef union Bits:
    double value
    uint64_t bits


cdef void weigh(Effects* e, double first, int count, double level, double* gain) noexcept nogil:
    """After `face_the_rest`, find what one more effect would add to the log likelihood.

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
