"""The model "few": a few effects among near-parallel columns, by Markov chain Monte Carlo.

EP describes one mode of the posterior, and here there are many. Effects are added greedily, the
chain warms up until it stops climbing, and its sweeps are then averaged.

The evidence is E[log p(y, effects)] plus the posterior's entropy. That is taken as the sum of each
effect's entropy given the others, which is no more than the truth.
"""

from libc.math cimport INFINITY, log

from divsbl._default.ep.attempts cimport leaves_outliers
from divsbl._default.sampler.chain cimport (
    State, end_sweep, grow, jump, keep_higher, log_joint, move_pair, relocate, remember, start_chain
)
from divsbl._default.sampler.effects cimport RANK, allocate_effects, remove_effect
from divsbl._default.sampler.places cimport MOST_ATOMS, Places, count_atoms
from divsbl._default.sampler.signs cimport (
    has_close_neighbours, has_linked_neighbours, has_rival, is_crowded, leaves_noise
)
from divsbl._default.sampler.tally cimport (
    allocate_tally, clear_tally, count_places, count_sweep, report_tally, sampling_share
)
from divsbl._default.inference cimport Estimate, Problem, is_underfit
from divsbl._kernels.arena cimport Arena, take_doubles
from divsbl._kernels.design cimport Dictionary
from divsbl._kernels.status cimport BREAKDOWN, CONVERGED, OK, Status

cdef int LOOK_AHEAD = 3  # effects added against their odds: several may only pay together
cdef int PATIENCE = 15  # sweeps without a new height that end the warm-up
cdef int SWEEPS = 200  # leave a few percent of the posterior variance as sampling error
cdef double HEAT = 30  # the noise is multiplied by this, and brought back in COOLING sweeps
cdef int COOLING = 100
cdef int ROUNDS = 2  # of annealing: a third gained nothing on spectral libraries
cdef int MANY = 12  # effects: with more, EP runs first, and sets the evidence to beat
cdef int CHECK_EVERY = 20
cdef double HOPELESS = 20  # nats behind the best model, which sampling on will not make up


cdef Inference sampler_inference(Sampler* state, const Sampler* first) noexcept nogil:
    """A sampler that runs before EP, or else after it, where the `first` did not finish."""
    state.first = first
    return Inference(state, can_run, is_due, allocate, start, step, report)


cdef bint can_run(void* _state, const Problem* problem) noexcept nogil:
    cdef const Dictionary* d = problem.d
    return d.Phi and count_atoms(d) <= MOST_ATOMS and not (
        problem.nonnegative and (count_atoms(d) > 1 or problem.T > 1))


cdef bint is_due(void* state, const Problem* problem, const Estimate* best) noexcept nogil:
    cdef Sampler* s = <Sampler*> state
    cdef const Dictionary* d = problem.d
    s.stage = GROWING
    if problem.rows < 2:  # every column is then like every other
        return False
    if s.first == NULL:
        return has_close_neighbours(problem) or has_linked_neighbours(problem)
    return (s.first.stage != SAMPLING
            and (problem.rows - best.free) * d.width < RANK and has_rival(problem, best))


cdef void allocate(void* state, const Problem* problem, Arena* arena) noexcept nogil:
    cdef Sampler* s = <Sampler*> state
    allocate_effects(&s.chain.effects, problem, arena)
    allocate_tally(&s.tally, &s.chain.effects.places, problem.d.N, arena)
    cdef int n = s.chain.effects.places.n
    s.chain.chance = take_doubles(arena, n)
    s.chain.alone, s.chain.unseen = take_doubles(arena, n), take_doubles(arena, n)


cdef Status start(void* state, const Problem* problem, const Estimate* best) noexcept nogil:
    cdef Sampler* s = <Sampler*> state
    start_chain(&s.chain, problem)
    s.to_beat, s.highest = best.evidence if best else -INFINITY, -INFINITY
    enter(s, GROWING)
    return OK


cdef void enter(Sampler* s, Stage stage) noexcept nogil:
    s.stage, s.sweeps, s.idle, s.crowded, s.evidence = stage, 0, 0, 0, 0
    s.chain.is_warm = stage == SAMPLING
    clear_tally(&s.tally, &s.chain.effects.places)


cdef Status step(void* state) noexcept nogil:
    """A few sweeps, which cost about as much as an iteration of EP."""
    cdef Sampler* s = <Sampler*> state
    cdef Status status = OK
    for _ in range(CHECK_EVERY):
        s.sweeps += 1
        if s.stage == GROWING:
            status = add_one(s)
        elif s.stage == WARMING:
            warm_up(s)
        elif s.stage == ANNEALING:
            anneal(s)
        else:
            status = sample(s)
        if s.chain.is_broken:
            return BREAKDOWN
        if status != OK:
            break
    return status


