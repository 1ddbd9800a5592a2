from divsbl._default.ep.state cimport Ep


cdef void match(Ep* ep) noexcept nogil
