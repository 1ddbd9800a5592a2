from divsbl._default.inference cimport Problem
from divsbl._default.likelihoods.likelihood cimport Likelihood
from divsbl._default.likelihoods.rows cimport Rows
from divsbl._default.likelihoods.white cimport White


cdef enum:
    SCALES = 8

cdef struct Robust:
    const Problem* problem
    Rows rows
    White white
    Likelihood inliers         # learns the first scale, which is `Linear.noise`
    double[SCALES] variance    # of the noise at each scale
    double[SCALES] share       # the prior probability of each,
    double[SCALES] count       # and the expected number of measurements there
    double* doubt              # (T,) 1, or what each signal's errors are divided by while it lags
    double* p_outlier          # (M, T) the probability of any scale but the first two


cdef Likelihood robust_likelihood(Robust* state) noexcept nogil
