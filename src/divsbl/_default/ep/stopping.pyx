"""The default solver's progress: when to stop, and how far to step until then."""

from libc.math cimport isfinite

from divsbl._default.ep.state cimport estimate_variance
from divsbl._default.linear.step cimport PROBED, Linear, mean_square, stop_probing
from divsbl._default.ep.variational cimport has_settled
from divsbl._kernels.blas cimport energy
from divsbl._kernels.scalars cimport clip, power
from divsbl._kernels.status cimport BREAKDOWN, CONVERGED, OK

cdef double DEFAULT_TOL = 1e-3
cdef double ROUNDING = 1e-22  # a squared step or misfit under this share of ||y||^2 is none
cdef double MAX_STEP = 0.92
cdef double MIN_STEP = 0.25
cdef double PROGRESS = 0.1    # a fall in tau which shows that longer steps were no failures
cdef double PATIENCE = 40     # iterations that double the tolerance
cdef int WARM_ITER = 5        # iterations for which a warm start's prior counts as learned


cdef void measure_step(Ep* ep) noexcept nogil:
    """Set `movement`, `spread` and `change` from the estimate's newest step."""
    cdef Py_ssize_t size = ep.length, j
    cdef const double* current = ep.linear.mu if ep.variational.n_steps else ep.moments.mean
    for j in range(size):
        ep.work[j], ep.previous[j] = current[j] - ep.previous[j], current[j]
    ep.spread = 1e-300
    for j in range(ep.linear.d.N):
        ep.spread += estimate_variance(ep, j)
    ep.movement = energy(size, ep.work) / ep.linear.T
    ep.pace.change = ep.movement / ep.spread


cdef double tolerance(const Ep* ep) noexcept nogil:
    """`tol`, eased where the last digits would take long and change nothing.

    They wait for the prior to be learned, which a warm start has done already. After a setback, or
    many iterations, small steps are jitter or drift, well inside the error bars.
    """
    if ep.is_warm and 1 < ep.n_iter <= WARM_ITER:
        return 50 * ep.problem.tol
    if not ep.setbacks and ep.likelihood.rigour < 1:
        return ep.likelihood.rigour * ep.problem.tol
    return ep.problem.tol * (1 + ep.setbacks - ep.failures + power(ep.n_iter / PATIENCE))


cdef double probing_tolerance(const Ep* ep) noexcept nogil:
    """How closely to solve with C: roughly while x still moves far, unless a coherent Phi makes C
    too ill-conditioned for that.
    """
    cdef double share = 0.01 if ep.mean_field < 0 else clip(ep.pace.change, 0.1, 3)
    return min(ep.problem.tol, DEFAULT_TOL) * share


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
    if ep.variational.n_steps:
        return CONVERGED if is_still or has_settled(&ep.variational) else OK
    # While tau falls fast, or is about to, a small step only means that more is yet to come.
    is_steady = ep.pace.fall > 0.7 and (
        linear.noise - ep.likelihood.next_noise(ep.likelihood.state, linear, &ep.pace)
        < 0.3 * ep.pace.typical)
    # Rough steps end a little before the run does, or its evidence would be theirs.
    if is_still or (is_steady and ep.pace.change < 10 * tol):
        stop_probing(linear)

    if is_still or (is_steady and ep.pace.change < max(tol, DEFAULT_TOL)):
        for j in range(ep.length):
            ep.work[j] = ep.moments.mean[j] - linear.mu[j]
        status = mean_square(linear, NULL, ep.work, &gap)
        if status:
            return status
        agree = gap < max(linear.noise, ROUNDING, 0.1 * ep.pace.typical)
        is_exact = is_still and gap + linear.misfit / linear.d.M < ROUNDING
        if linear.is_final and (is_exact or (is_steady and agree and ep.pace.change < tol)):
            return CONVERGED
    if linear.route != PROBED and ep.pace.typical < PROGRESS * ep.milestone:
        ep.setbacks, ep.failures = ep.setbacks - ep.failures, 0
        ep.milestone, ep.pace.step = ep.pace.typical, MAX_STEP
    if not agree or (ep.n_iter > 3 and ep.movement > last):
        ep.setbacks += 1
        ep.failures += not agree or ep.pace.change > 10 * DEFAULT_TOL
        ep.pace.step = max(0.73 * ep.pace.step, MIN_STEP)
    else:
        ep.pace.step = min(1.05 * ep.pace.step, MAX_STEP)
    return OK
