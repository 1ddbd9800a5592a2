from divsbl._default.search cimport Search


cdef bint may_be_dense(Search* c) noexcept nogil
cdef bint has_many_effects(Search* c) noexcept nogil
cdef bint is_dense_but_random(Search* c) noexcept nogil
cdef bint hides_in_background(Search* c) noexcept nogil
cdef bint is_settled(Search* c) noexcept nogil
cdef bint has_close_columns(Search* c) noexcept nogil
cdef bint has_many_sources(Search* c) noexcept nogil
cdef bint trusts_faint_columns(Search* c) noexcept nogil
cdef bint doubts_runs(Search* c) noexcept nogil
cdef bint is_in_doubt(Search* c) noexcept nogil
cdef bint needs_guide(Search* c) noexcept nogil
cdef bint has_guide(Search* c) noexcept nogil
cdef bint cancels(Search* c) noexcept nogil
cdef bint may_be_smooth(Search* c) noexcept nogil
cdef bint leaves_outliers(Search* c) noexcept nogil
cdef bint writes_off_much(Search* c) noexcept nogil
