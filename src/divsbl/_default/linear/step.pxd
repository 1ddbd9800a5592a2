from divsbl._default.linear.anchored cimport Anchored
from divsbl._default.linear.matrix cimport Matrix
from divsbl._default.linear.probed cimport Probes
from divsbl._default.linear.shared cimport Shared
from divsbl._kernels.arena cimport Arena
from divsbl._kernels.design cimport Dictionary
from divsbl._kernels.posterior cimport Posterior
from divsbl._kernels.products cimport Products
from divsbl._kernels.status cimport Status


cdef enum Route:
    AUTOMATIC  # the cheapest step that serves: shared, then probed, then exact if Phi is a matrix
    EXACT
    PROBED

cdef struct Linear:
    # Arrays of x or y are real: a complex one of shape (N, T) is (2N, T) doubles.
    const Dictionary* d
    int T
    Products Phi
    Products fast       # the same, but it may round to single precision
    Route route         # of the steps that are not shared; PROBED for an operator
    bint may_share
    bint sharing        # the next step is shared, so its sites must all have one variance
    bint ran_away       # sharing failed midway, and its results are void: start the solve again
    bint probing        # the next step is probed, unless it is shared

    const double* y     # (M, T)
    double* m           # (N, T) the stand-in prior is N(m, diag v)
    double* v           # (N,)
    double noise        # raised by the step if rounding would swamp it
    double* row_noise   # (M,) each row's own variance, in place of `noise`; NULL for white noise

    double* mu          # (N, T) the posterior mean under the stand-in
    double* z           # (N, T) the other data and stand-ins see x_j as z_j,
    double* tau         # (N,) with an error of this variance
    double* gain        # (N,) v / (v + tau)
    double* residual    # (M, T) y - Phi mu
    double misfit       # ||residual||^2 / T
    double free         # M - sum(gain): the measurements that are left to judge the noise by
    # With `row_noise`, those two weigh each row by noise / row_noise, and each row has a cavity:
    double* row_z       # (M, T) the other rows and the stand-ins predict (Phi x)_i as this,
    double* row_tau     # (M,) with an error of this variance
    # The two parts of -log N(y; Phi m, C), the second per signal. A route that does not factor C
    # estimates the first.
    double log_det      # log det(C / noise) + sum log(1 - gain)
    double quadratic    # (y - Phi m)^H C^-1 (y - Phi m)
    bint is_final       # the step was as accurate as this route allows

    double* target      # (M, T)
    double* row_scale   # (M,) sqrt(noise / row_noise)
    Arena* arena        # the probed and exact steps take their memory when they are first needed
    bint has_room       # they have taken it,
    bint has_begun      # and have been started on this solve
    bint is_anchored    # every m is zero, so a step by products solves for x
    Matrix matrix
    Shared shared
    Posterior posterior
    Probes probes
    Anchored anchored


cdef Status prepare_dictionary(Dictionary* d) noexcept nogil
cdef void allocate_linear(Linear* step, const Dictionary* d, int T, Route route,
                          const Products* Phi, Arena* arena) noexcept nogil
cdef Status allocate_every_step(Linear* step) noexcept nogil
cdef void allocate_row_cavities(Linear* step, Arena* arena) noexcept nogil
cdef void start_linear(Linear* step, bint single) noexcept nogil
cdef bint mixes_well(Linear* step) noexcept nogil
cdef void try_sharing(Linear* step) noexcept nogil
cdef void stop_probing(Linear* step) noexcept nogil
cdef void stop_sharing(Linear* step) noexcept nogil
cdef void anchor_linear(Linear* step) noexcept nogil
cdef Status linear_step(Linear* step) noexcept nogil
cdef Status mean_square(Linear* step, const double* y, const double* x,
                        double* out) noexcept nogil
