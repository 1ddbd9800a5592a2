from divsbl._default.ep_state cimport Ep


cdef void match(Ep* ep) noexcept nogil
