"""OMP, Block-OMP and StructOMP: three rules of selection, around one growing QR factorisation."""

import numpy as np

cimport numpy as cnp
from libc.math cimport INFINITY, log2, sqrt
from libc.string cimport memcpy, memset

from divsbl._core cimport Design, Iteration, address, check
from divsbl._kernels.arena cimport take, take_doubles
from divsbl._kernels.blas cimport energy, gemm, solve_lower
from divsbl._kernels.design cimport Dictionary
from divsbl._kernels.scalars cimport conj, scalar, zdouble
from divsbl._kernels.status cimport CONVERGED, OK, Status
from divsbl._kernels.vectors cimport axpy, dot, row_energy

cnp.import_array()

# Rounding would ruin a fit in which a column added more than this to the trace of the inverse Gram
# matrix, so such a column counts as dependent.
cdef double DEPENDENT = 1e16
# A column that has lost more than this share to Gram-Schmidt goes through it a second time.
cdef double CANCELLED = 0.9

cdef struct Span:  # columns first:last
    int first, last


cdef class Pursuit(Iteration):
    """OMP, and the loop of its relatives: `choose` columns, then refit by least squares.

    It stops once `spent` reaches `limit`, or ||r||^2 <= (M - k) T noise with k columns in use, or
    no unused column correlates with r by more than tol ||y||. A chosen column is skipped if it
    would add over `most_variance` to the total variance of x under unit noise.

    If `noise` may be `doubt` times too low, it also stops at up to that much, once new columns
    explain under twice the residual's own variance each. By Mallows' rule, more would add error.
    """

    cdef const Dictionary* d
    cdef int T, k, room     # signals, columns in the fit, and the most of those
    cdef double limit, noise, least_score
    cdef public double most_variance
    cdef public double doubt
    cdef readonly double spent  # what the rule counts against `limit`
    cdef char* used         # (N,) chosen, even if then skipped as dependent
    cdef double* score      # (N,) ||phi_j^H r||^2, or zero if used
    cdef int* support       # (k,) the columns in the fit
    cdef void* basis        # (M, k) Q, where Phi[:, support] = Q R^H
    cdef void* factor       # (k, k) the lower triangular R, with leading dimension `room`
    cdef void* projection   # (k, T) Q^H y, likewise
    cdef void* residual     # (M, T) r
    cdef void* overlap      # (N, T) products of columns with r, or with Q

    def __init__(self, Design design, y, double limit, double noise, double tol):
        cdef double M = design.d.M, N = design.d.N, T = y.shape[1], room = min(M, N)
        cdef size_t size = sizeof(double) * design.d.width
        cdef Py_ssize_t count = <Py_ssize_t> design.d.M * y.shape[1]
        self.d, self.T, self.room = &design.d, <int> T, <int> room
        self.limit, self.noise, self.most_variance = limit, noise, DEPENDENT
        self.used, self.score = <char*> take(&self.arena, N, 1), take_doubles(&self.arena, N)
        self.support = <int*> take(&self.arena, room, sizeof(int))
        self.basis = take(&self.arena, M * room, size)
        self.factor = take(&self.arena, room * room, size)
        self.projection = take(&self.arena, room * T, size)
        self.residual = take(&self.arena, M * T, size)
        self.overlap = take(&self.arena, N * T, size)
        check(self.arena.status)
        memset(self.used, 0, design.d.N)
        memcpy(self.residual, address(y, design.typenum, count), size * count)
        self.least_score = tol * tol * self.unexplained()

    cdef Status step(self) noexcept nogil:
        if self.d.width == 1:
            return pursue(self, <double*> self.residual)
        return pursue(self, <zdouble*> self.residual)

    cdef Span choose(self) noexcept nogil:
        """Pick the next columns by `score`, which is not all zero, and add to `spent`."""
        cdef int j, best = 0
        for j in range(self.d.N):
            if self.score[j] > self.score[best]:
                best = j
        self.spent += 1
        return Span(best, best + 1)

    cdef double unexplained(self) noexcept nogil:
        return energy(<Py_ssize_t> self.d.M * self.T * self.d.width, <double*> self.residual)

    cdef bint is_done(self) noexcept nogil:
        return (self.spent >= self.limit or self.k == self.room
                or self.unexplained() <= self.noise * (self.d.M - self.k) * self.T)

    @property
    def misfit(self):
        """||r||^2."""
        return self.unexplained()

    def solution(self):
        """Return the least-squares x (N, T) on the support, as a new array."""
        cdef cnp.ndarray x = np.zeros((self.d.N, self.T), self.design.dtype, order="F")
        if self.d.width == 1:
            back_substitute(self, <double*> cnp.PyArray_DATA(x))
        else:
            back_substitute(self, <zdouble*> cnp.PyArray_DATA(x))
        return x


cdef class BlockPursuit(Pursuit):
    """Block-OMP: takes the block of the highest total score, and counts blocks."""

    cdef Span choose(self) noexcept nogil:
        cdef const int* start = self.d.start
        cdef double total, most = 0
        cdef int i, j, best = 0
        for i in range(self.d.n_blocks):
            total = 0
            for j in range(start[i], start[i + 1]):
                total += self.score[j]
            if total > most:
                most, best = total, i
        self.spent += 1
        return Span(start[best], start[best + 1])


