from divsbl._default.priors.entries cimport Entries
from divsbl._default.priors.passes cimport Chain, Mixture
from divsbl._kernels.arena cimport Arena


cdef struct Engine:
    int threads
    float* work  # (threads, work_size)
    Py_ssize_t work_size


cdef void allocate_engine(Engine* engine, Py_ssize_t C, Py_ssize_t length, int threads,
                          Arena* arena) noexcept nogil
cdef void allocate_chain(Chain* chain, const Entries* entries, Py_ssize_t length, int n_blocks,
                         Arena* arena) noexcept nogil
cdef void allocate_mixture(Mixture* mixture, const Entries* entries, Arena* arena) noexcept nogil
cdef void start_chain(Chain* chain) noexcept nogil
cdef void run_chain(const Engine* engine, Chain* chain) noexcept nogil
cdef void run_mixture(const Engine* engine, Mixture* mixture) noexcept nogil
cdef void learn_correlations(Chain* chain, double step) noexcept nogil
