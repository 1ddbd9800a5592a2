from divsbl._kernels.arena cimport Arena
from divsbl._kernels.design cimport Dictionary
from divsbl._kernels.products cimport Products
from divsbl._kernels.status cimport Status


cdef enum Rule:
    UNTESTED
    INDEPENDENT  # Phi acts as if its entries were independent
    ORTHOGONAL   # its rows are orthogonal and of one length
    NEITHER

cdef enum Outcome:
    DONE
    DECLINED     # another kind of step should go on from these sites
    RAN_AWAY     # the sites are not to be trusted

cdef struct Shared:
    const Dictionary* d
    int T
    Rule rule
    double eigenvalue  # of Phi Phi^H, if its rows are orthogonal
    Outcome outcome    # of the last step
    int n_steps
    int n_stalls       # steps that neither lowered `power` nor were the shortest so far
    double movement    # that shortest squared step of r
    double* r          # (M, T) what z was back-projected from
    double* residual   # (M, T) room for y - Phi mu, which is r noise / power
    double power       # the mean of |r|^2,
    double least       # and the least that it has been
    double v, tau      # of every site and every cavity
    double noise       # what they leave of `power`


cdef bint can_share(const Dictionary* d, int T) noexcept nogil
cdef void allocate_shared(Shared* s, const Dictionary* d, int T, Arena* arena) noexcept nogil
cdef void start_shared(Shared* s) noexcept nogil
cdef Status solve_shared(Shared* s, const Products* exact, const Products* fast, const double* y,
                         const double* m, double v, double* z, double* columns,
                         double* rows) noexcept nogil
cdef Status test_matrix(Shared* s, const Products* Phi, double* u, double* w) noexcept nogil
cdef double shared_log_det(const Shared* s) noexcept nogil
cdef bint is_enough(const Shared* s) noexcept nogil
cdef bint may_settle(const Shared* s, double noise) noexcept nogil
