/* divsbl's solvers for C and C++. There is nothing to link but Python itself.
 *
 * Call divsbl_import() once in each source file, with the GIL held. No other function needs the
 * GIL, but the interpreter must stay alive while they are used, because the BLAS is SciPy's.
 *
 * Complex arrays are pairs of doubles, real part first, as C99's double complex is laid out.
 */
#ifndef DIVSBL_H
#define DIVSBL_H

#include <Python.h>
#include <stddef.h>

/* Raised whenever a type or a function below changes. */
#define DIVSBL_API_VERSION 2

typedef enum {
    DIVSBL_OK = 0,
    DIVSBL_NOT_CONVERGED, /* max_iter was reached; the result holds the last iterate */
    DIVSBL_BAD_ARGUMENT,
    DIVSBL_NOT_FINITE,
    DIVSBL_TOO_LARGE,
    DIVSBL_OUT_OF_MEMORY,
    DIVSBL_BREAKDOWN
} divsbl_status;

typedef enum { DIVSBL_EP = 0, DIVSBL_EM } divsbl_method;
typedef enum {
    DIVSBL_GAUSSIAN_OR_ROBUST = 0, /* Gaussian noise, unless y clearly has outliers */
    DIVSBL_GAUSSIAN,
    DIVSBL_ROBUST, /* this and the next are for DIVSBL_EP only */
    DIVSBL_BINARY  /* each double of y is 1, or else 0 or -1 */
} divsbl_likelihood;
typedef enum { DIVSBL_REAL = 0, DIVSBL_COMPLEX } divsbl_field;
typedef enum { DIVSBL_ROW_MAJOR = 0, DIVSBL_COLUMN_MAJOR } divsbl_order;

/* Start from divsbl_default_options(). Each field means what it does in divsbl.solve. */
typedef struct {
    divsbl_method method;
    int L;
    const int *groups; /* NULL, or N labels in place of L; a group ends where the label changes */
    double noise_var;  /* negative to learn it */
    int max_iter;
    double tol;
    divsbl_likelihood likelihood;
    int ordered;     /* 0 if the order of the columns means nothing; for DIVSBL_EP only */
    int nonnegative; /* 1 for x >= 0; for DIVSBL_EP and DIVSBL_REAL only */
} divsbl_options;

/* The caller points the first four fields at buffers of N entries; all but x may be NULL. */
typedef struct {
    double *x; /* complex if Phi is */
    double *std;
    double *p_nonzero; /* must be NULL for DIVSBL_EM, which does not estimate it */
    double *gamma;
    double noise_var;
    int n_iter;
} divsbl_result;

/* A copy of Phi, and all the memory of a solve. One thread uses it at a time. */
typedef struct divsbl_workspace divsbl_workspace;

typedef struct {
    int version;
    divsbl_options (*default_options)(divsbl_method method);
    divsbl_status (*create)(divsbl_workspace **workspace, const double *Phi, int M, int N,
                            divsbl_field field, divsbl_order order, const divsbl_options *options);
    divsbl_status (*solve)(divsbl_workspace *workspace, const double *y, divsbl_result *result);
    void (*destroy)(divsbl_workspace *workspace);
    const char *(*message)(divsbl_status status);
} divsbl_table;

static const divsbl_table *divsbl_api = NULL;

/* The defaults of divsbl.solve for a method. */
#define divsbl_default_options (divsbl_api->default_options)
/* Make a workspace for a contiguous Phi of M rows and N columns. On failure it is NULL. */
#define divsbl_create (divsbl_api->create)
/* Solve for y, of M entries, allocating nothing. On an error the buffers are left alone. */
#define divsbl_solve (divsbl_api->solve)
/* Free a workspace. NULL is allowed. */
#define divsbl_destroy (divsbl_api->destroy)
/* A static sentence that describes a status. */
#define divsbl_message (divsbl_api->message)

/* Load divsbl and check that it matches this header. Return 0, or -1 with a Python error set. */
static inline int divsbl_import(void)
{
    const divsbl_table *table;
    PyObject *module = PyImport_ImportModule("divsbl.embed._capi");
    if (module == NULL)
        return -1;
    Py_DECREF(module);
    table = (const divsbl_table *)PyCapsule_Import("divsbl.embed._capi.TABLE", 0);
    if (table == NULL)
        return -1;
    if (table->version != DIVSBL_API_VERSION) {
        PyErr_Format(PyExc_ImportError,
                     "This code was compiled for version %d of divsbl's C API, but version %d is "
                     "installed. Compile it again.",
                     DIVSBL_API_VERSION, table->version);
        return -1;
    }
    divsbl_api = table;
    return 0;
}

#endif /* DIVSBL_H */
