"""Solve with C = noise I + Phi V Phi^H, and estimate tau, from products with Phi alone.

Beside the data, conjugate gradients solve a few probes: simulated problems b = Phi V^1/2 xi +
noise^1/2 eta, with fixed random signs xi and eta. Their true x is known, so their errors measure
tau. Every column starts from its last solution, and all go through Phi together.
Where the rows differ in noise, an estimate of C's diagonal is the preconditioner.
"""

from libc.math cimport exp, fabs, log, sqrt
from libc.string cimport memcpy, memset

from divsbl._kernels.arena cimport take, take_doubles
from divsbl._kernels.blas cimport dot, energy
from divsbl._kernels.scalars cimport clip, power
from divsbl._kernels.status cimport OK


cdef enum:
    MAX_PROBES = 16
    SAMPLES = 64  # for each estimate of tau: neighbouring columns of Phi, times probes

cdef double PROBE_SLACK = 10  # tau needs fewer digits than z


cdef void allocate_probes(Probes* p, const Dictionary* d, int T, bint alone,
                          Arena* arena) noexcept nogil:
    """Set up for T signals. Probes that work `alone` are enough for 2048 samples of the noise."""
    cdef int probes = <int> clip(alone * 2048.0 / (min(d.M, d.N) * d.width), 1, MAX_PROBES)
    cdef double rows = <double> d.M * d.width * (T + probes)
    cdef double columns = <double> d.N * d.width * (T + probes)
    p.d, p.T, p.n = d, T, T + probes
    p.x, p.residual = take_doubles(arena, rows), take_doubles(arena, rows)
    p.direction, p.packed = take_doubles(arena, rows), take_doubles(arena, rows)
    p.Q, p.pulled = take_doubles(arena, columns), take_doubles(arena, columns)
    p.weighted = take_doubles(arena, columns)
    p.progress = <Progress*> take(arena, T + probes, sizeof(Progress))
    p.log_tau = take_doubles(arena, d.N)


cdef void start_probes(Probes* p, int max_steps) noexcept nogil:
    p.max_steps = max_steps
    memset(p.x, 0, sizeof(double) * p.d.M * p.d.width * p.n)
    memset(p.Q, 0, sizeof(double) * p.d.N * p.d.width * p.n)


cdef inline double xi(const Probes* p, Py_ssize_t column, Py_ssize_t j) noexcept nogil:
    """Entry j of a probe's white signal. Real and imaginary parts share a unit variance."""
    return sign(2 * (j * MAX_PROBES + column - p.T)) * (1 if p.d.width == 1 else sqrt(0.5))


cdef inline double eta(const Probes* p, Py_ssize_t column, Py_ssize_t i) noexcept nogil:
    """Entry i of its white noise."""
    return sign(2 * (i * MAX_PROBES + column - p.T) + 1) * (1 if p.d.width == 1 else sqrt(0.5))


cdef inline double noise_at(const Probes* p, Py_ssize_t i) noexcept nogil:
    return p.row_noise[i >> (p.d.width - 1)] if p.row_noise else p.noise


cdef inline double preconditioner(const Probes* p, Py_ssize_t i) noexcept nogil:
    return (p.noise + p.diagonal) / (noise_at(p, i) + p.diagonal) if p.row_noise else 1


cdef double preconditioned_energy(const Probes* p, const double* residual) noexcept nogil:
    cdef Py_ssize_t M = p.d.M * p.d.width, i
    cdef double total = 0 if p.row_noise else energy(M, residual)
    for i in range(M if p.row_noise else 0):
        total += preconditioner(p, i) * residual[i] * residual[i]
    return total


cdef Status solve_probes(Probes* p, const Products* exact, const Products* fast, const double* y,
                         const double* m, const double* v, double noise,
                         const double* row_noise) noexcept nogil:
    """Update x and Q, with b = y - Phi m for the data. `fast` may round to single precision."""
    cdef Py_ssize_t M = p.d.M * p.d.width, N = p.d.N * p.d.width, shift = p.d.width - 1, c, j, k
    cdef Status status
    cdef int n_open
    p.noise, p.row_noise, p.diagonal = row_noise[0] if row_noise else noise, row_noise, 0
    for j in range(p.d.M if row_noise else 0):
        p.noise = min(p.noise, row_noise[j])
    for j in range(p.d.N if row_noise else 0):
        p.diagonal += v[j] / p.d.M
    p.n_steps = 0
    status = restart(p, exact, y, m, v)
    while status == OK:
        n_open = 0
        for c in range(p.n):
            if p.progress[c].is_open:
                memcpy(p.packed + n_open * M, p.direction + c * M, sizeof(double) * M)
                n_open += 1
        p.solved = n_open == 0
        if p.solved or p.n_steps == p.max_steps:
            break
        p.n_steps += 1
        status = fast.apply(fast.context, True, n_open, p.packed, p.pulled)
        if status:
            break
        for k in range(n_open):
            for j in range(N):
                p.weighted[j + k * N] = v[j >> shift] * p.pulled[j + k * N]
        status = fast.apply(fast.context, False, n_open, p.weighted, p.packed)
        k = 0
        for c in range(p.n if status == OK else 0):
            if p.progress[c].is_open:
                advance(p, c, p.pulled + k * N, p.packed + k * M)
                k += 1
    return status


