from divsbl._kernels.scalars cimport scalar


cdef void ar1_growth(int L, scalar r, const scalar* C, double* growth) noexcept nogil
cdef void dense_growth(int L, const scalar* P, const scalar* C, double* growth) noexcept nogil
