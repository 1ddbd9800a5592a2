from divsbl._kernels.arena cimport Arena
from divsbl._kernels.status cimport Status


cdef enum:
    DEFAULT_L = 16

cdef struct Dictionary:
    # Phi as the solvers see it: unit columns, sorted by block, without the zero columns.
    int M, N
    int n_given       # columns that the caller gave
    int n_blocks
    int width         # doubles per entry: 1 for real data, 2 for complex
    bint grouped      # the blocks are a known partition, not a preset
    void* Phi         # (M, N), column-major; NULL for an operator
    void* gram        # (N, N) Phi^H Phi; NULL until `add_gram`
    float* narrow     # (M, N) Phi in single precision; NULL until `add_narrow`
    int* column       # (N,) the caller's index of each column
    double* norm      # (N,) its norm in the caller's units
    int* start        # (n_blocks + 1,) block i is columns start[i]:start[i + 1]
    Arena arena


cdef Status allocate_dictionary(Dictionary* d, int M, int N, int width, bint dense,
                                const int* order) noexcept nogil
cdef Status load_matrix(Dictionary* d, const double* Phi, Py_ssize_t row_step,
                        Py_ssize_t column_step) noexcept nogil
cdef void cut_blocks(Dictionary* d, const int* label, int L) noexcept nogil
cdef Status add_gram(Dictionary* d) noexcept nogil
cdef Status add_narrow(Dictionary* d) noexcept nogil
cdef Status normalise_signal(const Dictionary* d, int T, double* y, double* scale) noexcept nogil
cdef double normalise_noise(double noise_var, double scale) noexcept nogil
cdef void restore(const Dictionary* d, double scale, int exponent, int width,
                  const double* values, double* out) noexcept nogil
