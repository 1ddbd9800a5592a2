"""Independent entries, whose levels have learned probabilities: order means nothing."""

from libc.math cimport M_LN2
from libc.string cimport memset

from divsbl._default.priors.engine cimport allocate_engine, allocate_mixture, run_mixture
from divsbl._default.priors.entries cimport K, bind_entries, start_entries
from divsbl._default.priors.learn cimport (
    learn_shares, load_floats, load_levels, place_levels, save_floats, save_levels
)
from divsbl._default.priors.prior cimport Cavity, Moments
from divsbl._kernels.arena cimport Arena


cdef Prior scattered_prior(Scattered* state) noexcept nogil:
    return Prior("scattered", state, NULL, allocate, start, observe, learn, save, load)


cdef void allocate(void* state, const Problem* problem, Arena* arena) noexcept nogil:
    cdef Scattered* self = <Scattered*> state
    if self.engine.work == NULL:
        start_entries(&self.entries, problem)
        allocate_engine(&self.engine, self.entries.C, problem.d.N, problem.threads, arena)
        allocate_mixture(&self.mixture, &self.entries, arena)


cdef void start(void* state, const Problem* problem) noexcept nogil:
    cdef Scattered* self = <Scattered*> state
    self.problem = problem
    memset(&self.levels, 0, sizeof(self.levels))
    memset(&self.mixture.sums, 0, sizeof(self.mixture.sums))


cdef void observe(void* state, const Cavity* cavity, Moments* out) noexcept nogil:
    cdef Scattered* self = <Scattered*> state
    place_levels(&self.levels, self.problem, cavity)
    learn_shares(&self.levels, self.mixture.sums.occupancy, self.mixture.usual)
    bind_entries(&self.entries, cavity, self.levels.gamma, out)
    run_mixture(&self.engine, &self.mixture)
    out.log_z = M_LN2 * self.mixture.sums.log2_z


cdef void learn(void* _state, double _step) noexcept nogil:
    """The probabilities are learned in `observe`, once the levels have moved."""


cdef void save(const void* state, double* r, double* learned) noexcept nogil:
    cdef const Scattered* self = <const Scattered*> state
    memset(r, 0, sizeof(double) * self.problem.d.n_blocks)
    save_floats(K, self.mixture.sums.occupancy, save_levels(&self.levels, learned))


cdef void load(void* state, const double* _r, const double* learned, double growth) noexcept nogil:
    cdef Scattered* self = <Scattered*> state
    load_floats(K, self.mixture.sums.occupancy, load_levels(&self.levels, learned, growth))
