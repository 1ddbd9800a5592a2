from divsbl._kernels.design cimport Dictionary
from divsbl._kernels.posterior cimport Posterior


cdef double faint_norm(const Dictionary* d, double* work) noexcept nogil
cdef bint drop_rounding(Posterior* p, const void* y, double* work) noexcept nogil
