"""Anderson acceleration: of the last few iterates, the affine mixture whose moves cancel best.

Entries of the state beyond the free variables must be affine in them, as a residual is. They
are then mixed alike, and need not be recomputed.
"""

from libc.string cimport memcpy

from divsbl._kernels.arena cimport take_doubles
from divsbl._kernels.blas cimport cholesky, gemm, solve_lower

# Near the solution the moves are almost parallel; this share of the diagonal keeps them apart.
cdef double RIDGE = 1e-10


cdef void allocate_anderson(Anderson* a, double size, Arena* arena) noexcept nogil:
    """Make room for states of up to `size` doubles."""
    a.states = take_doubles(arena, size * DEPTH)
    a.moves = take_doubles(arena, size * DEPTH)
    a.proposal = take_doubles(arena, size)


cdef void restart(Anderson* a, int n, int size) noexcept nogil:
    a.n, a.size, a.count = n, size, 0


cdef void before_step(Anderson* a, const double* state) noexcept nogil:
    memcpy(a.moves + <Py_ssize_t> (a.count % DEPTH) * a.n, state, sizeof(double) * a.n)


cdef bint propose(Anderson* a, const double* state) noexcept nogil:
    """Record the step that led to `state`, and fill `proposal` if there is one."""
    cdef Py_ssize_t newest = a.count % DEPTH, k = min(a.count + 1, <int> DEPTH), i, j
    cdef double* move = a.moves + newest * a.n
    cdef double[DEPTH * DEPTH] R
    cdef double[DEPTH] mix
    cdef double total = 0
    if a.n == 0:
        return False
    a.count += 1
    memcpy(a.states + newest * a.size, state, sizeof(double) * a.size)
    for i in range(a.n):
        move[i] -= state[i]
    gemm(c"C", c"N", k, 1, a.n, 1, a.moves, a.n, move, a.n, 0, &mix[0], DEPTH)
    for j in range(k):
        a.gram[j + newest * DEPTH] = a.gram[newest + j * DEPTH] = mix[j]
    memcpy(R, a.gram, sizeof(R))
    for j in range(k):
        R[j + j * DEPTH] *= 1 + RIDGE
        mix[j] = 1
    if k < 2 or cholesky(k, &R[0], DEPTH):
        return False
    solve_lower(c"N", k, 1, &R[0], DEPTH, &mix[0], DEPTH)
    solve_lower(c"C", k, 1, &R[0], DEPTH, &mix[0], DEPTH)
    for j in range(k):
        total += mix[j]
    gemm(c"N", c"N", a.size, 1, k, 1 / total, a.states, a.size, &mix[0], DEPTH, 0, a.proposal,
         a.size)
    return True
