from divsbl._kernels.arena cimport Arena
from divsbl._kernels.design cimport Dictionary
from divsbl._kernels.scalars cimport scalar


cdef enum Structure:
    DIAGONAL  # B_i = I
    AR1       # B_i has r_i**(j - l) below its diagonal
    DENSE     # any B_i

cdef struct Blocks:
    # Block i of x is N(0, G_i B_i G_i). With B_i = K_i K_i^H, x_i = G_i K_i u_i for a white u.
    Structure structure
    double* deviation   # (N,) the diagonal of G, sqrt(gamma); zero throughout a pruned block
    void* r             # (n_blocks,) for AR1
    void* root          # the lower triangular K_i, packed, for DENSE
    Py_ssize_t* offset  # (n_blocks + 1,) where block i's square starts in any packed array


cdef void allocate_blocks(Blocks* Sigma0, const Dictionary* d, Structure structure,
                          Arena* arena) noexcept nogil
cdef double packed_size(const Dictionary* d) noexcept nogil
cdef bint is_pruned(const Blocks* Sigma0, const Dictionary* d, int block) noexcept nogil
cdef void times_root(const Blocks* Sigma0, int block, int size, bint adjoint, int rows, scalar* A,
                     int lda) noexcept nogil
cdef void root_times(const Blocks* Sigma0, int block, int size, bint adjoint, int columns,
                     scalar* A, int lda) noexcept nogil
