"""BSBL's posterior at the cost of a diagonal prior in single precision.

Where each block has one variance, x_i = K_i v_i and v has a diagonal prior. So the posterior
kernel can work on Phi K, and K brings its results back.
"""

from libc.math cimport sqrt
from libc.string cimport memcpy

from divsbl._kernels.blas cimport energy, gemm
from divsbl._kernels.blocks cimport DIAGONAL, is_pruned, root_times, times_root
from divsbl._kernels.design cimport Dictionary
from divsbl._kernels.posterior cimport infer
from divsbl._kernels.scalars cimport cloned, conj, power, zdouble, zfloat
from divsbl._kernels.status cimport OK

ctypedef fused single:
    float
    zfloat


cdef bint infer_roughly(Posterior* p, const scalar* y, double noise, scalar* work) noexcept nogil:
    """As `infer`, to four digits, but fill only the diagonal and subdiagonal of `spread`.

    `work` is (M, N). Returns False if the tall form applies or single precision is too coarse.
    """
    cdef Posterior plain = p[0]  # shares every array with p
    cdef Dictionary mixed = p.d[0]
    cdef Py_ssize_t M = p.d.M, first, n = 0
    cdef scalar* spread
    cdef scalar r
    cdef int i, size
    for i in range(p.d.N):
        n += p.Sigma0.deviation[i] > 0
    if n <= M:
        return False
    for i in range(p.d.n_blocks):
        first, size = p.d.start[i], p.d.start[i + 1] - p.d.start[i]
        if not is_pruned(&p.Sigma0, p.d, i):
            memcpy(work + first * M, <scalar*> p.d.Phi + first * M, sizeof(scalar) * M * size)
            times_root(&p.Sigma0, i, size, False, M, work + first * M, M)
    mixed.Phi, plain.d, plain.Sigma0.structure = work, &mixed, DIAGONAL
    if infer(&plain, y, noise) != OK or not plain.single:
        return False

    p.n, p.noise, p.misfit, p.dof, n = plain.n, plain.noise, plain.misfit, plain.dof, 0
    for i in range(p.d.n_blocks):
        first, size = p.d.start[i], p.d.start[i + 1] - p.d.start[i]
        if not is_pruned(&p.Sigma0, p.d, i):
            root_times(&p.Sigma0, i, size, False, p.T, <scalar*> p.mean + first, p.d.N)
            r, spread = (<scalar*> p.Sigma0.r)[i], <scalar*> p.spread + p.Sigma0.offset[i]
            if scalar is double:
                fill_bands(M, size, <float> r, <float*> p.panel + n * M, spread)
            else:
                fill_bands(M, size, <zfloat> r, <zfloat*> p.panel + n * M, spread)
            n += size
    return True


cdef cloned fill_bands(Py_ssize_t M, int size, single r, single* W, void* spread) noexcept nogil:
    """Two bands of one block's B - V^H V, where V = W K^H overwrites W (M, size)."""
    cdef single back = conj(r), overlap = 0
    cdef float fresh = sqrt(1 - power(r))
    cdef single* V
    cdef Py_ssize_t i, j, at
    for j in range(size):
        V, at = W + j * M, j * (size + 1)
        if j:
            for i in range(M):
                V[i] = fresh * V[i] + back * V[i - M]
            gemm(c"C", c"N", 1, 1, M, 1, V, M, V - M, M, 0, &overlap, 1)
            put(spread, at - size, r - overlap)
        put(spread, at, <single> (1 - energy(M, V)))
    return 0


cdef inline void put(void* doubles, Py_ssize_t at, single value) noexcept nogil:
    if single is float:
        (<double*> doubles)[at] = value
    else:
        (<zdouble*> doubles)[at] = value
