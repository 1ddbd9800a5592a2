from divsbl._default.choose cimport Chooser


cdef void list_models(Chooser* c) noexcept nogil
