from divsbl._default.ep.state cimport Ep
from divsbl._kernels.status cimport Status

cdef double DEFAULT_TOL, ROUNDING, MAX_STEP


cdef double probing_tolerance(const Ep* ep) noexcept nogil
cdef Status judge(Ep* ep) noexcept nogil
