"""A matrix that the kernels know only by multiplying with it."""

from divsbl._kernels.status cimport Status


cdef struct Products:
    # out = Phi @ x, or Phi^H @ x, for n columns of x. A complex number is two doubles.
    Status (*apply)(void* context, bint adjoint, int n, const double* x, double* out) noexcept nogil
    void* context
