from divsbl._default.ep.state cimport Ep
from divsbl._default.gaussian cimport Gaussian
from divsbl._default.inference cimport Estimate, Inference, Problem
from divsbl._default.likelihoods.likelihood cimport Likelihood
from divsbl._default.linear.step cimport Route
from divsbl._default.priors.prior cimport Prior

ctypedef bint (*Sign)(const Problem* problem, const Estimate* best) noexcept nogil

cdef struct Attempt:
    Ep* ep                 # a workspace that attempts may share
    Route route
    Prior prior
    Likelihood likelihood
    Sign sign              # whether to run; NULL for always
    const Gaussian* guide  # if not NULL: run only after this model, and start where it ended
    const Estimate* earlier  # if not NULL: an earlier solve's, to start from
    double growth          # turns what its prior learned into these units; 0 if of no use
    const Estimate* rival  # the best of the models that ran before, or NULL
    double last_evidence
    Estimate* out          # where the best iterate is kept


cdef Inference attempt_inference(Attempt* state) noexcept nogil
cdef bint leaves_outliers(const Problem* problem, const Estimate* best) noexcept nogil
cdef bint writes_off_much(const Problem* problem, const Estimate* best) noexcept nogil
cdef bint leaves_much(const Problem* problem, const Estimate* best) noexcept nogil
