from divsbl._default.sampler.chain cimport Chain
from divsbl._default.sampler.effects cimport Effects


cdef bint is_crowded(const Effects* e) noexcept nogil
cdef bint leaves_noise(Chain* c) noexcept nogil
