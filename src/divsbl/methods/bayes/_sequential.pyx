"""Tipping and Faul's SBL: each step sets the one variance that raises the evidence most.

The state is the posterior of the k active columns, and for every column S = phi^H C^-1 phi and
Q = phi^H C^-1 y, where C is the covariance of y. Adding, re-estimating and deleting are the same
rank-one update, of cost O(Nk). Unlike C^-1 itself, this form keeps its digits at high SNR and
needs no (M, M) matrix.
"""

cimport numpy as cnp
from libc.math cimport INFINITY, log, log1p
from libc.string cimport memcpy, memset

from divsbl._core cimport Design, Iteration, address, check, view
from divsbl._kernels.arena cimport take, take_doubles
from divsbl._kernels.blas cimport cholesky, energy, gemm, invert_lower, multiply_lower
from divsbl._kernels.correlation cimport log_det
from divsbl._kernels.design cimport Dictionary
from divsbl._kernels.scalars cimport conj, power, real, scalar, zdouble
from divsbl._kernels.status cimport BREAKDOWN, CONVERGED, OK, Status
from divsbl._kernels.vectors cimport axpy, row_energy

cnp.import_array()

# S is a difference of terms of size 1 / noise. Under this share of them it is rounding error.
cdef double RESOLVED = 1e-13
# The least noise that leaves S a few digits, for a y of unit RMS.
cdef double LEAST_NOISE = 1e-10

cdef enum:
    PANEL = 128  # columns whose S is recomputed together

cdef struct Move:
    int column    # -1 if none raises the evidence by `tol`
    double gamma  # its new variance


cdef class Sequential(Iteration):
    """Starts with no columns; has converged when no move gains `tol` in log evidence."""

    cdef const Dictionary* d
    cdef object signals
    cdef const void* y
    cdef int T, k, room     # signals, active columns, and the most of those
    cdef int age            # updates since the state was computed afresh
    cdef double tol, evidence
    cdef readonly double noise
    cdef double* variances  # (N,) gamma
    cdef int* active        # (k,) the active columns
    cdef int* slot          # (N,) each column's place among them, or -1
    cdef void* gram         # (N, k) Phi^H Phi_active
    cdef void* Sigma        # (k, k), with leading dimension `room`
    cdef void* mean         # (k, T), likewise
    cdef double* S          # (N,)
    cdef void* Q            # (N, T)
    cdef void* root         # (k, k) the inverse of the Cholesky factor of Sigma^-1
    cdef void* residual     # (M, T)
    cdef void* panel        # (PANEL, k)
    cdef void* direction    # (k,) u, where a move adds a multiple of u u^H to Sigma
    cdef void* image        # (N,) gram @ u / noise

    def __init__(self, Design design, y, double noise, double tol):
        cdef double M = design.d.M, N = design.d.N, T = y.shape[1]
        cdef size_t size = sizeof(double) * design.d.width
        # At a maximum, the active columns number at most the real numbers in y.
        cdef double room = min(N, M * T * design.d.width + 16)
        self.d, self.T, self.room = &design.d, <int> T, <int> room
        self.signals, self.y = y, address(y, design.typenum, <Py_ssize_t> design.d.M * self.T)
        self.noise, self.tol, self.evidence = max(noise, LEAST_NOISE), tol, -INFINITY
        self.variances, self.S = take_doubles(&self.arena, N), take_doubles(&self.arena, N)
        self.active = <int*> take(&self.arena, room, sizeof(int))
        self.slot = <int*> take(&self.arena, N, sizeof(int))
        self.gram, self.Q = take(&self.arena, N * room, size), take(&self.arena, N * T, size)
        self.Sigma = take(&self.arena, room * room, size)
        self.root = take(&self.arena, room * room, size)
        self.mean = take(&self.arena, room * T, size)
        self.residual = take(&self.arena, M * T, size)
        self.panel = take(&self.arena, PANEL * room, size)
        self.direction, self.image = take(&self.arena, room, size), take(&self.arena, N, size)
        check(self.arena.status)
        memset(self.variances, 0, sizeof(double) * design.d.N)
        memset(self.slot, -1, sizeof(int) * design.d.N)

    cdef Status step(self) noexcept nogil:
        if self.d.width == 1:
            return climb(self, <const double*> self.y)
        return climb(self, <const zdouble*> self.y)

    def start(self, gamma):
        """Before the first step, take up to M of the variances `gamma`, largest first."""
        cdef int j
        for j in gamma.argsort()[::-1][:min(self.room, self.d.M)]:
            if gamma[j] > 0:
                self.variances[j] = gamma[j]
                if self.d.width == 1:
                    enlist(self, j, <double*> self.gram)
                else:
                    enlist(self, j, <zdouble*> self.gram)

    @property
    def gamma(self):
        return view(self, self.variances, cnp.NPY_DOUBLE, self.d.N)


