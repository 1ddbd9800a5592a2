from divsbl._default.inference cimport Inference, Problem


cdef struct Powers:
    const Problem* problem
    int n              # places: the groups, or the columns
    double* gamma      # (N,) the prior variance of each entry
    double noise
    double log_likelihood
    int n_iter
    # With C = Phi diag(gamma) Phi^H + noise I = R R^H.
    double* whiten     # (M, M) R^-1
    double* W          # (M, N) R^-1 Phi
    double* white      # (M, T) R^-1 y, and then C^-1 y
    double* Q          # (T, N) y^H C^-1 Phi
    double* S          # (N,) the diagonal of Phi^H C^-1 Phi
    double* P          # (N,) the mean of |Q|^2
    double trace       # of C^-1
    double* odds       # (n, LEVELS) work for the evidence


cdef Inference powers_inference(Powers* state) noexcept nogil
cdef double count_sources(const Problem* problem) noexcept nogil
