from divsbl._default.ep_state cimport Ep, EpOptions
from divsbl._kernels.arena cimport Arena
from divsbl._kernels.design cimport Dictionary
from divsbl._kernels.products cimport Products
from divsbl._kernels.status cimport Status


cdef enum:
    EP_MAX_ITER = 400


cdef EpOptions default_ep_options() noexcept nogil
cdef void allocate_ep(Ep* ep, const Dictionary* d, int T, EpOptions options, const Products* Phi,
                      Arena* arena) noexcept nogil
cdef void start_ep(Ep* ep, const void* y) noexcept nogil
cdef Status warm_ep(Ep* ep, double noise) noexcept nogil
cdef Status step_ep(Ep* ep) noexcept nogil
cdef void report_ep(const Ep* ep, double* variance, double* p_nonzero,
                    double* gamma) noexcept nogil
cdef double distinctness(double coherence) noexcept nogil
