"""Algorithm 1 of the paper, as a workspace with a set-up and a step.

A step ends on the posterior, so that x, gamma, B and the noise always belong to one iterate.
The numbers of the steps are those of docs/method.md.
"""

from libc.math cimport INFINITY, pow, sqrt
from libc.string cimport memcpy, memset

from divsbl._kernels.arena cimport take, take_doubles
from divsbl._kernels.blas cimport fill_gram, invert_lower
from divsbl._kernels.blocks cimport (
    AR1, DENSE, Blocks, is_pruned, packed_size, root_times
)
from divsbl._kernels.correlation cimport (
    add_lags, ascend, factor_block, fill_ar1, fill_identity, log_det, second_moment, shrink,
    stable_ratio, to_unit_diagonal
)
from divsbl._kernels.posterior cimport allocate_posterior, forget_gram, infer, marginal_variances
from divsbl._kernels.scalars cimport clip, conj, power, real, scalar, zdouble
from divsbl._kernels.status cimport BREAKDOWN, CONVERGED, OK
from divsbl._kernels.vectors cimport row_energy
from divsbl.methods._rounding cimport drop_rounding
from divsbl.methods._survey cimport no_findings, step_survey
from divsbl.methods.em.variance cimport ar1_growth, dense_growth

# For unit columns and a y of unit RMS.
cdef double FIRST_DEVIATION = 1
cdef double FIRST_NOISE = 0.1  # started from much less, step 7 collapses
cdef double PRUNE_RATIO = 4    # a block goes when its mean variance is under 4 noises
cdef double DOMINANT = 1e-3    # beside an entry, those with this share of its power are weak
cdef double PRUNE_RAMP = 10  # iterations over which that grows from 0: the first noise is a guess


cdef EmOptions default_em_options() noexcept nogil:
    return EmOptions(correlation=TOEPLITZ, ascent=ONE_STEP, dense=False, authors=False,
                     noise=-1, prune=-1, tol=0.15)


cdef void allocate_em(Em* em, const Dictionary* d, int T, EmOptions options,
                      Arena* arena) noexcept nogil:
    """Set up a zeroed `em` for T signals that share their variances."""
    cdef bint dense = options.dense or options.correlation in (FULL, COMMON)
    cdef size_t size = sizeof(double) * d.width
    cdef int i
    em.options = options
    for i in range(d.n_blocks):
        em.widest = max(em.widest, d.start[i + 1] - d.start[i])
    allocate_posterior(&em.posterior, d, T, DENSE if dense else AR1, arena)
    em.prune_unit = take_doubles(arena, d.N)
    em.tol_unit = take_doubles(arena, d.N)
    em.nu = take_doubles(arena, d.n_blocks)
    em.growth = take_doubles(arena, em.widest)
    em.variance = take_doubles(arena, d.N)
    em.previous = take(arena, <double> d.N * T, size)
    if options.authors:
        em.block_gram = take(arena, packed_size(d), size)
    if dense:
        em.B = take(arena, packed_size(d), size)
        em.common = take(arena, 2.0 * em.widest * em.widest, size)
        em.inverse = take(arena, 2.0 * em.widest * em.widest, size)


cdef void start_em(Em* em, const void* y, const Findings* found=NULL) noexcept nogil:
    """Begin from equal variances, B_i = I and lambda_i = 0. Survey y, unless that is `found`."""
    cdef const Dictionary* d = em.posterior.d
    cdef int j
    em.found = found[0] if found else no_findings(d.M)
    while not found and step_survey(&em.found, &em.posterior, y):
        pass
    em.posterior.n = d.N
    em.y, em.n_iter, em.spread, em.age, em.unit = y, 0, INFINITY, 0, 1
    em.screened = em.options.authors
    em.noise = min(FIRST_NOISE, most_noise(em)) if em.options.noise < 0 else em.options.noise
    for j in range(d.N):
        em.posterior.Sigma0.deviation[j] = max(FIRST_DEVIATION, sqrt(em.found.variance))
        em.prune_unit[j] = em.tol_unit[j] = 1
    memset(em.nu, 0, sizeof(double) * d.n_blocks)
    memset(em.previous, 0, sizeof(double) * d.width * d.N * em.posterior.T)
    forget_gram(&em.posterior)
    if d.width == 1:
        start_blocks(em, <const double*> d.Phi)
    else:
        start_blocks(em, <const zdouble*> d.Phi)


