from divsbl._default.search cimport Search


cdef void list_trials(Search* c) noexcept nogil