cdef Status climb(Sequential self, const scalar* y) noexcept nogil:
    """Make the best move. Updates drift, so only a fresh state may say that there is none."""
    cdef double before = self.evidence
    cdef Move move = Move(-1, 0)
    if 0 < self.age < 32 + 4 * self.k:
        move = best_move(self)
    if move.column < 0:
        if not refresh(self, y):
            return BREAKDOWN
        move = best_move(self)
        if move.column < 0 or self.evidence <= before:  # or the gains were all rounding error
            return CONVERGED
    apply(self, move, <scalar*> self.Sigma)
    self.age += 1
    return OK


cdef Move best_move(Sequential self) noexcept nogil:
    """With a and q the S and Q of a model without column j, its best gamma is (|q|^2 - a) / a^2."""
    cdef Move best = Move(-1, 0)
    cdef double most = self.tol, least_S = RESOLVED / self.noise
    cdef double a, q2, gamma, spread, ratio, gain
    cdef int width = self.d.width, j
    cdef Py_ssize_t at
    for j in range(self.d.N):
        at, gamma, a = self.slot[j], self.variances[j], self.S[j]
        if at < 0:
            q2 = row_energy(self.T, width, self.Q, j, self.d.N) / self.T
            if q2 <= a or a < least_S or self.k == self.room:
                continue
        else:  # from Sigma, since 1 - gamma S cancels
            spread = (<double*> self.Sigma)[at * (self.room + 1) * width]
            a = 1 / spread - 1 / gamma
            q2 = row_energy(self.T, width, self.mean, at, self.room) / (self.T * spread * spread)
            if not (a > 0 and spread > 0):
                continue
        if q2 > a:
            ratio = q2 / (a * (1 + gamma * a))
            if power(ratio - 1) <= 2 * most * min(ratio, 1):  # a bound that saves the logarithm
                continue
            gain = ratio - 1 - log(ratio)
        else:
            gain = log1p(gamma * a) - q2 * gamma / (1 + gamma * a)
        if gain > most:
            most, best = gain, Move(j, max(q2 - a, 0) / (a * a))
    return best


cdef void apply(Sequential self, Move move, scalar* Sigma) noexcept nogil:
    """Sigma += weight u u^H, and the like for the mean, S and Q."""
    cdef Py_ssize_t N = self.d.N, room = self.room, j = move.column, at = self.slot[j], i, t
    cdef scalar* u = <scalar*> self.direction
    cdef scalar* image = <scalar*> self.image
    cdef scalar* mean = <scalar*> self.mean
    cdef scalar* Q = <scalar*> self.Q
    cdef double old = self.variances[j], weight
    cdef scalar shift
    if at < 0:
        admit(self, j, Sigma)
        weight = move.gamma / (1 + move.gamma * self.S[j])
    else:
        memcpy(u, Sigma + at * room, sizeof(scalar) * self.k)
        weight = (move.gamma - old) / (real(u[at]) * (old - move.gamma) + old * move.gamma)
    gemm(c"N", c"N", N, 1, self.k, 1 / self.noise, <scalar*> self.gram, N, u, room, 0, image, N)
    for t in range(self.T):
        shift = weight * (Q[j + t * N] if at < 0 else mean[at + t * room])
        axpy(self.k, shift, u, mean + t * room)
        axpy(N, -shift, image, Q + t * N)
    for i in range(self.k):
        axpy(self.k, <scalar> (weight * conj(u[i])), u, Sigma + i * room)
    for i in range(N):
        self.S[i] -= weight * power(image[i])
    self.variances[j] = move.gamma
    if move.gamma == 0:
        expel(self, at, Sigma)


cdef void enlist(Sequential self, int j, scalar* gram) noexcept nogil:
    """Make column j the last active one."""
    cdef Py_ssize_t M = self.d.M, N = self.d.N
    cdef const scalar* Phi = <scalar*> self.d.Phi
    if self.d.gram:
        memcpy(gram + self.k * N, <scalar*> self.d.gram + j * N, sizeof(scalar) * N)
    else:
        gemm(c"C", c"N", N, 1, M, 1, Phi, M, Phi + j * M, M, 0, gram + self.k * N, N)
    self.active[self.k], self.slot[j] = j, self.k
    self.k += 1


cdef void admit(Sequential self, int j, scalar* Sigma) noexcept nogil:
    """Enlist column j with no variance yet, and set `direction` for giving it some."""
    cdef Py_ssize_t room = self.room, k = self.k, i
    cdef scalar* overlap = <scalar*> self.panel
    cdef scalar* u = <scalar*> self.direction
    enlist(self, j, <scalar*> self.gram)
    for i in range(k):
        overlap[i] = (<scalar*> self.gram)[self.active[i] + k * self.d.N]
    gemm(c"N", c"N", k, 1, k, -1 / self.noise, Sigma, room, overlap, room, 0, u, room)
    u[k] = 1
    for i in range(k + 1):
        Sigma[i + k * room] = Sigma[k + i * room] = 0
    for i in range(self.T):
        (<scalar*> self.mean)[k + i * room] = 0


