"""Block coordinate descent on ||y - Phi x||^2 / 2 + sum_i cost(||w_i * x_i||).

A step checks every block against the gradient, and then sweeps a few times, with Anderson
acceleration, over a working set: the nonzero blocks, and those that most want to be.
"""

cimport numpy as cnp
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, sqrt
from libc.string cimport memcpy

from divsbl._core cimport Design, Iteration, address, check, view
from divsbl._kernels.arena cimport take, take_doubles
from divsbl._kernels.blas cimport energy, gemm
from divsbl._kernels.design cimport Dictionary
from divsbl._kernels.scalars cimport power, scalar, zdouble
from divsbl._kernels.status cimport CONVERGED, OK, Status
from divsbl._kernels.vectors cimport axpy, dot, row_energy
from divsbl.methods.penalised._anderson cimport (
    Anderson, allocate_anderson, before_step, propose, restart
)
from divsbl.methods.penalised._shrinkage cimport L1, LP, SCAD, Penalty, cost, shrink

cnp.import_array()

RULES = {"l1": L1, "lp": LP, "scad": SCAD}

cdef enum:
    FEW_SWEEPS = 3    # per step, while blocks are kept waiting
    MANY_SWEEPS = 12  # otherwise
    NEWCOMERS = 32    # the working set may gain this many columns, or double


cdef class Descent(Iteration):
    """Starts from `x`, which is zero until changed. Call `aim` before the first step.

    Blocks are the design's if `grouped`, and else single columns, as rules but "l1" need. With
    "l1" it has converged at a duality gap of `tol` times the objective. With the others, when no
    block enters and a sweep moves x by under `tol` of its norm. With `nonnegative`, for real data,
    x stays at or above zero, where it must start.
    """

    cdef const Dictionary* d
    cdef object signals
    cdef const void* y
    cdef int T, n_blocks
    cdef Penalty penalty
    cdef double tol
    cdef bint nonnegative
    cdef readonly double work    # columns visited so far, each at a cost of O(MT)
    cdef readonly double misfit  # ||r||^2
    cdef int* start              # (n_blocks + 1,)
    cdef double* weight          # (N,) w
    cdef double* stride          # (n_blocks,) each block's step length, in the units of w * x
    cdef double* pull            # (n_blocks,) ||gradient_i / w_i||, as `survey` says
    cdef void* solution          # (N, T) x
    cdef void* gradient          # (N, T) Phi^H r; in a sweep, one block's trial and its move
    cdef void* image             # (M, T) Phi_i @ that move
    cdef int n_working
    cdef int* working            # (n_working,) the blocks of the working set
    cdef double* state           # their x_i (size, T) one after another, and then r (M, T)
    cdef double moved            # the last sweep's ||change of x||^2 / ||x||^2
    cdef Anderson anderson

    def __init__(self, Design design, y, weights=None, *, bint grouped=False,
                 bint nonnegative=False, rule="l1", double shape=0, double reach=1):
        cdef int M = design.d.M, N = design.d.N, T = y.shape[1], i, j
        cdef double depth = <double> T * design.d.width
        self.d, self.T, self.n_blocks = &design.d, T, design.d.n_blocks if grouped else N
        self.signals, self.y = y, address(y, design.typenum, <Py_ssize_t> M * T)
        self.penalty, self.nonnegative = Penalty(RULES[rule], 0, shape, reach), nonnegative
        self.start = <int*> take(&self.arena, N + 1.0, sizeof(int))
        self.working = <int*> take(&self.arena, N, sizeof(int))
        self.weight, self.stride = take_doubles(&self.arena, N), take_doubles(&self.arena, N)
        self.pull = take_doubles(&self.arena, N)
        self.solution = take_doubles(&self.arena, N * depth)
        self.gradient = take_doubles(&self.arena, 2 * N * depth)
        self.image = take_doubles(&self.arena, M * depth)
        self.state = take_doubles(&self.arena, (M + N) * depth)
        allocate_anderson(&self.anderson, (M + N) * depth, &self.arena)
        check(self.arena.status)
        self.x[:] = 0
        view(self, self.weight, cnp.NPY_DOUBLE, N)[:] = 1 if weights is None else weights
        for i in range(self.n_blocks + 1):
            self.start[i] = design.d.start[i] if grouped else i
        for i in range(self.n_blocks):  # exact for one column; `update_block` shortens the rest
            self.stride[i] = INFINITY
            for j in range(self.start[i], self.start[i + 1]):
                self.stride[i] = min(self.stride[i], power(self.weight[j]))

    cdef Status step(self) noexcept nogil:
        if self.d.width == 1:
            return descend(self, <const double*> self.y)
        return descend(self, <const zdouble*> self.y)

    @property
    def x(self):
        return view(self, self.solution, self.design.typenum, self.d.N, self.T)

    def aim(self, double level, double tol):
        """Set the penalty's level and the tolerance. Call this too after changing `x`."""
        self.penalty.level, self.tol, self.moved = level, tol, INFINITY
        self.n_working, self.converged = 0, False


