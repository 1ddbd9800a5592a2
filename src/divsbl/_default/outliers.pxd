cdef struct Errors:
    # The error in predicting each entry of y from the other rows, as one fit makes it.
    const double* y    # (n,) real or complex
    const double* of   # (n,)
    Py_ssize_t n
    int width


cdef bint has_heavy_tails(Errors errors, double* work) noexcept nogil
cdef bint predicts_worse(Errors robust, Errors white, bint keeps_mean, double* work) noexcept nogil
