from divsbl._kernels.posterior cimport Posterior
from divsbl._kernels.scalars cimport scalar


cdef bint infer_roughly(Posterior* p, const scalar* y, double noise, scalar* work) noexcept nogil
