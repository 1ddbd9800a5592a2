"""The memory of one workspace: taken piece by piece at set-up, and freed at once."""

from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from libc.string cimport memset

from divsbl._kernels.status cimport OUT_OF_MEMORY, TOO_LARGE, Status


cdef extern from *:
    """
    #ifdef __linux__
    #include <sys/mman.h>
    #endif
    static inline void divsbl_use_huge_pages(void *start, size_t bytes) {
    #ifdef MADV_HUGEPAGE
        size_t skipped = -(size_t) start % 4096;
        madvise((char *) start + skipped, bytes - skipped, MADV_HUGEPAGE);
    #endif
    }
    #ifndef DIVSBL_POISON
    #define DIVSBL_POISON 0
    #endif
    """
    const bint POISON "DIVSBL_POISON"  # the build option `poison`
    void use_huge_pages "divsbl_use_huge_pages"(void* start, size_t size) noexcept nogil


cdef enum:
    HUGE_PIECE = 1 << 22  # as NumPy: from here up, faults on small pages cost more than a copy
    LIMIT_GIB = 8
    CACHE_LINE = 64

cdef struct Arena:  # all zero when empty
    void* newest    # each piece starts with a pointer to the one before it
    double size     # bytes asked for; a double cannot overflow
    Status status   # the first refusal, so that set-up checks once, at its end


cdef inline void* take(Arena* arena, double count, size_t itemsize) noexcept nogil:
    """Return uninitialised, cache-aligned room for `count` items, or NULL with `status` set."""
    cdef void** piece
    arena.size += count * itemsize
    if arena.size > LIMIT_GIB * 2.0**30:
        arena.status = TOO_LARGE
    if arena.status:
        return NULL
    piece = <void**> PyMem_RawMalloc(<size_t> count * itemsize + CACHE_LINE)
    if piece == NULL:
        arena.status = OUT_OF_MEMORY
        return NULL
    if count * itemsize >= HUGE_PIECE:
        use_huge_pages(piece, <size_t> count * itemsize)
    if POISON:  # NaN as a float or a double, and -1 as an integer
        memset(piece, 0xFF, <size_t> count * itemsize + CACHE_LINE)
    piece[0] = arena.newest
    arena.newest = piece
    return <char*> piece + CACHE_LINE - <size_t> piece % CACHE_LINE


cdef inline double* take_doubles(Arena* arena, double count) noexcept nogil:
    return <double*> take(arena, count, sizeof(double))


cdef inline void release(Arena* arena) noexcept nogil:
    cdef void** piece
    while arena.newest != NULL:
        piece = <void**> arena.newest
        arena.newest = piece[0]
        PyMem_RawFree(piece)
