"""The default solver's progress: when to stop, and how far to step until then."""

from libc.math cimport isfinite

from divsbl._default.ep_state cimport FIRST, LAST, SCATTERED, estimate_variance
from divsbl._default.linear.step cimport Linear, mean_square, stop_probing
from divsbl._default.matching cimport next_noise, prefers_flat
from divsbl._kernels.blas cimport energy
from divsbl._kernels.scalars cimport clip
from divsbl._kernels.status cimport BREAKDOWN, CONVERGED, OK

cdef double DEFAULT_TOL = 1e-3
cdef double ROUNDING = 1e-22  # a squared step or misfit under this share of ||y||^2 is none
cdef double MAX_STEP = 0.92
cdef double MIN_STEP = 0.25
cdef int ANCHORED_ITER = 15   # the fewest once anchored: false entries fade before x shows it
cdef int SCATTERED_ITER = 40  # the most for a second attempt to prove itself
cdef int WARM_ITER = 5        # iterations for which a warm start's prior counts as learned


cdef void measure_step(Ep* ep) noexcept nogil:
    """Set `movement`, `spread` and `change` from the estimate's newest step."""
    cdef Py_ssize_t size = <Py_ssize_t> ep.chain.N * ep.chain.C, j
    cdef const double* current = ep.linear.mu if ep.n_anchored else ep.mean
    for j in range(size):
        ep.work[j], ep.previous[j] = current[j] - ep.previous[j], current[j]
    ep.spread = 1e-300
    for j in range(ep.chain.N):
        ep.spread += estimate_variance(ep, j)
    ep.movement = energy(size, ep.work) / ep.linear.T
    ep.change = ep.movement / ep.spread


cdef double tolerance(const Ep* ep) noexcept nogil:
    """`tol`, eased where the last digits would take long and change nothing.

    They wait for the prior to be learned, which a warm start has done already. After a setback or
    an anchoring, small steps are jitter or drift, well inside the error bars.
    """
    if ep.is_warm and 1 < ep.n_iter <= WARM_ITER:
        return 50 * ep.options.tol
    return ep.options.tol * (1 + (0.1 * ep.n_anchored if ep.n_anchored
                                  else ep.setbacks - ep.failures))


cdef double probing_tolerance(const Ep* ep) noexcept nogil:
    """How closely to solve with C: roughly while x still moves far, and closely after a setback,
    which may have come from a rough solve. A coherent Phi makes C too ill-conditioned for either.
    """
    cdef double share = clip(ep.change, 0.1, 3) / (1 + 4 * ep.setbacks)
    return min(ep.options.tol, DEFAULT_TOL) * (1e-3 if ep.mean_field < 0 else share)


cdef Status judge(Ep* ep) noexcept nogil:
    """Decide whether to stop, and adapt the damping."""
    cdef Linear* linear = &ep.linear
    cdef double last = ep.movement, tol = tolerance(ep), gap = 0
    cdef bint is_still, is_steady, is_exact, agree = True
    cdef Py_ssize_t j
    cdef Status status
    measure_step(ep)
    if not isfinite(ep.movement + ep.spread):
        return BREAKDOWN
    is_still = ep.movement < ROUNDING * linear.d.M
    if ep.n_anchored:
        return CONVERGED if linear.is_final and (
            is_still or (ep.n_anchored > (1 if ep.is_flat else ANCHORED_ITER) and ep.change < tol)
        ) else OK
    # While tau falls fast, or is about to, a small step only means that more is yet to come.
    is_steady = ep.fall > 0.7 and linear.noise - next_noise(ep) < 0.3 * ep.floor
    if is_still or (is_steady and ep.change < 10 * tol):
        stop_probing(linear)

    if is_still or (is_steady and ep.change < max(tol, DEFAULT_TOL)):
        for j in range(<Py_ssize_t> ep.chain.N * ep.chain.C):
            ep.work[j] = ep.mean[j] - linear.mu[j]
        status = mean_square(linear, NULL, ep.work, &gap)
        if status:
            return status
        agree = gap < max(linear.noise, 0.1 * min(ep.floor, ep.spread / linear.d.M), ROUNDING)
        is_exact = is_still and gap + linear.misfit / linear.d.M < ROUNDING
        if linear.is_final and (is_exact or (is_steady and agree and ep.change < tol)):
            ep.is_flat = ep.mean_field < 0 and not is_exact and prefers_flat(ep)
            return OK if ep.is_flat else CONVERGED
    if not agree or (ep.n_iter > 3 and ep.movement > last and ep.change > tol):
        ep.setbacks += 1
        ep.failures += not agree or ep.change > 10 * DEFAULT_TOL
        ep.step = max(0.73 * ep.step, MIN_STEP)
    else:
        ep.step = min(1.05 * ep.step, MAX_STEP)
    return OK


cdef Status reconsider(Ep* ep, Status status) noexcept nogil:
    """Give a small problem that is mostly left unexplained a second attempt, expecting no runs.

    Many scattered entries of one size hide from a prior that expects runs, and pass for noise.
    The attempt is kept only if a sparse x cuts tau tenfold. Otherwise the first is run again.
    With under 20 rows, noise itself can be fitted that well.
    """
    cdef double M = ep.linear.d.M, N = ep.linear.d.N, nonzeros = 0
    cdef int j
    if ep.attempt == FIRST and status == CONVERGED:
        if (ep.floor > 0.15 and ep.options.noise < 0.02 and ep.mean_field > 0 and 20 <= M < N
                and M * N <= 2**18 and not (ep.is_warm or ep.chain.grouped)):
            ep.attempt, ep.first_floor, ep.is_over = SCATTERED, ep.floor, True
            return OK
    elif ep.attempt == SCATTERED and (status == OK or status == CONVERGED):
        for j in range(ep.chain.N):
            nonzeros += ep.chain.p_nonzero[j]
        if ep.floor < 0.1 * ep.first_floor and nonzeros < 0.6 * M:
            ep.attempt = LAST
        elif status == CONVERGED or ep.n_iter == SCATTERED_ITER:
            ep.attempt, ep.is_over = LAST, True
        return OK
    return status
