from divsbl._default.search cimport Search


cdef bint is_on_sites(const Search* c) noexcept nogil
cdef void lay_sites(Search* c) noexcept nogil
cdef void adopt_sites(Search* c) noexcept nogil