cdef Status descend(Descent self, const scalar* y) noexcept nogil:
    cdef Anderson* anderson = &self.anderson
    cdef bint crowded
    cdef int sweeps
    if survey(self, y):
        return CONVERGED
    if self.n_working and has_drifted(self):
        self.n_working = 0
    crowded = select(self)
    exchange(self, <scalar*> self.state, True)
    memcpy(self.state + anderson.n, self.image, sizeof(scalar) * self.d.M * self.T)
    # On a very wide Phi the survey dwarfs a sweep, so the sweeps may cost as much as it does.
    sweeps = max(FEW_SWEEPS if crowded else MANY_SWEEPS,
                 <int> (0.25 * self.d.N * self.T * self.d.width / max(anderson.n, NEWCOMERS)))
    while True:  # ends on a plain sweep, whose zeros are exact
        before_step(anderson, self.state)
        sweep(self, <scalar*> self.state)
        sweeps -= 1
        if sweeps == 0 or self.moved <= power(0.01 * self.tol):
            break
        if propose(anderson, self.state) and (objective(self, anderson.proposal)
                                              < objective(self, self.state)):
            memcpy(self.state, anderson.proposal, sizeof(double) * anderson.size)
    exchange(self, <scalar*> self.state, False)
    return OK


cdef bint has_drifted(Descent self) noexcept nogil:
    """Whether extrapolation has magnified the rounding in the last sweep's r to near its moves.

    Anderson's memory is then no use. This overwrites that r.
    """
    cdef int n = self.anderson.size - self.anderson.n
    cdef double* r = self.state + self.anderson.n
    axpy(n, -1.0, <double*> self.image, r)
    return energy(n, r) > 1e-8 * self.moved * self.misfit


cdef bint survey(Descent self, const scalar* y) noexcept nogil:
    """Put a fresh r in `image`, fill `pull`, and say whether x is good enough. Cost: O(MNT).

    `pull` is infinite for a nonzero block, and zero for one that is content to be zero. The dual
    point is r scaled into the set ||Phi_i^H r / w_i|| <= level, in which only the positive
    entries count if x may not be negative.
    """
    cdef Py_ssize_t M = self.d.M, N = self.d.N, T = self.T, i, j, t
    cdef const scalar* Phi = <scalar*> self.d.Phi
    cdef scalar* x = <scalar*> self.solution
    cdef scalar* r = <scalar*> self.image
    cdef double level = self.penalty.level, top = level, norms = 0, size, pull, scale, gap
    cdef double aligned
    cdef int width = self.d.width, entering = 0
    memcpy(r, y, sizeof(scalar) * M * T)
    for t in range(T):
        for j in range(N):
            if x[j + t * N] != 0:
                axpy(M, -x[j + t * N], Phi + j * M, r + t * M)
    gemm(c"C", c"N", N, T, M, 1, Phi, M, r, M, 0, <scalar*> self.gradient, N)
    self.misfit = energy(M * T, r)
    self.work += N / 2.0
    aligned = dot(N * T * width, <double*> x, <double*> self.gradient)
    if self.nonnegative:
        for j in range(N * T):
            (<double*> self.gradient)[j] = max((<double*> self.gradient)[j], 0)
    for i in range(self.n_blocks):
        size = pull = 0
        for j in range(self.start[i], self.start[i + 1]):
            size += row_energy(T, width, x, j, N) * power(self.weight[j])
            pull += row_energy(T, width, self.gradient, j, N) / power(self.weight[j])
        pull = sqrt(pull)
        top = max(top, pull)
        if size > 0:
            norms, self.pull[i] = norms + sqrt(size), INFINITY
        elif shrink(&self.penalty, self.stride[i] * pull, self.stride[i]) > 0:
            entering, self.pull[i] = entering + 1, pull
        else:
            self.pull[i] = 0
    if self.penalty.rule != L1:
        return (entering == 0 and (norms == 0 or self.moved <= power(self.tol))
                or self.moved <= power(8 * DBL_EPSILON) and self.misfit < 1e-24)
    scale = level / top if top else 1
    gap = 0.5 * power(1 - scale) * self.misfit + level * norms - scale * aligned
    return gap <= max(self.tol, 64 * DBL_EPSILON) * (0.5 * self.misfit + level * norms)


cdef bint select(Descent self) noexcept nogil:
    """Choose the working set by `pull`. Return whether blocks that want to enter were left out."""
    cdef int i, count, kept = 0, waiting = 0, held = 0, columns = 0
    cdef int depth = self.T * self.d.width
    cdef double low = 0, high = 0, cut
    for i in range(self.n_blocks):
        if self.pull[i] == INFINITY:
            kept += 1
        elif self.pull[i] > 0:
            waiting, high = waiting + 1, max(high, self.pull[i])
    for i in range(self.n_working):
        held += self.pull[self.working[i]] > 0
    if self.n_working and held == kept + waiting:
        return False  # the old set will do, and so will Anderson's memory of it

    kept = max(kept, <int> (<double> NEWCOMERS * self.n_blocks / self.d.N), 2)
    for _ in range(12 if waiting > kept else 0):  # bisect for a cut that `kept` more blocks pass
        cut, count = 0.5 * (low + high), 0
        for i in range(self.n_blocks):
            count += cut < self.pull[i] < INFINITY
        low, high = (cut, high) if count >= kept else (low, cut)
    self.n_working = 0
    for i in range(self.n_blocks):
        if self.pull[i] > low:
            self.working[self.n_working] = i
            self.n_working += 1
            columns += self.start[i + 1] - self.start[i]
    restart(&self.anderson, columns * depth, (columns + self.d.M) * depth)
    return waiting > kept


