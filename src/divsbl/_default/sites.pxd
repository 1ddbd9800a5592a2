from divsbl._default.ep_state cimport Ep
from divsbl._default.linear.step cimport Linear


cdef void match(Ep* ep) noexcept nogil
cdef bint prefers_flat(const Ep* ep) noexcept nogil
cdef double held_out_error(const Linear* linear) noexcept nogil