cdef inline double most_noise(const Em* em) noexcept nogil:
    return 0 if em.found.fits_y else em.found.ceiling


cdef void start_blocks(Em* em, const scalar* Phi) noexcept nogil:
    cdef const Dictionary* d = em.posterior.d
    cdef Blocks* Sigma0 = &em.posterior.Sigma0
    cdef int i, L
    for i in range(d.n_blocks):
        L = d.start[i + 1] - d.start[i]
        (<scalar*> Sigma0.r)[i] = 0
        if em.B:
            fill_identity(L, <scalar*> em.B + Sigma0.offset[i])
        if em.block_gram:
            fill_gram(d.M, L, Phi + <Py_ssize_t> d.start[i] * d.M,
                      <scalar*> em.block_gram + Sigma0.offset[i])


cdef Status step_em(Em* em) noexcept nogil:
    """Run one iteration. Return CONVERGED once no entry of the mean moves by `tol`."""
    if em.posterior.d.width == 1:
        return step(em, <const double*> em.y)
    return step(em, <const zdouble*> em.y)


cdef Status step(Em* em, const scalar* y) noexcept nogil:
    cdef Posterior* p = &em.posterior
    cdef scalar* previous = <scalar*> em.previous
    cdef scalar* mean = <scalar*> p.mean
    cdef Py_ssize_t N = p.d.N, j, t
    cdef double change = 0, peak = 0, tol = em.options.tol
    cdef bint pruned
    cdef Status status

    if em.age > 0:
        if em.options.noise < 0:
            em.noise = min((p.misfit + unexplained(em, <scalar*> p.spread)) / em.found.rows,
                           most_noise(em))
        learn_prior(em, <scalar*> p.spread)
    elif em.n_iter == 0 and em.B and not factor_blocks(em, <scalar*> em.B):
        return BREAKDOWN
    pruned = prune(em)
    status = infer(p, y, em.noise)
    em.n_iter, em.age = em.n_iter + 1, em.age + 1
    if status:
        return status

    for t in range(p.T):
        for j in range(N):
            change = max(change, power((mean[j + t * N] - previous[j + t * N]) * em.tol_unit[j]))
            peak = max(peak, power(mean[j + t * N]))
    memcpy(previous, mean, sizeof(scalar) * N * p.T)
    if not em.options.authors:
        tol *= resolution(em, sqrt(peak))
    if p.n and (pruned or sqrt(change) >= tol):
        return OK
    if em.screened:
        return CONVERGED
    if restart_weak(em, peak):
        return OK
    em.screened = True
    return OK if drop_rounding(p, y, em.variance) else CONVERGED


cdef double resolution(Em* em, double peak) noexcept nogil:
    """What a step is measured against: the RMS posterior deviation of x.

    Smaller steps only fit the noise. Far more columns than rows make that deviation large from
    the start, so it counts for at most 5% of the `peak` of the mean. While it still shrinks, or
    where the stated noise is lower, x can be known better than that, down to 1e-5.
    """
    cdef double last = em.spread, deviation
    cdef int j, N = em.posterior.d.N
    marginal_variances(&em.posterior, em.variance)
    em.spread = 0
    for j in range(N):
        em.spread += em.variance[j]
    deviation = min(sqrt(em.spread / N), 0.05 * peak) if em.spread > 0.95 * last else 0
    if em.options.correlation == FULL:  # free B_i go on improving x, slowly, for some 500 steps
        deviation *= min(0.25 + em.n_iter / 700.0, 1)
    if em.options.noise >= 0:
        deviation = min(deviation, sqrt(em.options.noise))
    return max(deviation, 1e-5 * max(em.unit, 1e-3))


