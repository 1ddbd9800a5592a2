from divsbl._kernels.arena cimport Arena
from divsbl._kernels.design cimport Dictionary


cdef enum:
    SAMPLE = 8  # columns that stand for all

cdef struct Closeness:
    bint is_measured
    double typical     # the mean over the sample of what `closest` gives
    double* columns    # (M, SAMPLE)
    double* products   # (N, SAMPLE)


cdef void allocate_closeness(Closeness* c, const Dictionary* d, Arena* arena) noexcept nogil
cdef double typical_closeness(Closeness* c, const Dictionary* d) noexcept nogil
cdef void closest(Closeness* c, const Dictionary* d, int n, const int* columns,
                  double* out) noexcept nogil
