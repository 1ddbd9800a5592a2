from divsbl._default.sampler.effects cimport Effects
from divsbl._default.inference cimport Estimate, Problem


cdef bint has_close_neighbours(const Problem* problem) noexcept nogil
cdef bint has_linked_neighbours(const Problem* problem) noexcept nogil
cdef bint has_rival(const Problem* problem, const Estimate* best) noexcept nogil
cdef bint is_crowded(const Effects* e) noexcept nogil
cdef bint leaves_noise(Effects* e) noexcept nogil
