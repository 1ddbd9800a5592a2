from divsbl._default.ep.attempts cimport Beginning
from divsbl._default.inference cimport Noise
from divsbl._default.sampler.stages cimport Origin
from divsbl._default.search cimport Search, Sign
from divsbl._default.survey.scales cimport Scale
from divsbl._default.survey.spectrum cimport Shape


cdef void add_ep(Search* c, Sign sign, Noise noise, Beginning beginning, const Scale* scale,
                 double handicap) noexcept nogil
cdef void add_scattered(Search* c, Sign sign, Noise noise) noexcept nogil
cdef void add_dense(Search* c, Sign sign, Noise noise, const Scale* scale,
                    double handicap) noexcept nogil
cdef void add_guide(Search* c, Sign sign, const Scale* scale) noexcept nogil
cdef void add_background(Search* c, Sign sign, Shape shape, const Scale* scale) noexcept nogil
cdef void add_ridge(Search* c, Sign sign) noexcept nogil
cdef void add_chain(Search* c, Sign sign, Origin origin, const Scale* scale) noexcept nogil
cdef void add_powers(Search* c, Sign sign, const Scale* scale) noexcept nogil
