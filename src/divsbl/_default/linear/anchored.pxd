from divsbl._kernels.arena cimport Arena
from divsbl._kernels.design cimport Dictionary
from divsbl._kernels.products cimport Products
from divsbl._kernels.status cimport Status


cdef struct Anchored:
    # Every vector is seen as real: a complex one of length M is 2M doubles.
    const Dictionary* d
    const Products* Phi
    const double* v          # (N,)
    const double* row_noise  # (M,), or NULL
    double noise             # of every row, or the harmonic mean of `row_noise`
    double* x                # (N, T + 1) the posterior means, and then a draw of their error
    double* residual         # (M, T + 1) what each leaves of its data
    double* slope            # (N,) and the other vectors of conjugate gradients
    double* direction        # (N,)
    double* curved           # (N,)
    double* seen             # (M,)
    double* weighted         # (M,)
    double drawn             # the draw's |Phi x|^2 / noise, whose mean is the degrees of freedom


cdef void allocate_anchored(Anchored* a, const Dictionary* d, int T, Arena* arena) noexcept nogil
cdef void start_anchored(Anchored* a, int T) noexcept nogil
cdef Status solve_anchored(Anchored* a, const Products* Phi, int T, const double* y,
                           const double* v, double noise, const double* row_noise) noexcept nogil
cdef void anchored_tau(const Anchored* a, int T, double* tau) noexcept nogil
