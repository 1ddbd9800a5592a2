"""The linear step: what the data say of each x_j, given Gaussian stand-ins for all the others.

With C = noise I + Phi diag(v) Phi^H, s = diag(Phi^H C^-1 Phi) and q = Phi^H C^-1 (y - Phi m):

    mu = m + v q,    z = m + q / s,    tau = 1 / s - v.

The exact step factors C. The probed step only multiplies by Phi, and estimates tau. The shared step
needs one product each way, but holds only for a large Phi that mixes well; it hands over to the
other two where it does not.

Rows may differ in noise. With h_i the leverage of row i, its leave-one-out prediction is then

    row_z = y - residual / (1 - h),    row_tau = row_noise h / (1 - h).
"""

from libc.math cimport INFINITY, fabs, log, sqrt
from libc.string cimport memcpy

from divsbl._default.linear.anchored cimport (
    allocate_anchored, anchored_tau, solve_anchored, start_anchored
)
from divsbl._default.linear.matrix cimport allocate_matrix, double_products, single_products
from divsbl._default.linear.probed cimport (
    allocate_probes, estimate_tau, solve_probes, start_probes
)
from divsbl._default.linear.shared cimport (
    DONE, NEITHER, RAN_AWAY, UNTESTED, allocate_shared, can_share, is_enough, may_settle,
    shared_log_det, solve_shared, start_shared, test_matrix
)
from divsbl._kernels.arena cimport take_doubles
from divsbl._kernels.blas cimport dot, energy
from divsbl._kernels.blocks cimport DIAGONAL
from divsbl._kernels.design cimport add_gram, add_narrow
from divsbl._kernels.posterior cimport allocate_leverage, allocate_posterior, forget_gram, infer
from divsbl._kernels.scalars cimport clip, power, zdouble
from divsbl._kernels.status cimport OK


cdef enum:
    MAX_STEPS = 200   # of conjugate gradients in one step; the next step goes on from there
    USUAL_STEPS = 25  # a matrix is probed only if an exact step costs more than this many


cdef Status prepare_dictionary(Dictionary* d) noexcept nogil:
    """Add to a matrix's `d` what every solve on it would otherwise repeat, or go without."""
    if d.N <= d.M:
        return add_gram(d)
    return add_narrow(d) if can_share(d, 1) or steps_per_factoring(d, 1) >= USUAL_STEPS else OK


cdef void allocate_linear(Linear* step, const Dictionary* d, int T, Route route,
                          const Products* Phi, Arena* arena) noexcept nogil:
    """Set up a zeroed `step`. `Phi` is NULL unless `d` holds no matrix."""
    cdef double size = <double> d.N * T * d.width
    step.d, step.T, step.arena = d, T, arena
    step.may_share = route == AUTOMATIC and can_share(d, T)
    if Phi:
        step.Phi = step.fast = Phi[0]
        route = PROBED
    else:
        allocate_matrix(&step.matrix, d, T + 1, arena)
        step.Phi = double_products(&step.matrix)
        step.fast = single_products(&step.matrix) if route == AUTOMATIC else step.Phi
    if route == AUTOMATIC and steps_per_factoring(d, T) < USUAL_STEPS:
        route = EXACT
    step.route = route
    step.m, step.mu = take_doubles(arena, size), take_doubles(arena, size)
    step.z, step.v = take_doubles(arena, size), take_doubles(arena, d.N)
    step.tau, step.gain = take_doubles(arena, d.N), take_doubles(arena, d.N)
    step.target = take_doubles(arena, <double> d.M * T * d.width)
    if step.may_share:
        allocate_shared(&step.shared, d, T, arena)
    else:
        allocate_every_step(step)


cdef Status allocate_every_step(Linear* step) noexcept nogil:
    """Take now the memory that a hand-over from the shared step would."""
    if not step.has_room and step.route != PROBED:
        allocate_posterior(&step.posterior, step.d, step.T, DIAGONAL, step.arena)
    if not step.has_room and step.route != EXACT:
        allocate_probes(&step.probes, step.d, step.T, step.route == PROBED, step.arena)
    step.has_room = step.has_room or step.arena.status == OK
    return OK if step.has_room else step.arena.status


