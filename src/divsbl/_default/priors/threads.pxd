"""Share tiles among threads that live for one pass, so that a fork finds none to lose."""

from divsbl._default.priors.passes cimport Kernel


cdef extern from *:
    """
    #ifdef _WIN32
    typedef int divsbl_thread;
    #define divsbl_spawn(thread, body, argument) 0
    #define divsbl_join(thread)
    #else
    #include <pthread.h>
    typedef pthread_t divsbl_thread;
    #define divsbl_spawn(thread, body, argument) (!pthread_create(thread, NULL, body, argument))
    #define divsbl_join(thread) pthread_join(thread, NULL)
    #endif
    """
    ctypedef struct Thread "divsbl_thread":
        pass
    bint spawn "divsbl_spawn"(Thread* thread, void* (*body)(void*) noexcept nogil,
                              void* argument) noexcept nogil
    void join "divsbl_join"(Thread thread) noexcept nogil

cdef struct Share:
    Kernel kernel
    void* job
    Py_ssize_t first, stop  # tiles
    int threads
    float* work             # (threads, work_size)
    Py_ssize_t work_size


cdef inline void* run_share(void* argument) noexcept nogil:
    """Hand half of a `Share` to a new thread, or do it all where none will start."""
    cdef Share mine = (<Share*> argument)[0], other = mine
    cdef Thread thread
    cdef Py_ssize_t tile
    if mine.threads > 1:
        other.threads = mine.threads // 2
        other.first = mine.stop - (mine.stop - mine.first) * other.threads // mine.threads
        other.work += (mine.threads - other.threads) * mine.work_size
        if spawn(&thread, run_share, &other):
            mine.threads, mine.stop = mine.threads - other.threads, other.first
            run_share(&mine)
            join(thread)
            return NULL
    for tile in range(mine.first, mine.stop):
        mine.kernel(mine.job, tile, mine.work)
    return NULL
