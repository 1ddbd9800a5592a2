from divsbl._default.background cimport Background
from divsbl._default.ep.state cimport Ep
from divsbl._default.inference cimport Estimate, Inference
from divsbl._default.likelihoods.likelihood cimport Likelihood
from divsbl._default.linear.step cimport Route
from divsbl._default.priors.prior cimport Prior


cdef enum Beginning:
    COLD    # from sites that share the power of y, or from an `earlier` solve
    GUIDED  # from the variance and the noise of the background alone

cdef struct Attempt:
    Ep* ep                 # a workspace that attempts may share
    Route route
    Prior prior
    Likelihood likelihood
    const Background* guide
    Estimate* out          # where the best iterate is kept
    const Estimate* earlier  # if not NULL: an earlier solve's, to start from
    double growth          # turns what its prior learned into these units; 0 if of no use
    Beginning beginning
    const Estimate* rival  # the best of the fits before this one, or NULL
    double last_evidence


cdef Inference attempt_inference(Attempt* state) noexcept nogil