cdef class StructuredPursuit(Pursuit):
    """StructOMP on a line, where a support costs its size plus log2(N) for each run.

    It takes the window of three with the most score for its cost, but first any that lowers the
    cost by joining two runs. It counts that cost if `counts_runs`, and else entries.
    """

    cdef public bint counts_runs

    cdef Span choose(self) noexcept nogil:
        cdef int N = self.d.N, centre, j, fresh, runs, best_fresh = 0
        cdef double per_run = log2(N), gain, cost, saving, merit
        cdef double best_saving = 0, best_merit = 0, best_cost = 0
        cdef Span window, best = Span(0, 0)
        for centre in range(N):
            window = Span(max(centre - 1, 0), min(centre + 2, N))
            gain, fresh = 0, 0
            runs = window.first > 0 and self.used[window.first - 1] != 0
            for j in range(window.first, window.last):
                gain += self.score[j]
                fresh += not self.used[j]
            for j in range(window.first, min(window.last + 1, N)):
                runs += self.used[j] != 0 and (j == 0 or self.used[j - 1] == 0)
            cost = fresh + per_run * (1 - runs)
            saving = max(-cost, 0)
            merit = gain if cost < 0 else gain / cost if cost > 0 else INFINITY
            if fresh and (saving > best_saving or saving == best_saving and merit > best_merit):
                best, best_saving, best_merit = window, saving, merit
                best_cost, best_fresh = cost, fresh
        self.spent += best_cost if self.counts_runs else best_fresh
        return best


cdef Status pursue(Pursuit self, scalar* residual) noexcept nogil:
    """Score the columns, and add the chosen ones to the fit. Cost: O(MNT)."""
    cdef int M = self.d.M, N = self.d.N, k = self.k, j
    cdef double top = 0, before = self.unexplained(), level
    cdef Span chosen
    if self.is_done():
        return CONVERGED
    gemm(c"C", c"N", N, self.T, M, 1, <scalar*> self.d.Phi, M, residual, M, 0,
         <scalar*> self.overlap, N)
    for j in range(N):
        self.score[j] = 0 if self.used[j] else row_energy(self.T, self.d.width, self.overlap, j, N)
        top = max(top, self.score[j])
    if top <= self.least_score:
        return CONVERGED
    chosen = self.choose()
    for j in range(chosen.first, chosen.last):
        if not self.used[j] and self.k < self.room:
            extend(self, j, residual)
    if self.is_done():
        return CONVERGED
    level = self.unexplained() / (M - self.k)
    return CONVERGED if (level < self.doubt * self.noise * self.T
                         and before - self.unexplained() < 2 * level * (self.k - k)) else OK


cdef void extend(Pursuit self, int j, scalar* residual) noexcept nogil:
    """Add column j to the factorisation and project it out of r, unless it is dependent."""
    cdef Py_ssize_t M = self.d.M, room = self.room, k = self.k, i, t
    cdef scalar* Q = <scalar*> self.basis
    cdef scalar* q = Q + k * M
    cdef scalar* row = <scalar*> self.factor + k
    cdef scalar* overlap = <scalar*> self.overlap
    cdef scalar along
    cdef double left
    self.used[j] = True
    memcpy(q, <scalar*> self.d.Phi + j * M, sizeof(scalar) * M)
    left = energy(M, q)
    for i in range(k):
        row[i * room] = 0
    for _ in range(2 if k else 0):
        gemm(c"C", c"N", k, 1, M, 1, Q, M, q, M, 0, overlap, k)
        gemm(c"N", c"N", M, 1, k, -1, Q, M, overlap, k, 1, q, M)
        for i in range(k):
            row[i * room] += conj(overlap[i])
        left = energy(M, q)
        if left > 1 - CANCELLED:
            break
    for i in range(k):
        overlap[i] = conj(row[i * room])
    solve_lower(c"C", k, 1, <scalar*> self.factor, room, overlap, room)
    if 1 + energy(k, overlap) > self.most_variance * left:  # the trace would grow by the ratio
        return
    row[k * room] = sqrt(left)
    left = 1 / sqrt(left)
    for i in range(M):
        q[i] *= left
    for t in range(self.T):
        along = dot(M, q, residual + t * M)
        axpy(M, -along, q, residual + t * M)
        (<scalar*> self.projection)[k + t * room] = along
    self.support[k], self.k = j, k + 1


cdef void back_substitute(Pursuit self, scalar* x) noexcept nogil:
    """x[support] = R^-H Q^H y."""
    cdef Py_ssize_t N = self.d.N, i, t
    cdef scalar* values = <scalar*> self.overlap
    for t in range(self.T):
        memcpy(values + t * N, <scalar*> self.projection + t * self.room, sizeof(scalar) * self.k)
    solve_lower(c"C", self.k, self.T, <scalar*> self.factor, self.room, values, N)
    for t in range(self.T):
        for i in range(self.k):
            x[self.support[i] + t * N] = values[i + t * N]