cdef void allocate_row_cavities(Linear* step, Arena* arena) noexcept nogil:
    """After `allocate_linear`: make room for a `row_noise`, unless there is some already."""
    if step.row_z:
        return
    step.row_z = take_doubles(arena, <double> step.d.M * step.T * step.d.width)
    step.row_tau, step.row_scale = take_doubles(arena, step.d.M), take_doubles(arena, step.d.M)
    if allocate_every_step(step) == OK and step.route != PROBED:
        allocate_leverage(&step.posterior, arena)


cdef int steps_per_factoring(const Dictionary* d, int T) noexcept nogil:
    """How many steps of conjugate gradients take the time of one exact step.

    That step is 2 M^2 N flops at BLAS's full speed, and each of the T + 1 columns reads Phi twice
    at the speed of memory. The tall form works on the Gram matrix, which no probing beats.
    """
    return d.M * d.width // (8 * (T + 1)) if d.N > d.M else 0


cdef void start_linear(Linear* step, bint single) noexcept nogil:
    """Begin a solve; `single` allows the exact route to work in single precision."""
    step.sharing = step.has_begun = step.is_anchored = False
    step.probing, step.row_noise, step.posterior.single = step.route != EXACT, NULL, single


cdef Status begin_general_steps(Linear* step) noexcept nogil:
    cdef Status status = allocate_every_step(step)
    if status:
        return status
    step.has_begun = True
    if step.route != PROBED:
        forget_gram(&step.posterior)
    if step.route == PROBED:
        start_probes(&step.probes, MAX_STEPS)
    elif step.route == AUTOMATIC:
        start_probes(&step.probes, min(steps_per_factoring(step.d, step.T), MAX_STEPS))
    return OK


cdef bint mixes_well(Linear* step) noexcept nogil:
    """Before a solve: whether a matrix passes the shared step's test, which is made once."""
    if step.may_share and step.shared.rule == UNTESTED:
        test_matrix(&step.shared, &step.fast, step.mu, step.target)
    return step.may_share and step.shared.rule != NEITHER


cdef void try_sharing(Linear* step) noexcept nogil:
    """After `start_linear`: begin with shared steps, unless they have just run away."""
    step.sharing, step.ran_away = step.may_share and not (step.ran_away or step.row_noise), False
    start_shared(&step.shared)


cdef void stop_probing(Linear* step) noexcept nogil:
    """The end is near: from now on take steps that are accurate enough to stop at."""
    if step.sharing and not may_settle(&step.shared, step.noise):
        step.ran_away = True
    if not (step.sharing and step.is_final):
        step.sharing, step.probing = False, step.route == PROBED


cdef void stop_sharing(Linear* step) noexcept nogil:
    """From now on tell each column's tau from its neighbours', as well as the route allows."""
    step.sharing = False
    stop_probing(step)


cdef void anchor_linear(Linear* step) noexcept nogil:
    """From now on every m is zero, and v may be far above tau."""
    stop_sharing(step)
    step.is_anchored = True
    if step.probing and step.anchored.x == NULL:
        allocate_anchored(&step.anchored, step.d, step.T, step.arena)
    if step.probing and step.anchored.weighted:
        start_anchored(&step.anchored, step.T)


cdef Status linear_step(Linear* step) noexcept nogil:
    """Fill the results of `step` from its m, v and noise."""
    cdef Py_ssize_t N = step.d.N * step.d.width, shift = step.d.width - 1, j, t, at
    cdef Status status = OK
    if step.sharing:
        status = shared_step(step)
        if step.sharing or step.ran_away or status:
            return status
    if not step.has_begun:
        status = begin_general_steps(step)
    if step.probing and status == OK:
        status = anchored_step(step) if step.is_anchored else probed_step(step)
        if not step.probes.solved:
            stop_probing(step)
    if not step.probing and status == OK:
        status = exact_step(step)
    if step.row_noise and status == OK:
        leave_rows_out(step)
    step.is_final = not step.probing or (step.route == PROBED and step.probes.solved)
    for t in range(step.T if status == OK else 0):  # either route leaves v q in mu
        for j in range(N):
            at = j + t * N
            step.z[at] = step.m[at] + step.mu[at] / step.gain[j >> shift]
            step.mu[at] += step.m[at]
    return status


