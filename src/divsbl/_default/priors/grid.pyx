"""The diversified prior on a grid: a chain along each axis, and their opinions of an entry pooled.

How far to trust each chain is learned, so an axis whose order means nothing drops out. The pool
has no joint density. The evidence is therefore that of the best single axis, which is a true
prior's, and understates the grid's.
"""

from libc.math cimport INFINITY, M_LN2
from libc.string cimport memset

from divsbl._default.priors.engine cimport (
    allocate_chain, allocate_engine, allocate_mixture, learn_correlations, run_chain, run_mixture,
    start_chain
)
from divsbl._default.priors.entries cimport K, bind_entries, start_entries
from divsbl._default.priors.learn cimport (
    learn_shares, learn_transitions, learn_trust, load_floats, load_levels, place_levels,
    save_floats, save_levels, start_habits
)
from divsbl._default.priors.lines cimport (
    PARENTS, count_lines, has_neighbours, lay_axis, lay_parents
)
from divsbl._default.priors.passes cimport MOST_OPINIONS, belief_size
from divsbl._default.priors.prior cimport Cavity, Moments
from divsbl._kernels.arena cimport Arena, take

cdef float FIRST_TRUST = 0.7  # the axes know much the same; at 0.85, three of them lock in errors


cdef Prior grid_prior(Grid* state) noexcept nogil:
    return Prior("grid", state, NULL, allocate, start, observe, learn, save, load)


cdef void allocate(void* state, const Problem* problem, Arena* arena) noexcept nogil:
    cdef Grid* self = <Grid*> state
    cdef Py_ssize_t n = problem.d.n_given, j
    cdef int direction
    cdef int* kept
    if self.engine.work:
        return
    start_entries(&self.entries, problem)
    allocate_engine(&self.engine, self.entries.C, 2 * n, problem.threads, arena)
    allocate_mixture(&self.mixture, &self.entries, arena)
    kept = <int*> take(arena, n, sizeof(int))
    if arena.status:
        return
    memset(kept, -1, sizeof(int) * n)  # a zero column keeps its place, with nothing seen there
    for j in range(problem.d.N):
        kept[problem.d.column[j]] = j
    for direction in range(PARENTS + 1):
        if has_neighbours(problem, direction):
            add_chain(self, problem, kept, direction, arena)


cdef void add_chain(Grid* self, const Problem* problem, const int* kept, int direction,
                    Arena* arena) noexcept nogil:
    cdef Chain* chain = self.chains + self.n_chains
    cdef Py_ssize_t length = problem.d.n_given, n_blocks = 0, b
    cdef int* start
    for b in range(problem.n_bands):
        n_blocks += count_lines(problem.bands + b, direction)
    if direction == PARENTS:
        length, n_blocks = 2 * length, 1
    allocate_chain(chain, &self.entries, length, n_blocks, arena)
    chain.start = start = <int*> take(arena, n_blocks + 1, sizeof(int))
    chain.entry = <int*> take(arena, length, sizeof(int))
    chain.opinion = <float*> take(arena, <double> problem.d.N * belief_size(self.entries.C),
                                  sizeof(float))
    if arena.status:
        return
    if direction == PARENTS:
        lay_parents(chain, start, problem, kept)
    else:
        lay_axis(chain, start, problem, kept, direction)
        self.n_axes += 1
    self.mixture.opinions[self.n_chains] = chain.opinion
    self.mixture.n_opinions = self.n_chains = self.n_chains + 1


cdef void start(void* state, const Problem* problem) noexcept nogil:
    cdef Grid* self = <Grid*> state
    cdef int a
    self.problem = problem
    memset(&self.levels, 0, sizeof(self.levels))
    memset(&self.mixture.sums, 0, sizeof(self.mixture.sums))
    start_habits(&self.habits, problem)
    for a in range(self.n_chains):
        start_chain(self.chains + a)
        self.mixture.trust[a] = FIRST_TRUST


cdef void observe(void* state, const Cavity* cavity, Moments* out) noexcept nogil:
    cdef Grid* self = <Grid*> state
    cdef double best
    cdef int a
    place_levels(&self.levels, self.problem, cavity)
    learn_shares(&self.levels, self.mixture.sums.occupancy, self.mixture.usual)
    bind_entries(&self.entries, cavity, self.levels.gamma, out)
    for a in range(self.n_chains):
        learn_transitions(&self.levels, &self.habits, self.chains + a)
        run_chain(&self.engine, self.chains + a)
    run_mixture(&self.engine, &self.mixture)
    best = -INFINITY if self.n_axes else self.mixture.sums.log2_z
    for a in range(self.n_axes):
        best = max(best, self.chains[a].sums.log2_z)
    out.log_z = M_LN2 * best


cdef void learn(void* state, double step) noexcept nogil:
    cdef Grid* self = <Grid*> state
    cdef int a
    learn_trust(&self.mixture, step)
    for a in range(self.n_axes):
        learn_correlations(self.chains + a, step)


cdef void save(const void* state, double* r, double* learned) noexcept nogil:
    """All chains are saved, used or not, so that a grid of another shape can load them.

    Each keeps its mean r, and every block reports that of the last axis.
    """
    cdef const Grid* self = <const Grid*> state
    cdef float mean
    cdef int a, i
    learned = save_floats(K, self.mixture.sums.occupancy, save_levels(&self.levels, learned))
    learned = save_floats(MOST_OPINIONS, self.mixture.trust, learned)
    for a in range(MOST_OPINIONS):
        mean = 0
        for i in range(self.chains[a].n_blocks):
            mean += self.chains[a].r[i] / self.chains[a].n_blocks
        learned = save_floats(K * K, self.chains[a].sums.counts, save_floats(1, &mean, learned))
        for i in range(self.problem.d.n_blocks if a < self.n_axes else 0):
            r[i] = mean


cdef void load(void* state, const double* _r, const double* learned, double growth) noexcept nogil:
    cdef Grid* self = <Grid*> state
    cdef float mean
    cdef int a, i
    learned = load_levels(&self.levels, learned, growth)
    learned = load_floats(K, self.mixture.sums.occupancy, learned)
    learned = load_floats(MOST_OPINIONS, self.mixture.trust, learned)
    for a in range(self.n_chains):
        learned = load_floats(K * K, self.chains[a].sums.counts, load_floats(1, &mean, learned))
        for i in range(self.chains[a].n_blocks):
            self.chains[a].r[i] = mean
