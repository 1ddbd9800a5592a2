from divsbl._default.linear.step cimport Linear
from divsbl._kernels.arena cimport Arena


cdef struct Rows:
    # A row's site is the Gaussian N(y_i; (Phi x)_i, noise_i) that takes the place of its likelihood
    # in the linear step. Joint signals share its variance.
    double* y           # (M, T)
    double* noise       # (M,)
    # The sites that would match the newest cavities, which the likelihood fills.
    double* next_y      # (M, T)
    double* next_noise  # (M,)


cdef void allocate_rows(Rows* rows, Linear* linear, Arena* arena) noexcept nogil
cdef void start_rows(Rows* rows, Linear* linear) noexcept nogil
cdef double propose_site(Rows* rows, const Linear* linear, Py_ssize_t i, double curvature,
                         double kept, double tau) noexcept nogil
cdef void move_sites(Rows* rows, const Linear* linear, double step) noexcept nogil
cdef double site_log_z(const Linear* linear, Py_ssize_t i, double noise) noexcept nogil
