from divsbl._default.inference cimport Estimate
from divsbl._default.search cimport Options, Search
from divsbl._kernels.arena cimport Arena
from divsbl._kernels.design cimport Dictionary
from divsbl._kernels.products cimport Products
from divsbl._kernels.status cimport Status


cdef enum:
    MAX_ITER = 1000


cdef Options default_options() noexcept nogil
cdef void allocate_chooser(Search* c, const Dictionary* d, int T, Options options,
                           const Products* Phi, Arena* arena) noexcept nogil
cdef Status allocate_every_model(Search* c) noexcept nogil
cdef void warm_chooser(Search* c, const char* model, double growth) noexcept nogil
cdef Status start_chooser(Search* c, const void* y) noexcept nogil
cdef Status step_chooser(Search* c) noexcept nogil
cdef const Estimate* report_chooser(Search* c) noexcept nogil