cdef void expel(Sequential self, Py_ssize_t at, scalar* Sigma) noexcept nogil:
    """Move the last active column into the place of the one at `at`."""
    cdef Py_ssize_t N = self.d.N, room = self.room, last = self.k - 1, i
    cdef scalar* mean = <scalar*> self.mean
    self.k, self.slot[self.active[at]] = last, -1
    if at == last:
        return
    self.active[at] = self.active[last]
    self.slot[self.active[at]] = at
    memcpy(<scalar*> self.gram + at * N, <scalar*> self.gram + last * N, sizeof(scalar) * N)
    memcpy(Sigma + at * room, Sigma + last * room, sizeof(scalar) * (last + 1))
    for i in range(last):
        Sigma[at + i * room] = Sigma[last + i * room]
    for i in range(self.T):
        mean[at + i * room] = mean[last + i * room]


cdef bint refresh(Sequential self, const scalar* y) noexcept nogil:
    """Compute the state and the evidence from the variances alone. Cost: O(Nk^2)."""
    cdef Py_ssize_t M = self.d.M, N = self.d.N, T = self.T, room = self.room, k = self.k, i, j, t
    cdef const scalar* Phi = <scalar*> self.d.Phi
    cdef scalar* W = <scalar*> self.root
    cdef scalar* Q = <scalar*> self.Q
    cdef scalar* mean = <scalar*> self.mean
    cdef scalar* residual = <scalar*> self.residual
    cdef double cost, gamma
    if not factor_precision(self, W):
        return False
    cost = log_det(k, W, room) + M * log(self.noise)
    invert_lower(k, W, room)
    gemm(c"C", c"N", k, k, k, 1, W, room, W, room, 0, <scalar*> self.Sigma, room)
    refresh_S(self, W)

    gemm(c"C", c"N", N, T, M, 1 / self.noise, Phi, M, y, M, 0, Q, N)
    for t in range(T):
        for i in range(k):
            mean[i + t * room] = Q[self.active[i] + t * N]
    multiply_lower(c"L", c"N", k, T, W, room, mean, room)
    multiply_lower(c"L", c"C", k, T, W, room, mean, room)
    memcpy(residual, y, sizeof(scalar) * M * T)
    for i in range(k):
        j = self.active[i]
        gamma = self.variances[j]
        cost += log(gamma) + row_energy(T, self.d.width, mean, i, room) / (T * gamma)
        for t in range(T):
            axpy(M, -mean[i + t * room], Phi + j * M, residual + t * M)
    gemm(c"C", c"N", N, T, M, 1 / self.noise, Phi, M, residual, M, 0, Q, N)
    self.evidence, self.age = -cost - energy(M * T, residual) / (T * self.noise), 0
    return True


cdef bint factor_precision(Sequential self, scalar* R) noexcept nogil:
    """R R^H = Sigma^-1. Where rounding leaves no such R, the noise is raised until there is one."""
    cdef Py_ssize_t N = self.d.N, room = self.room, i, j
    for _ in range(8):
        for j in range(self.k):
            memset(R + j * room, 0, sizeof(scalar) * j)
            for i in range(j, self.k):
                R[i + j * room] = (<scalar*> self.gram)[self.active[i] + j * N] * (1 / self.noise)
            R[j + j * room] += 1 / self.variances[self.active[j]]
        if cholesky(self.k, R, room) == 0:
            return True
        self.noise, self.evidence = 100 * self.noise, -INFINITY
    return False


cdef void refresh_S(Sequential self, const scalar* W) noexcept nogil:
    """S = 1 / noise - ||each row of gram @ W^H / noise||^2."""
    cdef Py_ssize_t N = self.d.N, first = 0, rows, i, j
    cdef scalar* panel = <scalar*> self.panel
    cdef double* S
    while first < N:
        rows, S = min(<Py_ssize_t> PANEL, N - first), self.S + first
        for j in range(self.k):
            memcpy(panel + j * rows, <scalar*> self.gram + first + j * N, sizeof(scalar) * rows)
        multiply_lower(c"R", c"C", rows, self.k, W, self.room, panel, rows)
        memset(S, 0, sizeof(double) * rows)
        for j in range(self.k):
            for i in range(rows):
                S[i] += power(panel[i + j * rows])
        for i in range(rows):
            S[i] = (1 - S[i] / self.noise) / self.noise
        first += rows
