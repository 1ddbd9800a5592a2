"""The variational update, for a Phi on which matching moments would circle.

The sites are anchored at m = 0, and each v_j takes an EM step toward E|x_j|^2, pooled with its
neighbours'. That needs no cavity to be right. The variances start soft, and harden for as long as
the fit leaves less noise: a photograph stops early, and a truly sparse x goes on to its support.
"""

from libc.math cimport INFINITY, exp, log, pow
from libc.string cimport memset

from divsbl._default.inference cimport Band, power_at
from divsbl._kernels.arena cimport take_doubles
from divsbl._kernels.design cimport Dictionary
from divsbl._kernels.scalars cimport clip, power

# These were chosen together, on MRI, blur, CT, seismic and audio operators.
cdef double HARDENING = 0.1  # what each step adds to the strength,
cdef double HARDEST = 3      # up to this
cdef double POOL = 0.15      # the weight of each neighbour's moment,
cdef double POOL_DECAY = 0.85  # which falls by this factor a step
cdef double OWN = 0.85       # the weight of an entry's own log moment against its surroundings',
cdef int SURROUNDINGS = 50   # which reach this far each way
cdef int RUN = 256           # the same for the entries whose scale is learned together
cdef int FEWEST_STEPS = 7    # before which the noise has not come down from its start


cdef void allocate_variational(Variational* s, const Problem* problem, Arena* arena) noexcept nogil:
    s.moment = take_doubles(arena, problem.d.N)
    s.work = take_doubles(arena, 2.0 * problem.d.n_given + 2)


cdef void start_variational(Variational* s, const double* size) noexcept nogil:
    cdef int k
    s.n_steps, s.size, s.strength, s.least = 1, size, 1, INFINITY
    for k in range(4):
        s.noises[k] = INFINITY


cdef void update_variances(Variational* s, const Problem* problem, Linear* linear) noexcept nogil:
    """Set the sites from the last linear step."""
    fill_moments(s, problem, linear)
    harden(s, problem, linear)
    s.n_steps += 1
    memset(linear.m, 0, sizeof(double) * problem.d.N * problem.T * problem.d.width)


cdef void harden(Variational* s, const Problem* problem, Linear* linear) noexcept nogil:
    cdef Py_ssize_t N = problem.d.N, j
    cdef double* sums = s.work
    if problem.d.grouped:
        pool_groups(s, problem.d)
    elif problem.ordered:
        pool_neighbours(s, problem, POOL * pow(POOL_DECAY, s.n_steps - 1))
    sums[0] = 0
    for j in range(N):
        s.moment[j] = log(s.moment[j])
        sums[j + 1] = sums[j] + s.moment[j]
    s.strength = min(1 + HARDENING * s.n_steps, HARDEST)
    for j in range(N):
        linear.v[j] = power(s.size[j] if s.size else 1) / s.strength * exp(
            OWN * s.moment[j] + (1 - OWN) * mean_around(problem, sums, j, SURROUNDINGS))


cdef void fill_moments(Variational* s, const Problem* problem, const Linear* linear) noexcept nogil:
    """EM moves a variance that the data hardly see very slowly. So each run's variances are first
    rescaled by MacKay's rule, sum |mu|^2 / variance over sum gain.
    """
    cdef Py_ssize_t N = problem.d.N, j
    cdef double* used = s.work
    cdef double* gains = s.work + N + 1
    cdef double variance, top = 0
    used[0] = gains[0] = 0
    for j in range(N):
        variance = s.strength * linear.v[j]
        used[j + 1] = used[j] + min(power_at(problem, linear.mu, j) / variance, 1e3)
        gains[j + 1] = gains[j] + linear.gain[j]
    for j in range(N):
        variance = s.strength * linear.v[j]
        if s.least < INFINITY:  # else the sites were not anchored, and the rule does not hold
            variance *= clip(mean_around(problem, used, j, RUN)
                             / max(mean_around(problem, gains, j, RUN), 1e-12), 0.03, 3)
        s.moment[j] = power_at(problem, linear.mu, j) + 1 / (1 / variance + 1 / linear.tau[j])
        s.moment[j] /= power(s.size[j]) if s.size else 1
        top = max(top, s.moment[j])
    for j in range(N):
        s.moment[j] = max(s.moment[j], 1e-28 * top, 1e-100)


cdef inline double mean_around(const Problem* problem, const double* sums, Py_ssize_t j,
                               Py_ssize_t reach) noexcept nogil:
    """The mean near entry j, from running `sums`; or the mean of all, if order means nothing."""
    cdef Py_ssize_t first = max(j - reach, 0), stop = min(j + reach + 1, problem.d.N)
    if not problem.ordered:
        first, stop = 0, problem.d.N
    return (sums[stop] - sums[first]) / (stop - first)


cdef void pool_groups(Variational* s, const Dictionary* d) noexcept nogil:
    cdef double mean
    cdef int i, j
    for i in range(d.n_blocks):
        mean = 0
        for j in range(d.start[i], d.start[i + 1]):
            mean += s.moment[j] / (d.start[i + 1] - d.start[i])
        for j in range(d.start[i], d.start[i + 1]):
            s.moment[j] = (s.moment[j] + mean) / 2


cdef void pool_neighbours(Variational* s, const Problem* problem, double weight) noexcept nogil:
    """Move each moment toward its neighbours' along every axis. Zero columns are no neighbours."""
    cdef const Dictionary* d = problem.d
    cdef double* before = s.work
    cdef double* after = s.work + d.n_given
    cdef Band band = Band(0, [1, 1, d.n_given], -1)
    cdef Py_ssize_t stride, size, j
    cdef double flow
    cdef int b, axis
    memset(before, 0, sizeof(double) * d.n_given)
    for j in range(d.N):
        before[d.column[j]] = after[d.column[j]] = s.moment[j]
    for b in range(max(problem.n_bands, 1)):
        if problem.n_bands:
            band = problem.bands[b]
        stride, size = 1, <Py_ssize_t> band.shape[0] * band.shape[1] * band.shape[2]
        for axis in range(2, -1, -1):
            for j in range(band.start, band.start + size - stride):
                if (((j - band.start) // stride + 1) % band.shape[axis]
                        and before[j] and before[j + stride]):
                    flow = weight * (before[j + stride] - before[j])
                    after[j], after[j + stride] = after[j] + flow, after[j + stride] - flow
            stride *= band.shape[axis]
    for j in range(d.N):
        s.moment[j] = after[d.column[j]]


cdef bint has_improved(Variational* s, const Linear* linear) noexcept nogil:
    """Note the noise that the last linear step leaves, and say whether to keep its fit."""
    cdef int k
    for k in range(3, 0, -1):
        s.noises[k] = s.noises[k - 1]
    s.noises[0] = linear.misfit / max(linear.free, 1e-9)
    s.least = s.noises[0] if s.n_steps < 4 else min(s.least, s.noises[0])
    return s.noises[0] == s.least


cdef bint has_settled(const Variational* s) noexcept nogil:
    """Whether three steps have lowered that noise by under 1%, or more as the steps mount."""
    return s.n_steps > FEWEST_STEPS and not s.noises[0] < (0.99 - 1e-5 * s.n_steps**2) * s.noises[3]