cdef Status add_one(Sampler* s) noexcept nogil:
    cdef Chain* c = &s.chain
    cdef int i
    if c.effects.count - s.idle > (MANY if s.first == NULL else c.effects.limit):
        return BREAKDOWN
    if s.idle == LOOK_AHEAD or c.effects.count == c.effects.limit or s.sweeps > 2 * c.effects.limit:
        enter(s, WARMING)
        return OK
    s.idle = 0 if grow(c) > 0 else s.idle + 1
    for i in reversed(range(c.effects.count)):
        relocate(c, i, False)
    end_sweep(c)
    return OK


cdef void warm_up(Sampler* s) noexcept nogil:
    cdef Chain* c = &s.chain
    climb(c)
    end_sweep(c)
    s.idle += 1
    if log_joint(c) > s.highest + 1:
        s.highest, s.idle = log_joint(c), 0
    if s.idle < PATIENCE and s.sweeps < SWEEPS:
        return
    if s.sweeps < SWEEPS and try_without_faintest(c):
        s.idle = 0
    elif is_crowded(&c.effects) and not c.effects.places.is_curve:
        remember(c, &s.cold)
        enter(s, ANNEALING)
    else:
        enter(s, SAMPLING)


cdef void climb(Chain* c) noexcept nogil:
    """A sweep in which any effect may vanish."""
    cdef int i
    for i in reversed(range(c.effects.count)):
        relocate(c, i, True)
    for _ in range(c.effects.count // 2):
        move_pair(c)
    jump(c)


cdef bint try_without_faintest(Chain* c) noexcept nogil:
    """Drop an effect if the rest can make up for it, as when two have shared one source."""
    cdef State before
    cdef int faintest = 0, i
    if c.effects.count < 2:
        return False
    remember(c, &before)
    for i in range(c.effects.count):
        if clarity(c, i) < clarity(c, faintest):
            faintest = i
    remove_effect(&c.effects, faintest)
    for _ in range(3):
        for i in reversed(range(c.effects.count)):
            relocate(c, i, False)
    return keep_higher(c, &before)


cdef inline double clarity(const Chain* c, int i) noexcept nogil:
    """The log of an effect's prior variance over its posterior one."""
    return c.effects.each[i].level - log(c.effects.variance[i * c.effects.places.atoms])


cdef void anneal(Sampler* s) noexcept nogil:
    """Effects that correct each other may be a poor mode. Melt it in noise, and cool slowly."""
    cdef Chain* c = &s.chain
    cdef int phase = (s.sweeps - 1) % COOLING + 1
    c.effects.noise = s.cold.noise * HEAT ** max(1 - 1.15 * phase / COOLING, 0)
    climb(c)
    jump(c)
    end_sweep(c)
    if phase == COOLING:
        keep_higher(c, &s.cold)
        remember(c, &s.cold)
    if s.sweeps == ROUNDS * COOLING:
        enter(s, SAMPLING)


cdef Status sample(Sampler* s) noexcept nogil:
    cdef Chain* c = &s.chain
    cdef const Places* places = &c.effects.places
    cdef double share
    cdef int i
    jump(c)
    jump(c)
    for _ in range(c.effects.count // 2):
        move_pair(c)
    for i in reversed(range(c.effects.count)):
        relocate(c, i, False)
        count_places(&s.tally, places.n, c.chance, c.share)
        s.evidence += c.entropy
    end_sweep(c)
    count_sweep(&s.tally, &c.effects)
    s.evidence += log_joint(c)
    s.crowded += is_crowded(&c.effects)
    if s.sweeps % CHECK_EVERY:
        return OK
    # The more of the posterior's variance lies in where the effects are, the more sweeps it takes.
    # Along a curve there is one mode, and each sweep is nearly a fresh draw.
    share = min(2 * sampling_share(&s.tally, places), 0.5 if places.is_curve else 1)
    if s.evidence / s.sweeps < s.to_beat - HOPELESS or s.sweeps >= SWEEPS * share:
        return CONVERGED
    return OK


cdef void report(void* state, Estimate* out) noexcept nogil:
    """Before the sampling has begun, the present state stands for the average."""
    cdef Sampler* s = <Sampler*> state
    cdef const Problem* problem = s.chain.effects.problem
    cdef bint is_early = s.tally.sweeps == 0
    cdef int i
    if is_early:
        count_sweep(&s.tally, &s.chain.effects)
        for i in range(s.chain.effects.count):
            s.tally.found[<int> (s.chain.effects.each[i].position + 0.5)] += 1
    report_tally(&s.tally, &s.chain.effects, out)
    out.model, out.is_coherent = "few", True
    out.evidence = log_joint(&s.chain) if is_early else s.evidence / s.tally.sweeps
    out.sparsity = 0  # not measured, so a dense x may be tried
    if is_early:
        clear_tally(&s.tally, &s.chain.effects.places)
    else:
        out.is_final = (2 * s.crowded < s.sweeps and 2 * out.free > problem.rows
                        and not leaves_outliers(problem, out) and leaves_noise(&s.chain.effects)
                        and not is_underfit(problem, out.misfit, out.free))