cdef Status shared_step(Linear* step) noexcept nogil:
    """Fill the results, or clear `sharing` and leave the sites to another kind of step."""
    cdef Shared* s = &step.shared
    cdef Py_ssize_t M = step.d.M, N = step.d.N, size = step.d.width * step.T, j
    cdef double v = 0, gain, kept, moved
    cdef Status status
    for j in range(N):
        v += step.v[j] / N
    status = solve_shared(s, &step.Phi, &step.fast, step.y, step.m, v, step.z, step.mu, step.target)
    step.sharing, step.ran_away = s.outcome == DONE, s.outcome == RAN_AWAY
    if status or not step.sharing:
        return status
    gain, kept = s.v / (s.v + s.tau), s.noise / s.power
    for j in range(N):
        step.v[j], step.tau[j], step.gain[j] = s.v, s.tau, gain
    for j in range(N * size):
        step.mu[j] = gain * (step.z[j] - step.m[j])
    moved = energy(N * size, step.mu) / step.T
    for j in range(N * size):
        step.mu[j] += step.m[j]
    for j in range(M * size):
        s.residual[j] = kept * s.r[j]
    step.residual, step.free, step.misfit = s.residual, M * kept, M * kept * s.noise
    step.log_det = shared_log_det(s) - M * log(step.noise)
    step.quadratic = step.free + moved / s.v
    step.is_final = is_enough(s) and may_settle(s, step.noise)
    return OK


cdef Status exact_step(Linear* step) noexcept nogil:
    cdef Posterior* p = &step.posterior
    cdef Py_ssize_t N = step.d.N, j
    cdef Status status
    cdef double unused, product = 1
    mean_square(step, step.y, step.m, &unused)
    for j in range(N):
        p.Sigma0.deviation[j] = sqrt(step.v[j])
    p.row_scale = step.row_scale if step.row_noise else NULL
    for j in range(step.d.M if step.row_noise else 0):
        step.row_scale[j] = sqrt(step.noise / step.row_noise[j])
    if step.d.width == 1:
        status = infer(p, step.target, step.noise)
    else:
        status = infer(p, <zdouble*> step.target, step.noise)
    for j in range(N):
        step.gain[j] = clip(p.gain[j], 1e-16 if N <= step.d.M else 1e-100, 1 - 1e-12)
        step.tau[j] = step.v[j] * (1 - step.gain[j]) / step.gain[j]
        product *= 1 - step.gain[j]
        if product < 1e-200:
            p.log_det, product = p.log_det + log(product), 1
    step.log_det = p.log_det + log(product)
    step.quadratic = (p.misfit / p.noise
                      + energy(N * step.d.width * step.T, <double*> p.white) / step.T)
    for j in range(N * step.d.width * step.T):
        step.mu[j] = (<double*> p.mean)[j]
    for j in range(step.d.M if step.row_noise else 0):
        step.row_noise[j] *= p.noise / step.noise
        step.row_tau[j] = p.leverage[j] * step.row_noise[j]
    step.residual = <double*> p.residual
    step.misfit, step.free, step.noise = p.misfit, step.d.M - p.dof, p.noise
    return status


cdef Status probed_step(Linear* step) noexcept nogil:
    cdef Probes* p = &step.probes
    cdef Py_ssize_t M = step.d.M * step.d.width, N = step.d.N * step.d.width, T = step.T, j, t
    cdef Status status = solve_probes(p, &step.Phi, &step.fast, step.y, step.m, step.v,
                                      step.noise, step.row_noise)
    cdef double noise
    if status:
        return status
    estimate_tau(p, step.v, step.tau)
    for j in range(step.d.N):
        step.gain[j] = clip(step.v[j] / (step.v[j] + step.tau[j]), 1e-100, 1 - 1e-12)
    for t in range(T):
        for j in range(N):
            step.mu[j + t * N] = step.v[j >> (step.d.width - 1)] * p.Q[j + t * N]
    # The residual is noise x, and a probe's noise |x_i|^2 has mean 1 - h_i.
    step.residual, step.quadratic, step.free = p.packed, dot(N * T, step.mu, p.Q) / T, 0
    for j in range(M):
        noise = step.row_noise[j >> (step.d.width - 1)] if step.row_noise else step.noise
        for t in range(T):
            step.residual[j + t * M] = noise * p.x[j + t * M]
            step.quadratic += noise * power(p.x[j + t * M]) / T
        for t in range(T, p.n):
            step.free += noise * power(p.x[j + t * M]) / (p.n - T)
    step.misfit = energy(M * T, step.residual) / T
    # log_det is what these would give for a large Phi of independent entries.
    if step.row_noise:
        share_row_tau(step)
    else:
        step.log_det = step.d.M * log(step.d.M / max(step.free, 1e-100)) - (step.d.M - step.free)
    return OK


