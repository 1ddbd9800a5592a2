from libc.stdint cimport uint64_t

from divsbl._kernels.arena cimport Arena
from divsbl._kernels.design cimport Dictionary
from divsbl._kernels.products cimport Products
from divsbl._kernels.status cimport Status


cdef struct Progress:
    double residual     # its squared norm
    double energy       # x^H C x
    double last_gain    # what the step before added to that
    bint is_open

cdef struct Probes:
    # Every vector is seen as real: a complex one of length M is 2M doubles.
    const Dictionary* d
    int T, n            # the first T of the n columns are data, and the rest are probes
    double tol          # a column is solved when its last steps add under this share to its energy
    int max_steps       # of conjugate gradients, in one linear step
    int n_steps         # that the last one took,
    bint solved         # and whether it ended before that
    double noise        # of every row, or the least of `row_noise`
    const double* row_noise  # (M,), or NULL
    double diagonal     # the mean diagonal entry of Phi V Phi^H
    double* x           # (M, n) C^-1 b
    double* Q           # (N, n) Phi^H x
    double* residual    # (M, n)
    double* direction   # (M, n)
    double* packed      # (M, n) the directions of the columns still open, then Phi V Phi^H of them
    double* pulled      # (N, n) Phi^H of them
    double* weighted    # (N, n) V Phi^H of them
    Progress* progress  # (n,)
    double* log_tau     # one per run of columns of Phi


cdef inline double sign(uint64_t index) noexcept nogil:
    """A fixed random sign for each index, by the SplitMix64 hash, so that none is stored."""
    index = (index + 1) * 0x9E3779B97F4A7C15ULL
    index = (index ^ (index >> 30)) * 0xBF58476D1CE4E5B9ULL
    index = (index ^ (index >> 27)) * 0x94D049BB133111EBULL
    return 1 - 2 * <int> (index >> 63)


cdef void allocate_probes(Probes* p, const Dictionary* d, int T, bint alone,
                          Arena* arena) noexcept nogil
cdef void start_probes(Probes* p, int max_steps) noexcept nogil
cdef Status solve_probes(Probes* p, const Products* exact, const Products* fast, const double* y,
                         const double* m, const double* v, double noise,
                         const double* row_noise) noexcept nogil
cdef void estimate_tau(Probes* p, const double* v, double* tau) noexcept nogil
