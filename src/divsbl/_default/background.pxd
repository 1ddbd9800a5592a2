from divsbl._default.inference cimport Estimate, Inference, Problem
from divsbl._default.ratios cimport Ratios
from divsbl._default.survey.spectrum cimport Shape, Spectrum


cdef enum:
    GUIDE = -1  # a variant beside the shapes: WHITE, only to say how large x may be

cdef struct Background:
    bint is_guide
    const Problem* problem
    Spectrum* spectrum
    Ratios ratios
    bint fits_y         # the estimate is the exact solution of a square system
    double v, noise     # the largest variance that the data allow, and its noise
    double* filter      # (rank,) the share of each direction that the estimate fits


cdef Inference background_inference(Background* state, Spectrum* spectrum) noexcept nogil
cdef void earn_p_nonzero(const Problem* problem, double p_on, Estimate* out) noexcept nogil
