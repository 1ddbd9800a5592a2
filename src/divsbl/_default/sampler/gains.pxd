from divsbl._default.sampler.effects cimport Effects


cdef void weigh(Effects* e, double first, int count, double level, double* gain) noexcept nogil
