from divsbl._default.inference cimport Problem
from divsbl._default.likelihoods.likelihood cimport Likelihood
from divsbl._default.likelihoods.rows cimport Rows


cdef struct Binary:
    const double* weights  # (M,) how many times each row counts, or NULL; the caller sets it
    const Problem* problem
    Rows rows
    double wrong, right    # the pulls on the noise, up and down, of the signs' predictions
    double power           # the mean of |Phi x|^2


cdef Likelihood binary_likelihood(Binary* state) noexcept nogil
