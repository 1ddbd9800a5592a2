from divsbl._default.ep.state cimport Ep
from divsbl._default.inference cimport Estimate, Problem
from divsbl._default.likelihoods.likelihood cimport Likelihood
from divsbl._default.linear.step cimport Route
from divsbl._default.priors.prior cimport Prior
from divsbl._kernels.arena cimport Arena
from divsbl._kernels.status cimport Status


cdef void allocate_ep(Ep* ep, const Problem* problem, Route route, Arena* arena) noexcept nogil
cdef void start_ep(Ep* ep, const Problem* problem, Prior prior, Likelihood likelihood, double v,
                   double noise, Estimate* kept) noexcept nogil
cdef void anchor_ep(Ep* ep, const double* size) noexcept nogil
cdef Status warm_ep(Ep* ep, const Estimate* earlier) noexcept nogil
cdef Status step_ep(Ep* ep) noexcept nogil
