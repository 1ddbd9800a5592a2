"""DivSBL's prior, and products with the Cholesky factor K_i of a block's correlation.

For AR(1), K u is the recursion x_0 = u_0, x_j = r x_(j-1) + sqrt(1 - |r|^2) u_j, so a product
costs O(L) where a dense one costs O(L^2).
"""

from libc.math cimport sqrt

from divsbl._kernels.arena cimport take, take_doubles
from divsbl._kernels.blas cimport multiply_lower
from divsbl._kernels.scalars cimport cloned, conj, power


cdef void allocate_blocks(Blocks* Sigma0, const Dictionary* d, Structure structure,
                          Arena* arena) noexcept nogil:
    cdef Py_ssize_t i, size
    Sigma0.structure = structure
    Sigma0.deviation = take_doubles(arena, d.N)
    if structure == DIAGONAL:
        return
    Sigma0.r = take_doubles(arena, d.n_blocks * d.width)
    if structure == DENSE:
        Sigma0.root = take_doubles(arena, packed_size(d) * d.width)
    Sigma0.offset = <Py_ssize_t*> take(arena, d.n_blocks + 1, sizeof(Py_ssize_t))
    if Sigma0.offset:
        Sigma0.offset[0] = 0
        for i in range(d.n_blocks):
            size = d.start[i + 1] - d.start[i]
            Sigma0.offset[i + 1] = Sigma0.offset[i] + size * size


cdef double packed_size(const Dictionary* d) noexcept nogil:
    """Entries in one square matrix per block."""
    cdef double total = 0
    cdef int i
    for i in range(d.n_blocks):
        total += power(<double> d.start[i + 1] - d.start[i])
    return total


cdef bint is_pruned(const Blocks* Sigma0, const Dictionary* d, int block) noexcept nogil:
    cdef int j
    for j in range(d.start[block], d.start[block + 1]):
        if Sigma0.deviation[j] > 0:
            return False
    return True


cdef void times_root(const Blocks* Sigma0, int block, int size, bint adjoint, int rows, scalar* A,
                     int lda) noexcept nogil:
    """A (rows, size) = A @ K, or A @ K^H."""
    cdef scalar r
    if Sigma0.structure == DENSE:
        multiply_lower(c"R", c"C" if adjoint else c"N", rows, size,
                       <scalar*> Sigma0.root + Sigma0.offset[block], size, A, lda)
    elif Sigma0.structure == AR1:
        r = (<scalar*> Sigma0.r)[block]
        recur(conj(r) if adjoint else r, adjoint, size, lda, rows, 1, A)


cdef void root_times(const Blocks* Sigma0, int block, int size, bint adjoint, int columns,
                     scalar* A, int lda) noexcept nogil:
    """A (size, columns) = K @ A, or K^H @ A."""
    cdef scalar r
    if Sigma0.structure == DENSE:
        multiply_lower(c"L", c"C" if adjoint else c"N", size, columns,
                       <scalar*> Sigma0.root + Sigma0.offset[block], size, A, lda)
    elif Sigma0.structure == AR1:
        r = (<scalar*> Sigma0.r)[block]
        recur(conj(r) if adjoint else r, not adjoint, size, 1, columns, lda, A)


cdef cloned recur(scalar r, bint forward, int size, Py_ssize_t step, int count,
                  Py_ssize_t stride, scalar* A) noexcept nogil:
    """Apply the AR(1) recursion, or its transpose, to `count` vectors that are `stride` apart."""
    cdef double fresh = sqrt(1 - power(r))
    cdef scalar* now
    cdef Py_ssize_t j, k
    if forward:
        for j in range(1, size):
            now = A + j * step
            for k in range(count):
                now[k * stride] = fresh * now[k * stride] + r * now[k * stride - step]
    else:
        for j in range(size - 1, 0, -1):
            now = A + j * step
            for k in range(count):
                now[k * stride - step] += r * now[k * stride]
                now[k * stride] *= fresh
    return 0
