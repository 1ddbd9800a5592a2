"""The places where an effect can sit: the columns of Phi, or its groups.

All is real. A complex column phi is the two atoms phi and i phi, each of 2M doubles. Atom a of
place j has the index a * n + j, so that loops over the places vectorise, and a short group is
padded with zero atoms.

Under a background the rows are the directions of Phi's spectrum. Each is weighted by the root of
the noise's share in its variance, so the effects always meet white noise.
"""

from divsbl._default.inference cimport Problem
from divsbl._default.survey.spectrum cimport Spectrum
from divsbl._kernels.arena cimport Arena
from divsbl._kernels.design cimport Dictionary


cdef enum:
    MOST_ATOMS = 12  # of one place: weighing it costs the cube of this

cdef struct Places:
    int n
    int m              # doubles in an atom
    int atoms          # of one place
    int scanned        # how many of them need weighing: a lone phi speaks for i phi too
    int length         # scanned * n
    int T
    int signals        # T, or 2T where i y stands in for the atoms that are not scanned
    bint is_curve      # the columns sample a smooth curve, so an effect may lie between two
    const Spectrum* spectrum  # NULL if there can be no background
    double* A          # (m, atoms * n) the atoms, without the weights
    int* column        # (atoms * n,) each is factor * Phi[:, column]; -1 for padding
    double complex* factor
    double* given      # (m, signals) y, without the weights
    double outside     # the power of the rest of y
    double* weighted   # (m, max(panel, signals)) work

    # Set by `weigh_rows`.
    double ratio       # the background's variance over the noise's
    double* root       # (m,) the weights
    double log_det     # of the covariance that they take out
    double seen        # the mean squared norm of an atom
    double energy      # the mean square of y
    double* y          # (m, signals)
    double* along      # (length, signals) A^T y
    # A place's symmetric matrix is a row of (n, pairs), with entry (a, b <= a) in column
    # pair(a, b). On a curve column 1 holds the product of each place with the next.
    int pairs
    double* own        # (n, pairs) of A^T A
    int panel, slots   # columns of A^T A are made `panel` places at a time, and kept in a slot
    int* held          # (slots,) the panel in each, or -1
    double* cache      # (length, panel, atoms, slots)


cdef inline Py_ssize_t pair(int a, int b) noexcept nogil:
    return a * (a + 1) // 2 + b


cdef inline double trace(const Places* p, const double* X, Py_ssize_t place) noexcept nogil:
    """Of one place's matrix in X (n, pairs)."""
    cdef double total = 0
    cdef int a
    for a in range(p.scanned):
        total += X[pair(a, a) * p.n + place]
    return total


cdef int count_atoms(const Dictionary* d) noexcept nogil
cdef void allocate_places(Places* p, const Problem* problem, Arena* arena) noexcept nogil
cdef void load_places(Places* p, const Problem* problem, const Spectrum* spectrum) noexcept nogil
cdef void weigh_rows(Places* p, const Problem* problem, double ratio) noexcept nogil
cdef const double* gram_column(Places* p, int place, int atom) noexcept nogil
cdef void add_pairs(const Places* p, double sign, int k, const double* X,
                    double* out) noexcept nogil
