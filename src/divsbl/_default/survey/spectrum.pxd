from divsbl._default.inference cimport Problem
from divsbl._kernels.arena cimport Arena


cdef enum Shape:  # of a Gaussian x
    WHITE
    OFFSET  # white about a free level
    WALK    # white steps from a free level
    BEND    # white changes of slope, from a free level and slope

cdef struct Spectrum:
    # row_scale Phi F = U diag(s) V^H, where x = F u for a white u, and k = min(M, N).
    bint is_kept        # the SVD holds for any later y with this shape and size
    Shape shape
    const double* size
    void* A             # (M, N) room for the matrix
    void* U             # (M, k)
    void* basis         # (k, N) (F V)^H
    double* s           # (k,)
    double* work

    int rank            # at most the rows that count
    void* b             # (k, T) U^H y
    double* power       # (k,) the mean of |b|^2 over the signals
    double outside      # the same for the rest of y


cdef void allocate_spectrum(Spectrum* g, const Problem* problem, Arena* arena) noexcept nogil
cdef bint load_spectrum(Spectrum* g, const Problem* problem, Shape shape) noexcept nogil
cdef int count_idle_rows(const Spectrum* g, const Problem* problem) noexcept nogil
cdef void add_variance(const Spectrum* g, const Problem* problem, const double* within, double v,
                       double* variance) noexcept nogil
cdef double prior_variance(const Spectrum* g, const Problem* problem, int j) noexcept nogil
