"""divsbl's solvers for Cython. divsbl.h describes each name."""

cdef extern from "divsbl.h" nogil:
    enum:
        DIVSBL_API_VERSION

    ctypedef enum divsbl_status:
        DIVSBL_OK
        DIVSBL_NOT_CONVERGED
        DIVSBL_BAD_ARGUMENT
        DIVSBL_NOT_FINITE
        DIVSBL_TOO_LARGE
        DIVSBL_OUT_OF_MEMORY
        DIVSBL_BREAKDOWN

    ctypedef enum divsbl_method:
        DIVSBL_EP
        DIVSBL_EM

    ctypedef enum divsbl_likelihood:
        DIVSBL_GAUSSIAN_OR_ROBUST
        DIVSBL_GAUSSIAN
        DIVSBL_ROBUST
        DIVSBL_BINARY

    ctypedef enum divsbl_field:
        DIVSBL_REAL
        DIVSBL_COMPLEX

    ctypedef enum divsbl_order:
        DIVSBL_ROW_MAJOR
        DIVSBL_COLUMN_MAJOR

    ctypedef struct divsbl_options:
        divsbl_method method
        int L
        const int* groups
        double noise_var
        int max_iter
        double tol
        divsbl_likelihood likelihood
        bint ordered
        bint nonnegative

    ctypedef struct divsbl_result:
        double* x
        double* std
        double* p_nonzero
        double* gamma
        double noise_var
        int n_iter

    ctypedef struct divsbl_workspace

    divsbl_options divsbl_default_options(divsbl_method method)
    divsbl_status divsbl_create(divsbl_workspace** workspace, const double* Phi, int M, int N,
                                divsbl_field field, divsbl_order order,
                                const divsbl_options* options)
    divsbl_status divsbl_solve(divsbl_workspace* workspace, const double* y, divsbl_result* result)
    void divsbl_destroy(divsbl_workspace* workspace)
    const char* divsbl_message(divsbl_status status)

cdef extern from "divsbl.h":
    int divsbl_import() except -1
