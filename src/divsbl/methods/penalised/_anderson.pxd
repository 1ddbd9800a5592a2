from divsbl._kernels.arena cimport Arena


cdef enum:
    DEPTH = 8  # steps remembered

cdef struct Anderson:
    int n, size       # the state is `size` doubles, of which the first n are free variables
    int count         # steps recorded since the last restart
    double* states    # (size, DEPTH) the state after each step
    double* moves     # (n, DEPTH) what each step did to the free variables
    double* proposal  # (size,)
    double[DEPTH * DEPTH] gram  # moves^T moves


cdef void allocate_anderson(Anderson* a, double size, Arena* arena) noexcept nogil
cdef void restart(Anderson* a, int n, int size) noexcept nogil
cdef void before_step(Anderson* a, const double* state) noexcept nogil
cdef bint propose(Anderson* a, const double* state) noexcept nogil
