from divsbl._core cimport Iteration
from divsbl._kernels.posterior cimport Posterior, infer
from divsbl._kernels.scalars cimport zdouble
from divsbl._kernels.status cimport Status


cdef struct Findings:
    int rows         # M, less the rows that hold nothing new
    bint fits_y      # there is no noise to be found, so x should fit y exactly
    double variance  # of an entry of x if they cancel, so that y's size is no guide; else 0
    double noise     # the most likely noise variance, where `ceiling` is finite
    double ceiling   # more noise than this is out of the question; infinite if any could be

    # The search so far.
    double damping   # the next noise / v to try; 0 at the start
    bint has_spare   # there are rows enough beyond Phi's rank to show the noise
    bint is_square   # x is determined, with no row to spare
    double exact     # the log evidence for no noise
    double best      # and the most for any noise


cdef class Survey(Iteration):
    cdef Findings found
    cdef Posterior p
    cdef object signals
    cdef const void* y


cdef Findings no_findings(int M) noexcept nogil
cdef bint step_survey(Findings* found, Posterior* p, const void* y) noexcept nogil


cdef inline Status infer_any(Posterior* p, const void* y, double noise) noexcept nogil:
    """`infer`, for a y of the design's type."""
    if p.d.width == 1:
        return infer(p, <const double*> y, noise)
    return infer(p, <const zdouble*> y, noise)