cdef Status restart(Probes* p, const Products* exact, const double* y, const double* m,
                    const double* v) noexcept nogil:
    """Rescale each old solution to suit the new b = offset + Phi source, and find its residual.

    Both x^H b and x^H C x follow from Q, so this takes one product with Phi.
    """
    cdef Py_ssize_t M = p.d.M * p.d.width, N = p.d.N * p.d.width, shift = p.d.width - 1, c, i, j
    cdef double* x
    cdef double* Q
    cdef double* offset
    cdef double* source
    cdef double size, scale
    cdef Status status
    for c in range(p.n):
        x, offset, Q, source = p.x + c * M, p.residual + c * M, p.Q + c * N, p.weighted + c * N
        size = 0
        for i in range(M):
            size += noise_at(p, i) * x[i] * x[i]
            offset[i] = y[i + c * M] if c < p.T else sqrt(noise_at(p, i)) * eta(p, c, i)
        for j in range(N):
            source[j] = -m[j + c * N] if c < p.T else sqrt(v[j >> shift]) * xi(p, c, j)
            size += v[j >> shift] * Q[j] * Q[j]
        scale = clip((dot(M, x, offset) + dot(N, Q, source)) / size, 0, 10) if size > 0 else 0
        for i in range(M):
            x[i] *= scale
            offset[i] -= noise_at(p, i) * x[i]
        for j in range(N):
            Q[j] *= scale
            source[j] -= v[j >> shift] * Q[j]
        p.progress[c].energy = scale * scale * size
    status = exact.apply(exact.context, False, p.n, p.weighted, p.packed)
    for i in range(M * p.n if status == OK else 0):
        p.residual[i] += p.packed[i]
        p.direction[i] = preconditioner(p, i % M) * p.residual[i]
    for c in range(p.n):
        p.progress[c].residual = preconditioned_energy(p, p.residual + c * M)
        p.progress[c].is_open = p.progress[c].residual > 0
        p.progress[c].last_gain = 1e300
    return status


cdef void advance(Probes* p, Py_ssize_t c, const double* pulled, double* product) noexcept nogil:
    """One conjugate-gradient step for column c, given Phi^H and Phi V Phi^H of its direction."""
    cdef Py_ssize_t M = p.d.M * p.d.width, N = p.d.N * p.d.width, i, j
    cdef Progress* progress = &p.progress[c]
    cdef double* x = p.x + c * M
    cdef double* Q = p.Q + c * N
    cdef double* residual = p.residual + c * M
    cdef double* direction = p.direction + c * M
    cdef double curvature, length, gain, left, keep
    # With more rows than columns, most of the energy is noise that says nothing of x.
    cdef double tol = p.tol * (1 if c < p.T else PROBE_SLACK) * min(<double> N / M, 1)

    for i in range(M):
        product[i] += noise_at(p, i) * direction[i]
    curvature = dot(M, direction, product)
    length = progress.residual / curvature if curvature > 0 else 0
    for i in range(M):
        x[i] += length * direction[i]
        residual[i] -= length * product[i]
    for j in range(N):
        Q[j] += length * pulled[j]
    left = preconditioned_energy(p, residual)
    keep = left / progress.residual
    for i in range(M):
        direction[i] = preconditioner(p, i) * residual[i] + keep * direction[i]

    gain = length * progress.residual
    progress.energy += gain
    # left / noise bounds all the gain to come, and ends a well-conditioned solve at once.
    progress.is_open = min(gain + progress.last_gain, left / p.noise) > tol * progress.energy
    progress.residual, progress.last_gain = left, gain


cdef void estimate_tau(Probes* p, const double* v, double* tau) noexcept nogil:
    """Fill tau (N,): one estimate per run, drawn toward their mean as far as chance explains."""
    cdef Py_ssize_t N = p.d.N, i, j
    cdef Py_ssize_t runs = max(N * (p.n - p.T) // SAMPLES, 1)
    cdef double chance = 3.0 / (SAMPLES * p.d.width)  # the variance of one log estimate
    cdef double centre = 0, scatter = 0, pull, shared
    for i in range(runs):
        p.log_tau[i] = log(run_tau(p, v, i * N // runs, (i + 1) * N // runs))
        centre += p.log_tau[i] / runs
    for i in range(runs):
        scatter += power(p.log_tau[i] - centre) / runs
    for i in range(runs):
        pull = (centre - p.log_tau[i]) * chance / max(scatter, chance)
        shared = exp(p.log_tau[i] + clip(pull, -3 * sqrt(chance), 3 * sqrt(chance)))
        for j in range(i * N // runs, (i + 1) * N // runs):
            tau[j] = shared


cdef double run_tau(const Probes* p, const double* v, Py_ssize_t first,
                    Py_ssize_t stop) noexcept nogil:
    """The tau that best explains the probes on columns first:stop.

    With g = v / (v + tau), a probe's Q^2 has mean (1 - g) / tau, and its squared error
    (v Q - sqrt(v) xi)^2 has mean g tau. The first is telling where v is small and the second where
    it is large, so they are weighted by 1 - g and g.
    """
    cdef Py_ssize_t width = p.d.width, N = p.d.N * width, n = stop - first, c, j, at
    cdef double[2 * SAMPLES] response, error
    cdef double share = 1.0 / (p.n - p.T), total = 0, tau, g, above, below, q
    for j in range(n):
        response[j] = error[j] = 0
        for c in range(p.T, p.n):
            for at in range((first + j) * width, (first + j + 1) * width):
                q = p.Q[at + c * N]
                response[j] += share * q * q
                error[j] += share * v[first + j] * power(sqrt(v[first + j]) * q - xi(p, c, at))
        total += response[j]
    tau = n / max(total, 1e-200)
    for _ in range(30):
        above = below = 0
        for j in range(n):
            g = v[first + j] / (v[first + j] + tau)
            above += g * error[j] + (1 - g) * (1 - g) * tau
            below += (1 - g) * response[j] * tau + g * g
        total, tau = tau, max(above / below, 1e-100)
        if fabs(tau - total) < 0.005 * tau:
            break
    return tau