cdef void exchange(Descent self, scalar* packed, bint inward) noexcept nogil:
    """Copy the working set's x into `state`, or back out of it."""
    cdef Py_ssize_t k, j, t
    cdef scalar* x
    for k in range(self.n_working):
        for t in range(self.T):
            x = <scalar*> self.solution + t * self.d.N
            for j in range(self.start[self.working[k]], self.start[self.working[k] + 1]):
                if inward:
                    packed[0] = x[j]
                else:
                    x[j] = packed[0]
                packed += 1


cdef double objective(Descent self, const double* state) noexcept nogil:
    cdef double total = 0, size
    cdef int k, j, first, rows
    for j in range(self.anderson.n if self.nonnegative else 0):
        if state[j] < 0:
            return INFINITY
    for k in range(self.n_working):
        first, size = self.start[self.working[k]], 0
        rows = self.start[self.working[k] + 1] - first
        for j in range(rows):
            size += row_energy(self.T, self.d.width, state, j, rows) * power(self.weight[first + j])
        total += cost(&self.penalty, sqrt(size))
        state += rows * self.T * self.d.width
    return total + 0.5 * energy(self.anderson.size - self.anderson.n, state)


cdef void sweep(Descent self, scalar* x) noexcept nogil:
    """Update each block of the working set in turn."""
    cdef scalar* r = <scalar*> (self.state + self.anderson.n)
    cdef double moved = 0
    cdef int k, i, size
    for k in range(self.n_working):
        i = self.working[k]
        size = (self.start[i + 1] - self.start[i]) * self.T
        moved += update_entry(self, i, x, r) if size == 1 else update_block(self, i, x, r)
        x += size
    self.moved = moved / energy(self.anderson.n, self.state) if moved else 0
    self.work += self.anderson.n // (self.T * self.d.width)


cdef inline scalar allowed(Descent self, scalar value) noexcept nogil:
    """The nearest value that x may take. Shrinking that gives the constrained minimum."""
    if scalar is double:
        if self.nonnegative and value < 0:
            return 0
    return value


cdef inline double update_entry(Descent self, int i, scalar* x, scalar* r) noexcept nogil:
    """Minimise over a block of one number, and return the square of its move."""
    cdef Py_ssize_t M = self.d.M, j = self.start[i]
    cdef const scalar* column = <scalar*> self.d.Phi + j * M
    cdef scalar trial = allowed(self, x[0] + dot(M, column, r)), move
    cdef double size = self.weight[j] * sqrt(power(trial))
    cdef double kept = shrink(&self.penalty, size, self.stride[i])
    trial *= kept / size if kept else 0
    move, x[0] = x[0] - trial, trial
    if move != 0:
        axpy(M, move, column, r)
    return power(move)


cdef double update_block(Descent self, int i, scalar* x, scalar* r) noexcept nogil:
    """Take a proximal gradient step on a block (rows, T), and return the square of its move.

    Any step under twice the inverse curvature along the move descends, so the block's stride is
    shortened only when a move shows the need, and no spectral norm is ever computed.
    """
    cdef Py_ssize_t M = self.d.M, T = self.T, rows = self.start[i + 1] - self.start[i], j, t
    cdef const scalar* Phi = <scalar*> self.d.Phi + self.start[i] * M
    cdef const double* w = self.weight + self.start[i]
    cdef scalar* gradient = <scalar*> self.gradient
    cdef scalar* move = gradient + rows * T
    cdef scalar* image = <scalar*> self.image
    cdef double size, kept, length, curvature
    gemm(c"C", c"N", rows, T, M, 1, Phi, M, r, M, 0, gradient, rows)
    while True:
        size = length = 0
        for t in range(T):
            for j in range(rows):
                move[j + t * rows] = allowed(
                    self, x[j + t * rows] + gradient[j + t * rows] * (self.stride[i] / power(w[j])))
                size += power(move[j + t * rows]) * power(w[j])
        kept = shrink(&self.penalty, sqrt(size), self.stride[i])
        kept = kept / sqrt(size) if kept else 0
        for t in range(T):
            for j in range(rows):
                move[j + t * rows] = x[j + t * rows] - kept * move[j + t * rows]
                length += power(move[j + t * rows]) * power(w[j])
        if length == 0:
            return 0
        gemm(c"N", c"N", M, T, rows, 1, Phi, M, move, rows, 0, image, M)
        curvature = energy(M * T, image) / length
        if not curvature * self.stride[i] > 1.5:
            break
        self.stride[i] = 1 / curvature
    axpy(rows * T * self.d.width, -1.0, <double*> move, <double*> x)
    axpy(M * T * self.d.width, 1.0, <double*> image, <double*> r)
    return energy(rows * T, move)
