from divsbl._default.ep.state cimport Ep


cdef enum:
    PATIENCE = 10  # failures after which EP is taken to circle


cdef void match(Ep* ep) noexcept nogil
cdef bint may_pool(const Ep* ep) noexcept nogil
