from divsbl._default.inference cimport Estimate, Problem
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
    double handicap  # nats for each signal, by which its evidence must win

cdef struct Scales:
    Scale[MAX_SCALES] each
    int count           # of those, how many to try
    const Scale* plain  # the one in which a smooth x is smooth: as stated, or the caller's units


cdef void list_scales(Scales* scales, const Dictionary* d, Scaling scaling, const double* stated,
                      double* work, Arena* arena) noexcept nogil
cdef bint leans_on_faint_columns(const Problem* problem, const Estimate* best) noexcept nogil
