/* Embeds Python, and solves two signals on two threads without the GIL.
 *
 * Usage: program PYTHON M N, with Phi (row-major) and then two y as doubles on standard input.
 * It writes the two x to standard output, and fails if a solve asks Python for memory.
 */
#include "divsbl.h"

#include <pthread.h>

typedef struct {
    divsbl_workspace *workspace;
    double *y;
    divsbl_result result;
    divsbl_status status;
} Job;

static void *work(void *argument)
{
    Job *job = argument;
    job->status = divsbl_solve(job->workspace, job->y, &job->result);
    return NULL;
}

static void *refuse(void *context, size_t size)
{
    abort();
}

int main(int argc, char **argv)
{
    int M = atoi(argv[2]), N = atoi(argv[3]);
    double *Phi = malloc(sizeof(double) * (M * N + 2 * M)), *x = malloc(sizeof(double) * 2 * N);
    Job jobs[2] = {{0}, {0}};
    pthread_t threads[2];
    PyMemAllocatorEx usual, refusing;
    PyConfig config;

    if (fread(Phi, sizeof(double), M * N + 2 * M, stdin) != (size_t)(M * N + 2 * M))
        return 1;
    PyConfig_InitPythonConfig(&config);
    PyConfig_SetBytesString(&config, &config.executable, argv[1]);
    Py_InitializeFromConfig(&config);
    PyConfig_Clear(&config);
    if (divsbl_import() < 0) {
        PyErr_Print();
        return 1;
    }

    Py_BEGIN_ALLOW_THREADS
    divsbl_options options = divsbl_default_options(DIVSBL_EP);
    for (int t = 0; t < 2; t++) {
        jobs[t].y = Phi + M * N + t * M;
        jobs[t].result.x = x + t * N;
        divsbl_create(&jobs[t].workspace, Phi, M, N, DIVSBL_REAL, DIVSBL_ROW_MAJOR, &options);
    }
    PyMem_GetAllocator(PYMEM_DOMAIN_RAW, &usual);
    refusing = usual;
    refusing.malloc = refuse;
    PyMem_SetAllocator(PYMEM_DOMAIN_RAW, &refusing);
    for (int t = 0; t < 2; t++)
        pthread_create(&threads[t], NULL, work, &jobs[t]);
    for (int t = 0; t < 2; t++)
        pthread_join(threads[t], NULL);
    PyMem_SetAllocator(PYMEM_DOMAIN_RAW, &usual);
    Py_END_ALLOW_THREADS

    for (int t = 0; t < 2; t++) {
        if (jobs[t].status != DIVSBL_OK) {
            fprintf(stderr, "%s\n", divsbl_message(jobs[t].status));
            return 1;
        }
        divsbl_destroy(jobs[t].workspace);
    }
    fwrite(x, sizeof(double), 2 * N, stdout);
    return Py_FinalizeEx();
}
