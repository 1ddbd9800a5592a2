"""From a solver's units and order back to the caller's, for Python and for C alike."""

from libc.math cimport sqrt
from libc.string cimport memset

from divsbl._kernels.design cimport Dictionary, restore


cdef struct Answer:
    # A solver leaves NULL what is zero, and a caller what it does not want.
    double* mean       # (N, T)
    double* spread     # (N,) a solver's variance, and a caller's standard deviation
    double* p_nonzero  # (N,)
    double* gamma      # (N,)
    double noise


cdef inline bint is_empty(const Dictionary* d, double scale) noexcept nogil:
    """Whether there is nothing to explain, or nothing to explain it with."""
    return scale == 0 or d.N == 0


cdef inline Answer empty_answer() noexcept nogil:
    """The answer to such a problem: all of y is noise."""
    return Answer(NULL, NULL, NULL, NULL, 1)


cdef inline void restore_answer(const Dictionary* d, double scale, double stated_noise, int T,
                                const Answer* found, Answer* out) noexcept nogil:
    """y was divided by `scale`. A `stated_noise` that is not negative is reported as it came."""
    cdef Py_ssize_t t, j
    for t in range(T):
        put(d, scale, 1, d.width, found.mean + t * d.N * d.width if found.mean else NULL,
            out.mean + t * d.n_given * d.width)
    put(d, scale, 0, 1, found.p_nonzero, out.p_nonzero)
    put(d, scale, 2, 1, found.gamma, out.gamma)
    put(d, scale, 0, 1, found.spread, out.spread)
    for j in range(d.N if out.spread else 0):  # the root first, since its square may overflow
        out.spread[d.column[j]] = sqrt(out.spread[d.column[j]]) * (scale / d.norm[j])
    out.noise = found.noise * scale * scale if stated_noise < 0 else stated_noise


cdef inline void put(const Dictionary* d, double scale, int exponent, int width,
                     const double* values, double* out) noexcept nogil:
    if out and values:
        restore(d, scale, exponent, width, values, out)
    elif out:
        memset(out, 0, sizeof(double) * d.n_given * width)
