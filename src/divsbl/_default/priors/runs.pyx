"""The diversified prior along one axis: levels that follow a Markov chain, times an AR(1)."""

from libc.math cimport M_LN2
from libc.string cimport memcpy, memset

from divsbl._default.priors.engine cimport (
    allocate_chain, allocate_engine, learn_correlations, run_chain, start_chain
)
from divsbl._default.priors.entries cimport K, bind_entries, start_entries
from divsbl._default.priors.learn cimport (
    learn_transitions, load_floats, load_levels, place_levels, save_floats, save_levels,
    start_habits
)
from divsbl._default.priors.prior cimport Cavity, Moments
from divsbl._kernels.arena cimport Arena
from divsbl._kernels.design cimport Dictionary


cdef Prior runs_prior(Runs* state) noexcept nogil:
    return Prior("runs", state, NULL, allocate, start, observe, learn, save, load)


cdef void allocate(void* state, const Problem* problem, Arena* arena) noexcept nogil:
    cdef Runs* self = <Runs*> state
    if self.chain.r == NULL:
        start_entries(&self.entries, problem)
        allocate_engine(&self.engine, self.entries.C, problem.d.N, problem.threads, arena)
        allocate_chain(&self.chain, &self.entries, problem.d.N, problem.d.n_blocks, arena)


cdef void start(void* state, const Problem* problem) noexcept nogil:
    """Each group is a line of its own."""
    cdef Runs* self = <Runs*> state
    cdef const Dictionary* d = problem.d
    cdef Py_ssize_t j
    self.problem, self.chain.start = problem, d.start
    for j in range(d.N):
        self.chain.link[j] = problem.distinct[j]
    for j in range(d.n_blocks if d.grouped else 1):
        self.chain.link[d.start[j]] = -1
    memset(&self.levels, 0, sizeof(self.levels))
    start_habits(&self.habits, problem)
    start_chain(&self.chain)


cdef void observe(void* state, const Cavity* cavity, Moments* out) noexcept nogil:
    cdef Runs* self = <Runs*> state
    place_levels(&self.levels, self.problem, cavity)
    learn_transitions(&self.levels, &self.habits, &self.chain)
    bind_entries(&self.entries, cavity, self.levels.gamma, out)
    run_chain(&self.engine, &self.chain)
    out.log_z = M_LN2 * self.chain.sums.log2_z


cdef void learn(void* state, double step) noexcept nogil:
    learn_correlations(&(<Runs*> state).chain, step)


cdef void save(const void* state, double* r, double* learned) noexcept nogil:
    cdef const Runs* self = <const Runs*> state
    memcpy(r, self.chain.r, sizeof(double) * self.chain.n_blocks)
    save_floats(K * K, self.chain.sums.counts, save_levels(&self.levels, learned))


cdef void load(void* state, const double* r, const double* learned, double growth) noexcept nogil:
    cdef Runs* self = <Runs*> state
    if r:
        memcpy(self.chain.r, r, sizeof(double) * self.chain.n_blocks)
    load_floats(K * K, self.chain.sums.counts, load_levels(&self.levels, learned, growth))
