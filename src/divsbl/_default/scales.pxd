from divsbl._kernels.arena cimport Arena
from divsbl._kernels.design cimport Dictionary


cdef enum:
    MAX_SCALES = 3

cdef enum Scaling:
    LEARNED_SCALE
    UNIT_COLUMNS
    STATED_SCALE

cdef struct Scale:
    # One opinion of how large each x_j is expected to be.
    double* size     # (N,) as `Problem.size`
    double handicap  # nats by which its evidence must win


cdef int list_scales(const Dictionary* d, Scaling scaling, const double* stated, Scale* scales,
                     double* work, Arena* arena) noexcept nogil
