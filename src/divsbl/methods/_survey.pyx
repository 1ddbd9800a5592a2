"""What least squares and ridge regression say of y, before a sparse model is tried on it.

A sparse model takes whatever it cannot explain for noise, and that may be a dense x, or one whose
entries cancel. The model x ~ N(0, v I) has neither blind spot, and its evidence is exact. So it is
fitted at one ratio noise / v after another, from least squares upward, to find which are likely.
Each costs one posterior, and a wide and well-conditioned Phi needs only the first.
"""

from libc.math cimport INFINITY, lgamma, log, round
from libc.stdlib cimport qsort

from divsbl._core cimport Design, address, check
from divsbl._kernels.blas cimport energy
from divsbl._kernels.blocks cimport DIAGONAL, Structure
from divsbl._kernels.design cimport Dictionary
from divsbl._kernels.posterior cimport allocate_posterior
from divsbl._kernels.scalars cimport clip, power
from divsbl._kernels.status cimport CONVERGED, OK, Status
from divsbl._kernels.vectors cimport ascending, row_energy

# Models within this many nats are tied. The true one loses by more about once in a thousand.
cdef double TIE = 5
# Least squares is damped by this share of tr(Phi^H Phi), well clear of that matrix's rounding.
cdef double RESOLVED = 1e-13
# A share of y's or x's power that is rounding error, even in single-precision data.
cdef double ROUNDING = 1e-12
# The entries of x cancel if they have this many times the energy of y.
cdef double CANCELLING = 4
# Fewer rows than this cannot show their own noise, so a y that repeats them is taken at its word.
cdef int FEWEST_ROWS = 12


cdef class Survey(Iteration):
    """The findings for a y (M, T) of unit RMS; see _survey.pxd. There are none before a step."""

    def __init__(self, Design design, y):
        cdef int T = y.shape[1]
        self.signals, self.y = y, address(y, design.typenum, <Py_ssize_t> design.d.M * T)
        self.found = no_findings(design.d.M)
        design.prepare_posteriors()
        allocate_posterior(&self.p, &design.d, T, DIAGONAL, &self.arena)
        check(self.arena.status)

    cdef Status step(self) noexcept nogil:
        return OK if step_survey(&self.found, &self.p, self.y) else CONVERGED

    @property
    def rows(self):
        return self.found.rows

    @property
    def fits_y(self):
        return self.found.fits_y

    @property
    def variance(self):
        return self.found.variance

    @property
    def noise(self):
        return self.found.noise

    @property
    def ceiling(self):
        return self.found.ceiling


cdef Findings no_findings(int M) noexcept nogil:
    return Findings(rows=M, fits_y=False, variance=0, noise=0, ceiling=INFINITY, damping=0,
                    has_spare=False, is_square=False, exact=-INFINITY, best=-INFINITY)


cdef bint step_survey(Findings* found, Posterior* p, const void* y) noexcept nogil:
    """Try one ratio, and say whether there are more to try. It overwrites the prior in `p`."""
    cdef const Dictionary* d = p.d
    cdef bint is_first = found.damping == 0
    cdef double size, noise, evidence, free, ordinary = CANCELLING * d.M / d.N
    if fit_ridge(p, y, found.damping or RESOLVED * d.N) != OK:
        return False
    size = energy(<Py_ssize_t> d.N * p.T * d.width, <double*> p.mean) / p.T
    if is_first:
        count_rows(found, p, y)
        if found.fits_y:
            found.variance = size / p.dof if size > ordinary * p.dof else 0
            return False
        if not (found.has_spare or found.is_square or size > ordinary * p.dof):
            return False

    # Joint signals count as one draw, since they may be copies of each other.
    noise = (p.misfit + p.noise * size) / found.rows
    evidence = -0.5 * d.width * (p.log_det + found.rows * log(noise))
    if is_first and found.is_square and not looks_sparse(p):
        found.exact = evidence
    if evidence > found.best:
        # With no spare row this is a plateau, so the first and largest v of a tie stands.
        if found.has_spare or evidence > found.best + TIE or is_first:
            found.variance = noise / p.noise if noise > ordinary * p.noise else 0
        found.best, found.noise = evidence, noise
    if evidence > found.best - TIE and (found.has_spare or found.is_square):
        found.ceiling = 2 * noise  # it rises with the damping; 2 allows for its own spread
    found.fits_y = found.exact > found.best - TIE

    # Skip the ratios at which nothing changes, or go to the one that this fit suggests.
    free = max(found.rows - p.dof, 1e-9)
    found.damping = max(p.noise * clip(0.03 / free, 4, 1e3),
                        0.25 * p.misfit / free * p.dof / max(size, 1e-300))
    return evidence > found.best - 4 * TIE and p.dof > 0.1


cdef Status fit_ridge(Posterior* p, const void* y, double damping) noexcept nogil:
    cdef Structure structure = p.Sigma0.structure
    cdef Status status
    cdef int j
    for j in range(p.d.N):
        p.Sigma0.deviation[j] = 1
    p.Sigma0.structure = DIAGONAL
    status = infer_any(p, y, damping)
    p.Sigma0.structure = structure
    return status


cdef void count_rows(Findings* found, const Posterior* p, const void* y) noexcept nogil:
    """Read least squares, which `p` holds.

    A y inside a range that is smaller than its space has no noise if x is determined. Otherwise
    the rows may be zero, repeated or projected, noise and all, so only the rank counts.
    """
    cdef int M = p.d.M, N = p.d.N, rank = <int> clip(round(p.dof), 1, min(M, N))
    cdef int live = 0, i
    cdef bint is_determined
    if rank < M and p.misfit < ROUNDING * M:
        for i in range(M):
            live += row_energy(p.T, p.d.width, y, i, M) > 0
        found.fits_y = rank == N or rank < min(live, FEWEST_ROWS)
        found.rows = M if found.fits_y else rank
    # A few dependent columns, such as a full set of dummy variables, leave x as good as determined.
    is_determined = rank == N or 0.8 * N < rank < M
    found.has_spare = rank < (1 if is_determined else 0.8) * found.rows
    found.is_square = is_determined and not found.has_spare


cdef bint looks_sparse(Posterior* p) noexcept nogil:
    """Whether the exact solution in `p` is a sparse x plus noise, rather than a dense x.

    It must look so both on unit columns and in the caller's units. Overwrites `p.vectors`.
    """
    cdef double* powers = <double*> p.vectors
    cdef int N = p.d.N, j, given
    for given in range(2):
        for j in range(N):
            powers[j] = row_energy(p.T, p.d.width, p.mean, j, N)
            if given:
                powers[j] *= power(clip(p.d.norm[0] / p.d.norm[j], 1e-100, 1e100))
        if not has_two_levels(N, powers, 0.5 * p.d.width * p.T):
            return False
    return True


cdef bint has_two_levels(int N, double* powers, double weight) noexcept nogil:
    """Whether a few large variances among small ones explain `powers` better than one does.

    Saying which k are large costs log C(N, k). Small ones that are exactly zero are no noise.
    """
    cdef double total = 0, small = 0, gain
    cdef int n, k
    qsort(powers, N, sizeof(double), ascending)
    for n in range(N):
        total += powers[n]
    if N < 4 or powers[N // 4] < ROUNDING * total / N:
        return False
    for n in range(1, N):
        small, k = small + powers[n - 1], N - n
        gain = N * log(total / N) - n * log(small / n) - k * log((total - small) / k)
        if k <= n and weight * gain > TIE + lgamma(N + 1) - lgamma(n + 1) - lgamma(k + 1):
            return True
    return False
