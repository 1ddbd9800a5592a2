from divsbl._default.ep_state cimport Ep
from divsbl._default.inference cimport Estimate, Problem
from divsbl._default.likelihoods.white cimport White
from divsbl._default.linear.step cimport Route
from divsbl._default.priors.runs cimport Runs
from divsbl._kernels.arena cimport Arena
from divsbl._kernels.design cimport Dictionary
from divsbl._kernels.products cimport Products
from divsbl._kernels.status cimport Status


cdef enum:
    MAX_ITER = 400

cdef struct Options:
    Route route
    double noise        # a stated noise variance; negative to learn it
    double least_noise  # what the rounding in products with Phi amounts to
    double tol          # on the squared step of the mean, over the posterior variance

cdef struct Chooser:
    Options options
    Problem problem
    Estimate best
    double* distinct
    Ep ep
    Runs runs
    White white


cdef Options default_options() noexcept nogil
cdef void allocate_chooser(Chooser* c, const Dictionary* d, int T, Options options,
                           const Products* Phi, Arena* arena) noexcept nogil
cdef void start_chooser(Chooser* c, const void* y) noexcept nogil
cdef Status step_chooser(Chooser* c) noexcept nogil
cdef const Estimate* report_chooser(Chooser* c) noexcept nogil
cdef double distinctness(double coherence) noexcept nogil