cdef bint prune(Em* em) noexcept nogil:
    """Step 1: drop blocks whose G B G has a small mean diagonal, and say whether any went."""
    cdef const Dictionary* d = em.posterior.d
    cdef Blocks* Sigma0 = &em.posterior.Sigma0
    cdef double threshold = em.options.prune, total, diagonal
    cdef bint pruned = False
    cdef Py_ssize_t i, j, first, L
    if threshold < 0:
        threshold = PRUNE_RATIO * em.noise * min(em.age / PRUNE_RAMP, 1) / width(em)
    for i in range(d.n_blocks):
        first, L, total = d.start[i], d.start[i + 1] - d.start[i], 0
        for j in range(L):
            diagonal = (<double*> em.B)[(Sigma0.offset[i] + j * (L + 1)) * d.width] if em.B else 1
            total += diagonal * power(Sigma0.deviation[first + j] * em.prune_unit[first + j])
        if total / L <= threshold and not is_pruned(Sigma0, d, i):
            memset(Sigma0.deviation + first, 0, sizeof(double) * L)
            pruned = True
    return pruned


cdef inline double width(const Em* em) noexcept nogil:
    """How many times over 4 M, or over 32, the columns still in use number; or else 1.

    Each then has that much less of y to show for itself, and its variance moves that much less
    in a step. So the threshold for pruning is lowered, and the steps are lengthened.
    """
    if em.options.authors:
        return 1
    return max(em.posterior.n / (4.0 * max(em.posterior.d.M, 8)), 1)


cdef bint restart_weak(Em* em, double peak) noexcept nogil:
    """If a few dominant entries, of power up to `peak`, are all that is left, start on the rest.

    The first noise is a share of y's power, so beside such entries every weak block is pruned.
    """
    cdef Posterior* p = &em.posterior
    cdef double rest = p.misfit
    cdef int j, dominant = 0
    for j in range(p.d.N):
        em.variance[j] = row_energy(p.T, p.d.width, p.mean, j, p.d.N) / p.T
        if em.variance[j] > DOMINANT * peak:
            dominant += 1
        else:
            rest += em.variance[j]
    rest /= p.d.M
    if (em.unit < 1 or em.options.prune >= 0 or p.n == p.d.N or 8 * dominant > max(p.n, 8)
            or not max(1e-15, 2 * em.options.noise) < rest < DOMINANT):
        return False
    em.unit, em.age = sqrt(rest), 0
    if em.options.noise < 0:
        em.noise = FIRST_NOISE * rest
    for j in range(p.d.N):
        if em.variance[j] <= DOMINANT * peak:
            p.Sigma0.deviation[j] = FIRST_DEVIATION * em.unit
    for j in range(p.d.n_blocks * p.d.width):
        (<double*> p.Sigma0.r)[j] = 0
    return True


cdef double unexplained(const Em* em, const scalar* spread) noexcept nogil:
    """Step 7's tr(Sigma Phi^H Phi), or the authors' sum of tr(Sigma_i Phi_i^H Phi_i)."""
    cdef const Posterior* p = &em.posterior
    cdef const scalar* gram = <const scalar*> em.block_gram
    cdef const double* g
    cdef double total = 0
    cdef Py_ssize_t i, j, k, at, L
    if not em.options.authors:
        return p.noise * p.dof
    for i in range(p.d.n_blocks):
        if is_pruned(&p.Sigma0, p.d, i):
            continue
        g, L = p.Sigma0.deviation + p.d.start[i], p.d.start[i + 1] - p.d.start[i]
        for k in range(L):
            at = p.Sigma0.offset[i] + k * L
            for j in range(L):
                total += g[j] * g[k] * real(spread[at + j] * conj(gram[at + j]))
    return max(total, 0)


cdef void learn_prior(Em* em, scalar* moments) noexcept nogil:
    """Steps 3 to 6. `moments` comes as the posterior's spread, and becomes each block's C."""
    cdef Posterior* p = &em.posterior
    cdef const Dictionary* d = p.d
    cdef scalar* white = <scalar*> p.white
    cdef double stride = width(em)
    cdef int i, j, L
    for i in range(d.n_blocks):
        if not is_pruned(&p.Sigma0, d, i):
            L = d.start[i + 1] - d.start[i]
            root_times(&p.Sigma0, i, L, False, p.T, white + d.start[i], d.N)  # G^-1 mu
            second_moment(L, p.T, white + d.start[i], d.N, moments + p.Sigma0.offset[i])
    if em.options.correlation in (FULL, COMMON):
        learn_common(em, moments)
    for i in range(d.n_blocks):
        if not is_pruned(&p.Sigma0, d, i):
            L = d.start[i + 1] - d.start[i]
            learn_correlation(em, i, L, moments + p.Sigma0.offset[i])
            learn_growth(em, i, L, moments + p.Sigma0.offset[i])
            for j in range(L):
                p.Sigma0.deviation[d.start[i] + j] *= (
                    clip(pow(em.growth[j], stride), 0.5, 2) if stride > 1 else em.growth[j])


