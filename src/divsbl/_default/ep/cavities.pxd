from divsbl._default.ep.state cimport Ep


cdef double count_draws(Ep* ep) noexcept nogil
cdef void calibrate(Ep* ep) noexcept nogil
cdef void prior_step(Ep* ep) noexcept nogil
cdef double sparsity(const Ep* ep) noexcept nogil
cdef double evidence(Ep* ep) noexcept nogil
