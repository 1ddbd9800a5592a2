from divsbl._default.inference cimport Estimate, Problem
from divsbl._kernels.arena cimport Arena


cdef struct Aliases:
    bint is_found      # the columns have been compared
    int* next          # (N,) the next column that is parallel to each, round a ring
    bint has_shared    # some effect was, and
    int* label         # (N,) is the same for the columns that share one
    int* bucket        # (2N,) a hash table's heads, and then its links
    double* keys       # (N,) numbers: a random vector's products with the columns


cdef void allocate_aliases(Aliases* a, const Problem* problem, Arena* arena) noexcept nogil
cdef void find_aliases(Aliases* a, Problem* problem) noexcept nogil
cdef void share_aliases(Aliases* a, const Problem* problem, Estimate* e) noexcept nogil
