"""Effects on a background, by Markov chain Monte Carlo.

EP describes one mode of the posterior, and here there may be many. Effects are added greedily, the
chain warms up until it stops climbing, and its sweeps are then averaged.

The evidence is E[log p(y, effects)] plus the posterior's entropy. That is taken as the sum of each
effect's entropy given the others, which falls short of the truth.
"""

from libc.math cimport INFINITY, log
from libc.string cimport memset

from divsbl._default.inference cimport Estimate
from divsbl._default.sampler.chain cimport (
    State, allocate_chain, below_the_floor, draw_background, end_sweep, grow, jump, keep_higher,
    log_joint, mark_places, move_pair, relocate, remember, start_chain
)
from divsbl._default.sampler.effects cimport Effects, refactor, remove_effect
from divsbl._default.sampler.places cimport MOST_ATOMS, count_atoms, weigh_rows
from divsbl._default.sampler.signs cimport is_crowded, leaves_noise
from divsbl._default.sampler.tally cimport (
    allocate_tally, clear_tally, count_sweep, report_tally, sampling_share
)
from divsbl._default.sampler.tracks cimport (
    SWEEPS, allocate_tracks, follow, keep_tracks, note_places
)
from divsbl._default.survey.spectrum cimport WHITE, allocate_spectrum, load_spectrum
from divsbl._kernels.arena cimport Arena
from divsbl._kernels.status cimport BREAKDOWN, CONVERGED, OK, Status

cdef int VISITS = 16  # effects that are drawn again in one sweep; more take turns
cdef int LOOK_AHEAD = 3  # effects added against their odds: several may only pay together
cdef int PATIENCE = 15  # sweeps without a new height that end the warm-up
cdef double HEAT = 30  # the noise is multiplied by this, and brought back in COOLING sweeps
cdef int COOLING = 100
cdef int ROUNDS = 2  # of annealing: a third gained nothing on spectral libraries
cdef int MANY = 12  # effects: a chain from x = 0 leaves more than this to EP and the other starts
cdef int CHECK_EVERY = 20
cdef double LEAP = 20  # nats above its first state at which a chain has found another mode
cdef int PAIRS = 3  # moves of two effects in a sweep, at most
cdef double UNCOUNTED = 0.9  # nats for each run by which the evidence falls short of EP's,
cdef double ADJOINING = 0.4  # and for each further effect in one


cdef Inference sampler_inference(Sampler* state, Spectrum* spectrum) noexcept nogil:
    state.spectrum = spectrum
    return Inference(state, allocate, start, step, report)


cdef bint keeps_groups(const Problem* problem) noexcept nogil:
    """Whether a group can be one effect. If it is large or has signs to keep, its columns are."""
    return count_atoms(problem.d) <= (1 if problem.nonnegative else MOST_ATOMS)


cdef const Problem* restate(Sampler* s, const Problem* problem) noexcept nogil:
    s.given, s.d, s.problem = problem.d, problem.d[0], problem[0]
    s.d.grouped, s.problem.d = problem.d.grouped and keeps_groups(problem), &s.d
    return &s.problem


cdef void allocate(void* state, const Problem* problem, Arena* arena) noexcept nogil:
    cdef Sampler* s = <Sampler*> state
    if s.tracks.work == NULL:
        allocate_spectrum(s.spectrum, problem, arena)
        allocate_chain(&s.chain, restate(s, problem), arena)
        allocate_tally(&s.tally, &s.chain.effects.places, arena)
        allocate_tracks(&s.tracks, &s.chain.effects, arena)


cdef Status start(void* state, const Problem* problem, int origin,
                  const Estimate* best) noexcept nogil:
    """A Gaussian background cannot keep to x >= 0. In one row, every column is like any other."""
    cdef Sampler* s = <Sampler*> state
    cdef bint has_background = origin in (BACKGROUND, BEST) and not problem.nonnegative
    if problem.rows < 2 or has_background and not load_spectrum(s.spectrum, problem, WHITE):
        return BREAKDOWN
    start_chain(&s.chain, restate(s, problem), s.spectrum if has_background else NULL,
                best if origin == BEST else NULL)
    if origin == BACKGROUND:
        draw_background(&s.chain, True)
        end_sweep(&s.chain)
    if best and best.effects == s.tracks.kept:
        s.tracks.kept, s.tracks.spare = s.tracks.spare, s.tracks.kept
    s.origin, s.highest, s.is_final = <Origin> origin, -INFINITY, False
    enter(s, WARMING if origin == BEST else GROWING)
    return OK


cdef void enter(Sampler* s, Stage stage) noexcept nogil:
    s.stage, s.sweeps, s.idle, s.crowded, s.evidence, s.tracks.count = stage, 0, 0, 0, 0, 0
    s.chain.is_warm, s.moves = stage == SAMPLING, count_visits(&s.chain) // 2
    clear_tally(&s.tally, &s.chain.effects.places)
    if stage == SAMPLING:
        s.highest = max(s.highest, log_joint(&s.chain))


cdef inline int count_visits(const Chain* c) noexcept nogil:
    return min(c.effects.count, VISITS)


cdef void close_sweep(Chain* c) noexcept nogil:
    if c.effects.places.spectrum:
        draw_background(c, False)
    end_sweep(c)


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
    if c.effects.count - s.idle > (MANY if s.origin == EMPTY else c.effects.limit):
        return BREAKDOWN
    if s.idle == LOOK_AHEAD or c.effects.count == c.effects.limit or s.sweeps > 2 * c.effects.limit:
        enter(s, WARMING)
        return OK
    s.idle = 0 if grow(c) > 0 else s.idle + 1
    for i in reversed(range(count_visits(c))):
        relocate(c, i, False)
    close_sweep(c)
    return OK


