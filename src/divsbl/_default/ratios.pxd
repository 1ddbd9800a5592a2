from divsbl._default.inference cimport Problem
from divsbl._default.survey.spectrum cimport Spectrum


cdef enum:
    RATIOS = 48

cdef double WARY

cdef struct Ratios:
    # The posterior of the background's variance over the noise's, on a grid.
    double[RATIOS] ratio
    double[RATIOS] noise   # the best for each ratio,
    double[RATIOS] score   # the log likelihood with it,
    double[RATIOS] weight  # and the ratio's probability
    double evidence        # given that there is a background
    double p_on            # the probability that there is one
    double best, exact     # the highest score, and that of no noise at all


cdef void weigh_ratios(Ratios* out, const Spectrum* g, const Problem* problem, const double* power,
                       double outside) noexcept nogil