cdef void learn_common(Em* em, const scalar* moments) noexcept nogil:
    """Step 3: the common B, and its factor after it. A short block counts in B's leading corner."""
    cdef const Posterior* p = &em.posterior
    cdef scalar* B = <scalar*> em.common
    cdef Py_ssize_t i, j, k, L, widest = em.widest
    memset(B, 0, sizeof(scalar) * widest * widest)
    for i in range(p.d.n_blocks):
        L = 0 if is_pruned(&p.Sigma0, p.d, i) else p.d.start[i + 1] - p.d.start[i]
        for k in range(L):
            for j in range(L):
                B[j + k * widest] += moments[p.Sigma0.offset[i] + j + k * L]
    to_unit_diagonal(widest, B)
    shrink(widest, B)
    factor_or_reset(widest, B, B + widest * widest)


cdef void factor_or_reset(int L, scalar* B, scalar* K) noexcept nogil:
    """Factor a learned B. Without noise, rounding can leave it indefinite; it then starts anew."""
    if not factor_block(L, B, L, K):
        fill_identity(L, B)
        fill_identity(L, K)


cdef void learn_correlation(Em* em, int i, int L, const scalar* C) noexcept nogil:
    """Steps 4 and 5 for block i. Step 5 is blind to scale, so with it step 4 changes nothing."""
    cdef Blocks* Sigma0 = &em.posterior.Sigma0
    cdef scalar* common = <scalar*> em.common
    cdef scalar* B
    cdef scalar* K
    cdef scalar r = 0
    cdef double diagonal = 0, target
    cdef Py_ssize_t k, widest = em.widest

    if em.options.correlation == TOEPLITZ:
        add_lags(L, C, &r, &diagonal)
        (<scalar*> Sigma0.r)[i] = r = stable_ratio(r, diagonal, 0.98)
    if Sigma0.structure != DENSE:
        return

    B, K = <scalar*> em.B + Sigma0.offset[i], <scalar*> Sigma0.root + Sigma0.offset[i]
    if em.options.correlation == FULL:
        memcpy(B, C, sizeof(scalar) * L * L)
        shrink(L, B)
    elif em.options.correlation == COMMON:
        for k in range(L):
            memcpy(B + k * L, common + k * widest, sizeof(scalar) * L)
    else:
        fill_ar1(L, r, B)
    factor_or_reset(L, B, K)

    if em.options.correlation == FULL and em.options.ascent != UNCONSTRAINED:
        target = log_det(L, common + widest * widest, widest)
        if em.options.ascent == COMPLETE:
            em.nu[i] = (log_det(L, K, L) - target) / L
        em.nu[i] = ascend(L, B, K, target, em.nu[i], 1.0 / em.n_iter)


cdef void learn_growth(Em* em, int i, int L, const scalar* C) noexcept nogil:
    """Step 6 for block i, into `em.growth`."""
    cdef Blocks* Sigma0 = &em.posterior.Sigma0
    cdef scalar* inverse = <scalar*> em.inverse
    cdef Py_ssize_t square = <Py_ssize_t> L * L
    if Sigma0.structure == AR1:
        ar1_growth(L, (<scalar*> Sigma0.r)[i], C, em.growth)
        return
    memcpy(inverse, <scalar*> Sigma0.root + Sigma0.offset[i], sizeof(scalar) * square)
    invert_lower(L, inverse, L)
    fill_gram(L, L, inverse, inverse + square)
    dense_growth(L, inverse + square, C, em.growth)


cdef bint factor_blocks(Em* em, const scalar* B) noexcept nogil:
    """Factor the first B_i."""
    cdef const Dictionary* d = em.posterior.d
    cdef Blocks* Sigma0 = &em.posterior.Sigma0
    cdef int i, L
    for i in range(d.n_blocks):
        L = d.start[i + 1] - d.start[i]
        if not factor_block(L, B + Sigma0.offset[i], L, <scalar*> Sigma0.root + Sigma0.offset[i]):
            return False
    return True