cdef void warm_up(Sampler* s) noexcept nogil:
    cdef Chain* c = &s.chain
    climb(c)
    close_sweep(c)
    s.idle += 1
    if log_joint(c) > s.highest + 1:
        s.highest, s.idle = log_joint(c), 0
    if s.idle < PATIENCE and s.sweeps < SWEEPS:
        return
    if s.sweeps < SWEEPS and try_without_faintest(c):
        s.idle = 0
    elif s.origin == EMPTY and is_crowded(&c.effects) and not c.effects.places.is_curve:
        remember(c, &s.cold)
        enter(s, ANNEALING)
    else:
        enter(s, SAMPLING)


cdef void climb(Chain* c) noexcept nogil:
    """A sweep in which any effect may vanish."""
    cdef int i
    for i in reversed(range(count_visits(c))):
        relocate(c, i, True)
    for _ in range(min(count_visits(c) // 2, PAIRS)):
        move_pair(c)
    for _ in range(1 + count_visits(c) // 2):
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
        for i in reversed(range(count_visits(c))):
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
    c.is_broken |= not refactor(&c.effects)
    climb(c)
    jump(c)
    end_sweep(c)
    if phase == COOLING:
        keep_higher(c, &s.cold)
        remember(c, &s.cold)
    if s.sweeps == ROUNDS * COOLING:
        enter(s, SAMPLING)


cdef void count_effect(Sampler* s, double share) noexcept nogil:
    """Tally an effect that lies `share` past each place with the chain's `chance`."""
    cdef double* spread = s.chain.chance
    cdef int n = s.chain.effects.places.n, j
    for j in range(n - 1, 0, -1):
        spread[j] = (1 - share) * spread[j] + share * spread[j - 1]
    spread[0] *= 1 - share
    for j in range(n):
        s.tally.found[j] += spread[j]
    follow(&s.tracks, n, spread, s.sweeps)


cdef void count_in_place(Sampler* s, int stop) noexcept nogil:
    """Tally the first effects where they are."""
    cdef Chain* c = &s.chain
    cdef int i
    for i in range(stop):
        memset(c.chance, 0, sizeof(double) * c.effects.places.n)
        c.chance[<int> c.effects.each[i].position] = 1
        count_effect(s, c.effects.each[i].position % 1)


cdef double uncounted(Chain* c) noexcept nogil:
    """Runs are given less, since EP's prior suits them better than the chain's."""
    cdef int runs = mark_places(c) if c.patterns.in_runs else c.effects.count
    return UNCOUNTED * runs + ADJOINING * (c.effects.count - runs)


cdef Status sample(Sampler* s) noexcept nogil:
    cdef Chain* c = &s.chain
    cdef double share
    cdef int i
    for _ in range(2 + s.moves):
        jump(c)
    for _ in range(min(s.moves, PAIRS)):
        move_pair(c)
    for i in reversed(range(count_visits(c))):
        relocate(c, i, False)
        count_effect(s, c.share)
        s.evidence += c.entropy * c.effects.count / count_visits(c)
    count_in_place(s, c.effects.count - count_visits(c))
    close_sweep(c)
    note_places(&s.tracks, &c.effects, s.tally.sweeps)
    count_sweep(&s.tally, &c.effects)
    s.evidence += log_joint(c) + below_the_floor(c) + uncounted(c)
    s.crowded += is_crowded(&c.effects)
    if log_joint(c) > s.highest + LEAP:  # the sweeps so far have no weight beside it
        enter(s, SAMPLING)
        return OK
    if s.sweeps % CHECK_EVERY:
        return OK
    # The more of the posterior's variance lies in where the effects are, the more sweeps it takes.
    # Along a curve there is one mode, and each sweep is nearly a fresh draw.
    share = min(2 * sampling_share(&s.tally, &c.effects),
                0.5 if c.effects.places.is_curve else 1)
    if s.evidence / s.sweeps < c.effects.problem.bar or s.sweeps >= SWEEPS * share:
        s.is_final = (s.origin == EMPTY and 2 * s.crowded < s.sweeps
                      and 2 * c.effects.free > c.effects.problem.rows and leaves_noise(c))
        return CONVERGED
    return OK


cdef void report(void* state, Estimate* out) noexcept nogil:
    """Before the sampling has begun, the present state stands for the average."""
    cdef Sampler* s = <Sampler*> state
    cdef Effects* e = &s.chain.effects
    cdef bint is_early = s.tally.sweeps == 0
    if is_early:
        note_places(&s.tracks, e, 0)
        count_sweep(&s.tally, e)
        count_in_place(s, e.count)
    report_tally(&s.tally, e, out)
    if e.places.ratio:  # places are alike by their own columns. A chain with a background is done.
        weigh_rows(&e.places, e.problem, 0)
    out.effects, out.n_effects = s.tracks.kept, keep_tracks(&s.tracks, &e.places, s.tally.sweeps)
    out.evidence = log_joint(&s.chain) if is_early else s.evidence / s.tally.sweeps
    out.sparsity = 0
    if is_early:
        clear_tally(&s.tally, &e.places)
        s.tracks.count = 0
    out.is_final = s.is_final
    if s.given.grouped != s.d.grouped:
        regroup(s.given, out)
        out.n_effects = 0 if s.tally.spread > s.tally.sparse else -1


cdef void regroup(const Dictionary* d, Estimate* out) noexcept nogil:
    """A group is at least as likely to be nonzero as its likeliest column."""
    cdef double most
    cdef int i, j
    for i in range(d.n_blocks):
        most = 0
        for j in range(d.start[i], d.start[i + 1]):
            most = max(most, out.p_nonzero[j])
        for j in range(d.start[i], d.start[i + 1]):
            out.p_nonzero[j] = most
