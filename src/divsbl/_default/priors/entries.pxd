"""The entries of x as the vector kernels see them, in single precision.

That is enough at any signal-to-noise ratio, because the data come in units of the typical tau
and the mean goes back as its distance from z. A complex signal is two real channels.
"""

from libc.math cimport sqrt

from divsbl._default.inference cimport Problem
from divsbl._default.priors.lanes cimport WIDTH, bounded, lanes
from divsbl._default.priors.prior cimport Cavity, Moments


cdef enum:
    K = 12  # levels of variance, of which the first is zero

cdef enum:  # the rows of a datum, which is a cavity in each lane
    TAU = 0
    Z = 1          # one for each channel

cdef enum:  # the rows of a result, which is a posterior in each lane
    SPREAD = 0     # its variance
    GAMMA = 1
    NONZERO = 2
    SHRINKAGE = 3  # z minus its mean, for each channel

cdef struct Entries:
    Py_ssize_t N, T, width
    Py_ssize_t C         # T * width real channels, which share the variances
    bint nonnegative
    float weight         # each channel counts as this many
    float[K] gamma       # each level's variance
    float[K] deviation   # and its square root
    double unit, per_unit  # of amplitude in a channel
    double typical, per_typical  # and of variance
    const double* z
    const double* tau
    Moments out


cdef inline void start_entries(Entries* e, const Problem* problem) noexcept nogil:
    e.N, e.T, e.width = problem.d.N, problem.T, problem.d.width
    e.C, e.nonnegative = e.T * e.width, problem.nonnegative


cdef inline void bind_entries(Entries* e, const Cavity* cavity, const double* gamma,
                              const Moments* out) noexcept nogil:
    """Point `e` at the cavities, the K levels, and the arrays for the posterior."""
    cdef int k
    e.z, e.tau, e.weight, e.out = cavity.z, cavity.tau, cavity.weight, out[0]
    e.typical, e.unit = cavity.typical, sqrt(cavity.typical / e.width)
    e.per_typical, e.per_unit = 1 / e.typical, 1 / e.unit
    for k in range(K):
        e.gamma[k] = gamma[k] * e.per_typical
        e.deviation[k] = sqrt(e.gamma[k])


cdef inline Py_ssize_t channel_at(const Entries* e, Py_ssize_t C, Py_ssize_t j,
                                  Py_ssize_t c) noexcept nogil:
    if C == 1 or e.width == 1:
        return c * e.N + j
    return 2 * ((c >> 1) * e.N + j) + (c & 1)


cdef inline void pack(const Entries* e, Py_ssize_t C, Py_ssize_t j, float* datum) noexcept nogil:
    """Put entry j in one lane of a datum. A negative j stands for a place that is not seen."""
    cdef Py_ssize_t c
    if j < 0:
        datum[TAU * WIDTH] = 1e30
        for c in range(C):
            datum[(Z + c) * WIDTH] = 0
        return
    datum[TAU * WIDTH] = e.tau[j] * e.per_typical
    for c in range(C):
        datum[(Z + c) * WIDTH] = e.z[channel_at(e, C, j, c)] * e.per_unit


cdef inline void limit(Py_ssize_t C, lanes* datum) noexcept nogil:
    """Keep z^2 and z / tau within range."""
    cdef Py_ssize_t c
    datum[TAU] = bounded(datum[TAU], 1e-15, 1e30)
    for c in range(C):
        datum[Z + c] = bounded(datum[Z + c], -1e15, 1e15)


cdef inline void unpack(const Entries* e, Py_ssize_t C, Py_ssize_t j,
                        const float* result) noexcept nogil:
    """Take the posterior of entry j from one lane of a result."""
    cdef Py_ssize_t c, at
    cdef double mean
    e.out.variance[j] = result[SPREAD * WIDTH] * e.typical
    e.out.gamma[j] = result[GAMMA * WIDTH] * e.typical
    e.out.p_nonzero[j] = result[NONZERO * WIDTH]
    for c in range(C):
        at = channel_at(e, C, j, c)
        mean = e.z[at] - e.unit * result[(SHRINKAGE + c) * WIDTH]
        e.out.mean[at] = max(mean, 0) if e.nonnegative else mean  # only rounding is cut off
