"""The diversified prior along one axis, and its special case in which order means nothing."""

from libc.math cimport M_LN2, sqrt
from libc.string cimport memcpy, memset

from divsbl._default.priors.chain cimport allocate_chain, smooth
from divsbl._default.priors.lanes cimport K
from divsbl._default.priors.learn cimport (
    learn_correlations, learn_transitions, set_levels, start_learner
)
from divsbl._default.priors.levels cimport level_range
from divsbl._default.priors.prior cimport Cavity, Moments
from divsbl._kernels.arena cimport Arena, take_doubles
from divsbl._kernels.design cimport Dictionary
from divsbl._kernels.scalars cimport clip


cdef Prior runs_prior(Runs* state) noexcept nogil:
    return Prior("runs", state, allocate, start_runs, observe, learn, save, load)


cdef Prior scattered_prior(Runs* state) noexcept nogil:
    """It may share its `state` with a `runs_prior`, if they take turns."""
    return Prior("scattered", state, allocate, start_scattered, observe, learn, save, load)


cdef void allocate(void* state, const Problem* problem, Arena* arena) noexcept nogil:
    cdef Runs* self = <Runs*> state
    cdef const Dictionary* d = problem.d
    if self.r == NULL:
        allocate_chain(&self.chain, d.N, problem.T * d.width, d.n_blocks, d.start, d.grouped, arena)
        self.r = take_doubles(arena, d.n_blocks)


cdef void start_runs(void* state, const Problem* problem) noexcept nogil:
    cdef Runs* self = <Runs*> state
    self.problem, self.scattered = problem, False
    start_learner(&self.learner, &self.chain, problem.rows / problem.d.N)
    memset(self.r, 0, sizeof(double) * problem.d.n_blocks)


cdef void start_scattered(void* state, const Problem* problem) noexcept nogil:
    start_runs(state, problem)
    (<Runs*> state).scattered = True


cdef void observe(void* state, const Cavity* cavity, Moments* out) noexcept nogil:
    """Place the levels, and run the chain on the cavities, in units of the typical tau."""
    cdef Runs* self = <Runs*> state
    cdef Chain* chain = &self.chain
    cdef const Dictionary* d = self.problem.d
    cdef Py_ssize_t C = chain.C, N = d.N, width = d.width, i, j, c, at
    cdef double unit = sqrt(cavity.typical / width), per_unit = 1 / unit
    cdef double per_typical = 1 / cavity.typical, low, high

    for i in range(d.n_blocks):
        for j in range(d.start[i], d.start[i + 1]):
            chain.r[j] = self.r[i] * self.problem.distinct[j]
    for j in range(N):
        chain.tau[j] = clip(cavity.tau[j] * per_typical, 1e-15, 1e15)
    for c in range(C):
        at = c // width * N * width + c % width
        for j in range(N):
            chain.z[j * C + c] = clip(cavity.z[at + j * width] * per_unit, -1e15, 1e15)
    level_range(self.problem, cavity, &low, &high)
    set_levels(&self.learner, chain, low, high, cavity.typical)
    learn_transitions(&self.learner, chain, self.scattered)

    chain.weight = cavity.weight
    smooth(chain)
    for j in range(N):
        out.variance[j] = chain.variance[j] * cavity.typical
        out.gamma[j] = chain.mean_gamma[j] * cavity.typical
        out.p_nonzero[j] = chain.p_nonzero[j]
    for c in range(C):
        at = c // width * N * width + c % width
        for j in range(N):
            out.mean[at + j * width] = cavity.z[at + j * width] - unit * chain.shrinkage[j * C + c]
    out.log_z = M_LN2 * chain.log2_z


cdef void learn(void* state, double step) noexcept nogil:
    cdef Runs* self = <Runs*> state
    if not self.scattered:
        learn_correlations(&self.chain, step, self.r)


cdef void save(const void* state, double* r, double* learned) noexcept nogil:
    """The levels, and then the counts of their transitions."""
    cdef const Runs* self = <const Runs*> state
    cdef int k
    memcpy(r, self.r, sizeof(double) * self.chain.n_blocks)
    memcpy(learned, self.learner.gamma, sizeof(double) * K)
    for k in range(K * K):
        learned[K + k] = self.chain.counts[k]


cdef void load(void* state, const double* r, const double* learned, double growth) noexcept nogil:
    cdef Runs* self = <Runs*> state
    cdef int k
    if r and not self.scattered:
        memcpy(self.r, r, sizeof(double) * self.chain.n_blocks)
    for k in range(K):
        self.learner.gamma[k] = learned[k] * growth
    for k in range(K * K):
        self.chain.counts[k] = learned[K + k]