cdef Status anchored_step(Linear* step) noexcept nogil:
    cdef Anchored* a = &step.anchored
    cdef Py_ssize_t M = step.d.M * step.d.width, N = step.d.N * step.d.width, T = step.T, j
    cdef Status status
    if a.weighted == NULL:
        return step.arena.status
    if a.drawn:  # a stated noise is approached from above, or the solve would not end in time
        step.noise = max(step.noise, 0.5 * step.misfit / step.free)
    status = solve_anchored(a, &step.Phi, T, step.y, step.v, step.noise, step.row_noise)
    if status:
        return status
    anchored_tau(a, T, step.tau)
    memcpy(step.mu, a.x, sizeof(double) * N * T)
    for j in range(step.d.N):
        step.gain[j] = clip(step.v[j] / (step.v[j] + step.tau[j]), 1e-100, 1 - 1e-12)
    step.residual, step.misfit = a.residual, energy(M * T, a.residual) / T
    # Far from the end the draw overstates the degrees of freedom. This makes misfit / free the EM
    # step for the noise, which is safe then, and it is M - dof at a fixed point.
    step.free = step.d.M * step.misfit / (step.misfit + a.noise * a.drawn)
    if step.row_noise:
        share_row_tau(step)
    step.quadratic, step.log_det = 0, INFINITY  # nothing here estimates the evidence
    return OK


cdef void share_row_tau(Linear* step) noexcept nogil:
    """Fill `row_tau` with the one value whose leverages add up as the probes found, and `log_det`.

    The gains measure sum(h) well where it is small, and `free` measures sum(1 - h) where that is.
    """
    cdef Py_ssize_t M = step.d.M, i
    cdef double dof = 0, row_tau = step.probes.diagonal, used, left, factor
    for i in range(step.d.N):
        dof += step.gain[i]
    for _ in range(50):
        used = left = 0
        for i in range(M):
            used += row_tau / (row_tau + step.row_noise[i])
            left += step.row_noise[i] / (row_tau + step.row_noise[i])
        factor = dof / used * left / max(step.free, 1e-100)
        row_tau *= factor
        if fabs(factor - 1) < 1e-3:
            break
    step.log_det = -used
    for i in range(M):
        step.row_tau[i] = row_tau
        step.log_det += log(1 + row_tau / step.row_noise[i])


cdef void leave_rows_out(Linear* step) noexcept nogil:
    """Fill `row_z` from `row_tau`, and put `misfit`, `free` and `log_det` in terms of `noise`."""
    cdef Py_ssize_t M = step.d.M, width = step.d.width, i, t, at
    cdef double weight, stretch
    step.misfit = step.free = 0
    for i in range(M):
        weight, stretch = step.noise / step.row_noise[i], 1 + step.row_tau[i] / step.row_noise[i]
        step.free += weight / stretch
        step.log_det -= log(weight)
        for t in range(step.T):
            for at in range((i + t * M) * width, (i + t * M + 1) * width):
                step.row_z[at] = step.y[at] - stretch * step.residual[at]
                step.misfit += power(weight * step.residual[at]) / step.T


cdef Status mean_square(Linear* step, const double* y, const double* x,
                        double* out) noexcept nogil:
    """target = y - Phi x, where a NULL y is zero, and `out` = the mean of |target|^2."""
    cdef Py_ssize_t n = <Py_ssize_t> step.d.M * step.d.width * step.T, i
    # Without a y nothing cancels, so single precision is enough.
    cdef const Products* Phi = &step.fast if step.sharing and y == NULL else &step.Phi
    cdef Status status = Phi.apply(Phi.context, False, step.T, x, step.target)
    for i in range(n if y else 0):
        step.target[i] = y[i] - step.target[i]
    out[0] = energy(n, step.target) * step.d.width / n
    return status
