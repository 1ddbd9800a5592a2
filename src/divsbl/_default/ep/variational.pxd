from divsbl._default.inference cimport Problem
from divsbl._default.linear.step cimport Linear
from divsbl._kernels.arena cimport Arena


cdef struct Variational:
    int n_steps         # 0 until the sites are anchored
    const double* size  # as `Problem.size`
    double strength     # each site's variance is its entry's over this
    double* moment      # (N,) E|x_j|^2 / size_j^2
    double* work        # (2, as many columns as the caller gave, plus one)
    double[4] noises    # what the last fits left as noise, newest first
    double least        # and the least that any has


cdef void allocate_variational(Variational* s, const Problem* problem, Arena* arena) noexcept nogil
cdef void start_variational(Variational* s, const double* size) noexcept nogil
cdef void update_variances(Variational* s, const Problem* problem, Linear* linear) noexcept nogil
cdef bint has_improved(Variational* s, const Linear* linear) noexcept nogil
cdef bint has_settled(const Variational* s) noexcept nogil
