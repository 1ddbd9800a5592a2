"""Columns that are exactly parallel, such as a frequency and its alias, share what they explain.

y cannot tell them apart, so the posterior has a mode for each. EP settles in one of them. The
others follow from it by symmetry, whatever the model.
"""

from libc.math cimport exp, fabs, log, sqrt
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from divsbl._default.survey.columns cimport inner, multiply
from divsbl._default.sampler.draws cimport uniform
from divsbl._default.inference cimport power_at, size_at
from divsbl._kernels.arena cimport take, take_doubles
from divsbl._kernels.design cimport Dictionary
from divsbl._kernels.scalars cimport power, zdouble

cdef double SPLIT = 0.9   # an effect with under this share of its power in its parts is spread out
cdef double APART = 1e-6  # the angle between parallel columns that were stored in single precision


cdef void allocate_aliases(Aliases* a, const Problem* problem, Arena* arena) noexcept nogil:
    cdef const Dictionary* d = problem.d
    if d.Phi:
        a.next = <int*> take(arena, d.N, sizeof(int))
        a.label = <int*> take(arena, d.N, sizeof(int))
        a.bucket = <int*> take(arena, 2.0 * d.N, sizeof(int))
        a.keys = take_doubles(arena, <double> d.N * d.width)


cdef void find_aliases(Aliases* a, Problem* problem) noexcept nogil:
    """Set `parallel`, once. Such columns have the same |product| with a random vector.

    Cost: one product with Phi.
    """
    cdef const Dictionary* d = problem.d
    cdef double* work = problem.work
    cdef double* key = a.keys
    cdef uint64_t stream = 0
    cdef int i, j
    if a.is_found or d.Phi == NULL or d.grouped and d.n_blocks < d.N:
        return
    for i in range(d.M * d.width):
        work[i] = uniform(&stream) - 0.5
    multiply(d, <const double*> d.Phi, d.N, work, key)
    memset(a.bucket, -1, sizeof(int) * d.N)
    for j in range(d.N):
        key[j] = (fabs(key[j]) if d.width == 1 else sqrt(power((<zdouble*> key)[j]))) / APART
        i = find_parallel(a, d, key, j)
        if i >= 0:
            a.next[j], a.next[i], problem.parallel = a.next[i], j, a.next
        else:
            i = <int64_t> key[j] % d.N
            a.next[j], a.bucket[d.N + j], a.bucket[i] = j, a.bucket[i], j
    a.is_found = True


cdef int find_parallel(const Aliases* a, const Dictionary* d, const double* key,
                       int j) noexcept nogil:
    """An earlier column that is parallel to column j, or -1."""
    cdef int near, i
    for near in range(-1, 2):
        i = a.bucket[(<int64_t> key[j] + near + d.N) % d.N]
        while i >= 0:
            if fabs(key[i] - key[j]) < 1 and power(inner(d, i, j)) > 1 - APART * APART:
                return i
            i = a.bucket[d.N + i]
    return -1


cdef void share_aliases(Aliases* a, const Problem* problem, Estimate* e) noexcept nogil:
    """Spread each effect of a sparse estimate over the columns that could equally hold it."""
    cdef const Dictionary* d = problem.d
    cdef double expected = 0
    cdef int j
    a.has_shared = False
    if problem.parallel == NULL:
        return
    for j in range(d.N):
        a.label[j] = j
        expected += e.p_nonzero[j] if a.next[j] == j else 0.5 * e.p_nonzero[j]
    # Each ring runs downward but for one step, from its first column to its last.
    for j in range(d.N if expected < 0.5 * d.N else 0):
        if a.next[j] > j and not is_told_apart(a, problem, e, j):
            share(a, problem, e, j)
            a.has_shared = True


cdef bint is_told_apart(const Aliases* a, const Problem* problem, const Estimate* e,
                        int first) noexcept nogil:
    """Whether the prior prefers one of a ring: by its sign, or because it continues a run."""
    cdef int j = first, side
    while True:
        if problem.nonnegative and inner(problem.d, first, j).real < 0:
            return True
        for side in range(max(j - 1, 0), min(j + 2, problem.d.N) if problem.ordered else 0):
            if a.next[side] == side and e.p_nonzero[side] > 0.5 and e.n_effects < 0:
                return True
        j = a.next[j]
        if j == first:
            return False


cdef void share(Aliases* a, const Problem* problem, Estimate* e, int first) noexcept nogil:
    """Give each column of a ring the whole effect, with a probability that suits its size."""
    cdef const Dictionary* d = problem.d
    cdef double variance = 0, chance = 0, gamma = 0, site = 0, total = 0, whole = 0, parts = 0
    cdef double error = max(e.noise, 1e-12) * problem.rows / max(e.free, 1), weight
    cdef int j = first, owner = first, count = 0, t
    cdef zdouble value
    while count == 0 or j != first:
        variance, chance = variance + e.variance[j], chance + e.p_nonzero[j]
        gamma, site = gamma + e.gamma[j], site + e.site[j]
        parts, a.label[j] = parts + power_at(problem, e.mean, j), first
        owner = j if e.gamma[j] > e.gamma[owner] else owner
        j, count = a.next[j], count + 1
    for _ in range(count):
        total, j = total + fitness(problem, owner, j), a.next[j]
    for t in range(problem.T):
        value = 0
        for _ in range(count):
            value, j = value + inner(d, first, j) * read(d, e.mean, j, t), a.next[j]
        whole += power(value) / problem.T
        for _ in range(count):
            write(d, e.mean, j, t, fitness(problem, owner, j) / total * inner(d, j, first) * value)
            j = a.next[j]
    # An estimate that had split the effect already has counted the doubt about its column, and
    # may not have seen that the columns' sum is surely nonzero.
    if e.n_effects < 0 and parts < SPLIT * whole:  # EP's sites say nothing of their sum
        variance = min(variance, error)
    variance = max(variance - max(whole - parts, 0), min(variance, error))
    chance = max(chance, 1 / (1 + d.N * exp(0.5 * d.width * problem.draws * (1 - whole / error))))
    for _ in range(count):
        weight = fitness(problem, owner, j) / total
        e.variance[j] = weight * (variance + (1 - weight) * whole)
        e.p_nonzero[j] = weight * min(chance, 1)
        e.gamma[j], e.site[j], j = weight * gamma, weight * site, a.next[j]


cdef inline double fitness(const Problem* problem, int owner, int j) noexcept nogil:
    """The prior density in column j of an effect that is of the size expected in `owner`."""
    cdef double ratio = power(size_at(problem, owner) / size_at(problem, j))
    return exp(0.5 * problem.d.width * problem.draws * (log(ratio) + 1 - ratio))


cdef inline zdouble read(const Dictionary* d, const double* x, int j, Py_ssize_t t) noexcept nogil:
    if d.width == 1:
        return x[j + t * d.N]
    return (<const zdouble*> x)[j + t * d.N]


cdef inline void write(const Dictionary* d, double* x, int j, Py_ssize_t t,
                       zdouble value) noexcept nogil:
    if d.width == 1:
        x[j + t * d.N] = value.real
    else:
        (<zdouble*> x)[j + t * d.N] = value
