"""The linear step for sites with m = 0, from products with a coherent Phi.

Such sites have variances far above the noise, which leaves C too ill-conditioned to solve with. So
this step solves in the space of x,

    (Phi^H Phi / noise + diag(1 / v)) mu = Phi^H y / noise,

by a fixed number of preconditioned conjugate-gradient steps from the last solution. The same
system with a random right-hand side draws the posterior's error, which measures tau.
"""

from libc.math cimport sqrt
from libc.string cimport memset

from divsbl._default.linear.probed cimport sign
from divsbl._kernels.arena cimport take_doubles
from divsbl._kernels.blas cimport dot, energy
from divsbl._kernels.scalars cimport clip, power
from divsbl._kernels.status cimport OK

cdef int MEAN_STEPS = 28  # more gain little, since v moves on before the solve would end
cdef int DRAW_STEPS = 8   # tau needs fewer digits
cdef int RUN = 512        # neighbouring columns that share one tau


cdef void allocate_anchored(Anchored* a, const Dictionary* d, int T, Arena* arena) noexcept nogil:
    cdef double M = <double> d.M * d.width, N = <double> d.N * d.width
    a.d, a.x, a.residual = d, take_doubles(arena, N * (T + 1)), take_doubles(arena, M * (T + 1))
    a.slope, a.direction = take_doubles(arena, N), take_doubles(arena, N)
    a.curved, a.seen = take_doubles(arena, N), take_doubles(arena, M)
    a.weighted = take_doubles(arena, M)


cdef void start_anchored(Anchored* a, int T) noexcept nogil:
    memset(a.x, 0, sizeof(double) * a.d.N * a.d.width * (T + 1))
    a.drawn = 0


cdef Status solve_anchored(Anchored* a, const Products* Phi, int T, const double* y,
                           const double* v, double noise, const double* row_noise) noexcept nogil:
    """Update `x`, `residual` and `drawn`."""
    cdef Py_ssize_t M = a.d.M * a.d.width, N = a.d.N * a.d.width, i, t
    cdef double precision = 0
    cdef Status status = OK
    for i in range(a.d.M if row_noise else 0):
        precision += 1 / row_noise[i] / a.d.M
    a.Phi, a.v, a.row_noise, a.noise = Phi, v, row_noise, 1 / precision if row_noise else noise
    for t in range(T + 1):
        if status == OK:
            status = descend(a, y + t * M if t < T else NULL, a.x + t * N, a.residual + t * M,
                             DRAW_STEPS if t == T and a.drawn else MEAN_STEPS)
    a.drawn = 0
    for i in range(M):
        a.drawn += power(data_at(a, NULL, i) - a.residual[i + T * M]) / noise_at(a, i)
    return status


cdef inline double noise_at(const Anchored* a, Py_ssize_t i) noexcept nogil:
    return a.row_noise[i >> (a.d.width - 1)] if a.row_noise else a.noise


cdef inline double data_at(const Anchored* a, const double* y, Py_ssize_t i) noexcept nogil:
    """y_i, or for the draw a fixed sample of the noise."""
    return y[i] if y else sign(2 * i + 1) * sqrt(noise_at(a, i) / a.d.width)


cdef Status descend(Anchored* a, const double* y, double* x, double* residual,
                    int steps) noexcept nogil:
    """Lower |y - Phi x|^2 / noise + |x - centre|^2 / v. The centre is zero, or if y is NULL a
    fixed sample of the sites. Cost: steps + 1 products each way.
    """
    cdef Py_ssize_t M = a.d.M * a.d.width, N = a.d.N * a.d.width, shift = a.d.width - 1, i, j
    cdef double size = 0, last, length, v
    cdef Status status = a.Phi.apply(a.Phi.context, False, 1, x, a.seen)
    for i in range(M):
        residual[i] = data_at(a, y, i) - a.seen[i]
    if status == OK:
        status = pull_back(a, residual, a.slope)
    for j in range(N):
        v = a.v[j >> shift]
        a.slope[j] += ((0 if y else sign(2 * j) * sqrt(v / a.d.width)) - x[j]) / v
    memset(a.direction, 0, sizeof(double) * N)
    for _ in range(steps if status == OK else 0):
        for j in range(N):
            v = a.v[j >> shift]
            a.curved[j] = a.slope[j] * (v * a.noise / (v + a.noise))
        last, size = size, dot(N, a.slope, a.curved)
        if size < 1e-6:  # the posterior's deviation is the unit, so nothing is left to gain
            break
        for j in range(N):
            a.direction[j] = a.curved[j] + (size / last if last else 0) * a.direction[j]
        status = a.Phi.apply(a.Phi.context, False, 1, a.direction, a.seen)
        if status == OK:
            status = pull_back(a, a.seen, a.curved)
        if status:
            break
        for j in range(N):
            a.curved[j] += a.direction[j] / a.v[j >> shift]
        length = size / dot(N, a.direction, a.curved)
        for j in range(N):
            x[j] += length * a.direction[j]
            a.slope[j] -= length * a.curved[j]
        for i in range(M):
            residual[i] -= length * a.seen[i]
    return status


cdef Status pull_back(Anchored* a, const double* rows, double* out) noexcept nogil:
    """out = Phi^H (rows / noise)."""
    cdef Py_ssize_t i
    for i in range(a.d.M * a.d.width):
        a.weighted[i] = rows[i] / noise_at(a, i)
    return a.Phi.apply(a.Phi.context, True, 1, a.weighted, out)


cdef void anchored_tau(const Anchored* a, int T, double* tau) noexcept nogil:
    """Fill tau (N,) with, for each run, the value at which tau / (v + tau) has the draw's mean of
    |error|^2 / v. Used entry by entry, a fixed draw would feed on itself.
    """
    cdef Py_ssize_t N = a.d.N, width = a.d.width, runs = max(N // RUN, 1), first, stop, i, j
    cdef const double* error = a.x + T * N * width
    cdef double seen, expected, shared
    for i in range(runs):
        first, stop, seen, shared = i * N // runs, (i + 1) * N // runs, 0, a.noise
        for j in range(first, stop):
            seen += energy(width, error + j * width) / a.v[j]
        for _ in range(10):
            expected = 0
            for j in range(first, stop):
                expected += shared / (a.v[j] + shared)
            shared = clip(shared * seen / expected, a.noise, 1e6 * a.noise)
        for j in range(first, stop):
            tau[j] = shared
