from divsbl._default.search cimport Search


cdef double handicap(const Search* c) noexcept nogil
cdef void compare(Search* c) noexcept nogil
