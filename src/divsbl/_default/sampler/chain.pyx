"""The moves. Each takes one effect out, weighs every place given the rest, and draws it again."""

from libc.math cimport INFINITY, M_LN2, ceil, exp, fabs, floor, log, log1p, sqrt
from libc.string cimport memcpy, memset

from divsbl._default.inference cimport count_places, first_of, power_at, size_at
from divsbl._default.ratios cimport RATIOS, WARY, Ratios, weigh_ratios
from divsbl._default.sampler.draws cimport (
    accept, choice, log_student, normal, slice_draw, student, uniform
)
from divsbl._default.sampler.effects cimport (
    add_effect, allocate_effects, count_in_use, face_the_rest, refactor, reload_effects,
    remove_effect, solve, subtract_effects
)
from divsbl._default.sampler.gains cimport weigh
from divsbl._default.sampler.patterns cimport fill_factorials, log_pattern
from divsbl._default.sampler.places cimport Places, load_places, trace, weigh_rows
from divsbl._kernels.arena cimport take, take_doubles
from divsbl._kernels.blas cimport dot
from divsbl._kernels.scalars cimport clip, power

cdef double MORE = 0.6  # the prior odds of one more effect
# The urn's first weights for an effect on a column, and between two. Sources seldom sit on a grid,
# and when one does, as in a simulation, the rest do too.
cdef double ON = 0.1
cdef double OFF = 0.25
cdef double LEAST_NOISE = 1e-10  # below it the rounding of a gain, 1e-16 M / noise, would show
cdef double IN_RUNS = 0.3  # the prior probability that ordered effects come in runs
cdef double CROWD = 0.4  # of the rows: a guess with more effects is likelier to be a background
cdef double LEVELS = 60  # the range of the levels
cdef double NEGLIGIBLE = -20  # nats below the best place
# E[log |a - b|] + 1 + log 2 estimates the entropy of two independent draws a and b.
cdef double JUMP_ENTROPY = 1 + M_LN2


cdef void allocate_chain(Chain* c, const Problem* problem, Arena* arena) noexcept nogil:
    cdef int n = count_places(problem.d)
    allocate_effects(&c.effects, problem, arena)
    c.chance, c.alone = take_doubles(arena, n), take_doubles(arena, n)
    c.unseen, c.taken = take_doubles(arena, n), <char*> take(arena, n + 4, 1)
    c.patterns.n, c.patterns.factorial = n, take_doubles(arena, n + 2)
    if c.patterns.factorial:
        fill_factorials(&c.patterns)


cdef void start_chain(Chain* c, const Problem* problem, const Spectrum* spectrum,
                      const Estimate* guess) noexcept nogil:
    """Start from the effects of a `guess`, or from none. There is no background without a
    `spectrum`.
    """
    cdef Effects* e = &c.effects
    cdef Places* p = &e.places
    load_places(p, problem, spectrum)
    e.problem, e.count = problem, 0
    e.noise = max(problem.noise if problem.noise >= 0 else guess.noise if guess else 1,
                  least_noise(e))
    e.limit = min(e.ld // p.atoms, MOST_ATOMS_IN_USE // p.atoms, p.n,
                  <int> ((problem.rows - 1) * problem.d.width / p.atoms))
    # A half-normal amplitude has twice the density of a normal one.
    c.patterns.more = log(MORE * (1 + problem.nonnegative))
    c.patterns.in_runs = IN_RUNS * (problem.ordered and not (p.is_curve or problem.d.grouped))
    c.stream, c.centre, c.occam, c.is_warm = 0, log(problem.rows), 0, False
    if guess:
        copy_effects(c, guess)
    c.is_broken = not reload_effects(e)
    end_sweep(c)


cdef void copy_effects(Chain* c, const Estimate* guess) noexcept nogil:
    """Put an effect at each place where the guess is clear of zero."""
    cdef Effects* e = &c.effects
    cdef const Problem* problem = e.problem
    cdef double size, spread, total = 0
    cdef int place, first, stop, j
    for place in range(e.places.n):
        first, stop, size, spread = first_of(problem.d, place), first_of(problem.d, place + 1), 0, 0
        for j in range(first, stop):
            size += power_at(problem, guess.mean, j) / power(size_at(problem, j))
            spread += guess.variance[j] / power(size_at(problem, j))
        if size > spread and guess.p_nonzero[first] > 0.5 and e.count < e.limit:
            size = max(log((size + spread) / (stop - first)), lowest_level(c))
            e.each[e.count], e.count, total = Effect(place, size, 0), e.count + 1, total + size
    if count_in_use(e) > CROWD * problem.rows * problem.d.width:
        e.count = 0
    c.centre = total / e.count if e.count else c.centre


cdef double least_noise(const Effects* e) noexcept nogil:
    return max(LEAST_NOISE * e.places.energy, e.problem.least_noise)


# The prior.


cdef double lowest_level(const Chain* c) noexcept nogil:
    """A fainter effect could not be told from the best of the noise."""
    return log(4 * c.effects.noise / (c.effects.places.seen * sqrt(c.effects.problem.draws)))


cdef bint is_level(const Chain* c, double level) noexcept nogil:
    return lowest_level(c) <= level <= lowest_level(c) + LEVELS


cdef double excess(const Chain* c, double level) noexcept nogil:
    """What it costs for an effect to be larger than y, as it is in a faint column or one that
    cancels. The odds fall as Cauchy's do.
    """
    return 0.5 * max(level - log(c.effects.problem.rows), 0)


cdef double on_column(const Effects* e, int count) noexcept nogil:
    """The chance that the effect after the first `count` sits on a column: Polya's urn."""
    cdef double seen = ON
    cdef int i
    if not e.places.is_curve:
        return 1
    for i in range(count):
        seen += e.each[i].position == floor(e.each[i].position)
    return seen / (count + ON + OFF)


cdef int mark_places(Chain* c) noexcept nogil:
    """Fill `taken`, and return the number of runs."""
    cdef const Effects* e = &c.effects
    cdef char* taken = c.taken + 2
    cdef int runs = 0, i
    memset(c.taken, 0, e.places.n + 4)
    for i in range(e.count):
        taken[<int> e.each[i].position] = True
    for i in range(e.count):
        runs += not taken[<int> e.each[i].position - 1]
    return runs


cdef double log_joint(Chain* c) noexcept nogil:
    """After `end_sweep`, log p(y, effects), whichever order the effects are listed in."""
    cdef const Effects* e = &c.effects
    cdef double total = e.log_likelihood + log(1 - MORE) - c.occam, on
    cdef int i
    for i in range(e.count):
        on = on_column(e, i)
        total += log_student(e.each[i].level - c.centre) - excess(c, e.each[i].level) + log(
            on if e.each[i].position == floor(e.each[i].position) else 1 - on)
    return total + log_pattern(&c.patterns, e.count, mark_places(c))


cdef double below_the_floor(const Chain* c) noexcept nogil:
    """What the likelihood would gain at the noise that fits, where that is too low to sample at."""
    cdef const Effects* e = &c.effects
    cdef double noise = max(e.misfit / max(e.free, 1), e.problem.noise, e.problem.least_noise)
    if e.noise > least_noise(e) or noise > e.noise:
        return 0
    return 0.5 * e.problem.d.width * e.problem.draws * (
        e.free * log(e.noise / noise) + e.misfit * (1 / e.noise - 1 / noise))


# One effect, given the rest.


cdef void weigh_everywhere(Chain* c, Effect effect, double* odds) noexcept nogil:
    """The log odds (n,) of one more effect, of this level and share, at each place.

    They are those of the next effect in a list, so they leave out that it could be any in the list.
    """
    cdef Effects* e = &c.effects
    cdef const char* taken = c.taken + 2
    cdef int n = e.places.n, runs = mark_places(c), i, j
    cdef double share = effect.position - floor(effect.position), below
    cdef double before = log_pattern(&c.patterns, e.count, runs) + log(e.count + 1)
    cdef double[3] prior  # by the number of neighbours
    before += excess(c, effect.level)
    for i in range(3):
        prior[i] = log_pattern(&c.patterns, e.count + 1, runs + 1 - i) - before
    odds[n - 1] = -INFINITY
    weigh(e, share, n - (share > 0), effect.level, odds)
    for j in range(n):
        odds[j] += prior[taken[j - 1] + taken[j + 1]]
    for i in range(e.count):
        below = e.each[i].position - share
        odds[<int> max(floor(below), 0)] = odds[<int> ceil(below)] = -INFINITY
        j = <int> e.each[i].position
        while e.problem.parallel and e.problem.parallel[j] != <int> e.each[i].position:
            j = e.problem.parallel[j]
            odds[j] = -INFINITY  # a second effect in the same direction would only cancel the first
    if e.problem.nonnegative:
        for j in range(n):
            if e.Q[j] < 0 and e.P[j] > 9 * e.noise * e.S[j]:  # three deviations below zero
                odds[j] = -INFINITY


cdef double scan(Chain* c, Effect effect) noexcept nogil:
    """Set `chance` for an effect of this level and share. Return the log odds that it exists."""
    cdef double* chance = c.chance
    cdef double top = -INFINITY, total = 0, below
    cdef int n = c.effects.places.n, j
    c.moving, c.share = effect, effect.position - floor(effect.position)
    weigh_everywhere(c, effect, chance)
    for j in range(n):
        if chance[j] > top:
            top = chance[j]
    c.entropy = 0
    for j in range(n):
        if chance[j] - top > NEGLIGIBLE:
            below = top - chance[j]
            chance[j] = exp(-below)
            total, c.entropy = total + chance[j], c.entropy + below * chance[j]
        else:
            chance[j] = 0
    if total == 0:
        return -INFINITY
    c.bonus = log(max((c.effects.count + 1) / total, 1))
    top += log(total)
    c.entropy, total = c.entropy / total + log(total), 1 / total
    # Effects that could be in each other's places make the same set in any order.
    c.entropy -= log1p(c.effects.count * exp(c.entropy) / n)
    for j in range(n):
        chance[j] *= total
    return top


cdef double position_density(void* chain, double position) noexcept nogil:
    cdef Chain* c = <Chain*> chain
    cdef double gain = -INFINITY
    cdef int i
    for i in range(c.effects.count):
        if fabs(c.effects.each[i].position - position) < 1:
            return gain
    if 0 <= position <= c.effects.places.n - 1:
        weigh(&c.effects, position, 1, c.moving.level, &gain)
    return gain


cdef double level_density(void* chain, double level) noexcept nogil:
    cdef Chain* c = <Chain*> chain
    cdef double gain = -INFINITY
    if is_level(c, level):
        weigh(&c.effects, c.moving.position, 1, level, &gain)
    return gain + log_student(level - c.centre) - excess(c, level)


cdef void draw_place(Chain* c) noexcept nogil:
    c.moving.position = choice(&c.stream, c.effects.places.n, c.chance) + c.share


cdef void refine(Chain* c) noexcept nogil:
    """Draw where between two columns the moving effect lies, and its level.

    Far from the mode a slice draw only halves the distance to it, so the warm-up takes several.
    """
    for _ in range(1 if c.is_warm else 4):
        refine_once(c)


cdef void refine_once(Chain* c) noexcept nogil:
    cdef Effect* effect = &c.moving
    cdef double before = effect.position, odds, other
    if c.effects.places.is_curve:
        odds = log(1 / on_column(&c.effects, c.effects.count) - 1)
        if c.share:
            other, odds = floor(before + 0.5), -odds
        else:
            other = before + uniform(&c.stream) - 0.5
        if accept(&c.stream, odds + position_density(c, other) - position_density(c, before)):
            effect.position = before = other
    if before != floor(before):
        effect.position = slice_draw(&c.stream, position_density, c, before, 2)
        other = fabs(effect.position - before)  # whole steps are in the scan's entropy already
        c.entropy += JUMP_ENTROPY + log(fabs(other - floor(other + 0.5)) + 1e-16)
    before = effect.level
    effect.level = slice_draw(&c.stream, level_density, c, before, 8)
    c.entropy += JUMP_ENTROPY + log(fabs(effect.level - before) + 1e-16)


cdef void draw_amplitudes(Chain* c, double* out) noexcept nogil:
    """Draw them (k, T) from their posterior without any constraint. Cost: O(k^2 T)."""
    cdef const Effects* e = &c.effects
    cdef Py_ssize_t k = count_in_use(e), ld = e.ld, i, t
    cdef double deviation = sqrt(e.noise / e.problem.d.width)
    for t in range(e.places.T):
        for i in reversed(range(k)):
            out[i + t * ld] = (
                e.white[i + t * ld] + deviation * normal(&c.stream)
                - dot(k - i - 1, e.R + i + 1 + i * ld, out + i + 1 + t * ld)) / e.R[i + i * ld]


cdef bint has_signs(Chain* c) noexcept nogil:
    """Draw the amplitudes as if they were free, and keep them if none is negative.

    That is Metropolis's test for a move that was made under the prior without the constraint.
    """
    cdef Effects* e = &c.effects
    cdef int i
    if not (e.problem.nonnegative and c.is_warm):
        return True
    draw_amplitudes(c, e.work)
    for i in range(e.count):
        if e.work[i] < 0:
            return False
    for i in range(e.count):
        e.each[i].amplitude = e.work[i]
    return True


# The moves.


cdef double grow(Chain* c) noexcept nogil:
    """Add the effect that explains most, whatever its odds, and return their log."""
    cdef Effects* e = &c.effects
    cdef const Places* p = &e.places
    cdef double most = 0, variance = e.noise, seen, along, odds
    cdef Py_ssize_t j
    face_the_rest(&c.effects)
    for j in range(p.n):
        seen, along = trace(p, e.S, j) + 1e-9 * trace(p, p.own, j), trace(p, e.P, j) / p.T
        seen += e.noise / e.problem.rows  # as if no effect were larger than y
        if along > most * seen and not (e.problem.nonnegative and e.Q[j] < 0):
            most, variance = along / seen, along / (seen * seen)
    odds = scan(c, Effect(0, max(log(variance), lowest_level(c)), 0))
    if odds > -INFINITY:
        draw_place(c)
        refine(c)
        add_effect(e, c.moving)
    return odds + c.bonus


cdef void relocate(Chain* c, int i, bint may_vanish) noexcept nogil:
    """Draw effect i again, and list it last. `may_vanish` prunes, and is for the warm-up only."""
    cdef Effects* e = &c.effects
    cdef Effect old = remove_effect(e, i)
    face_the_rest(&c.effects)
    cdef double odds = scan(c, old)
    if may_vanish and not accept(&c.stream, odds + c.bonus):
        return
    if odds > -INFINITY:
        draw_place(c)
        refine(c)
    add_effect(e, c.moving)
    if not has_signs(c):
        remove_effect(e, e.count - 1)
        add_effect(e, old)


cdef void keep_if_clear(Chain* c, int i, double odds) noexcept nogil:
    """Drop effect i, unless the log odds that it exists are over `odds`. Then list it last."""
    cdef Effect effect = remove_effect(&c.effects, i)
    face_the_rest(&c.effects)
    if scan(c, effect) > odds:
        add_effect(&c.effects, effect)


cdef void move_pair(Chain* c) noexcept nogil:
    """Move one effect to a column like its own, and draw a second again to suit it.

    Two effects that correct each other are stuck when they move singly. Along a curve they can
    slide instead.
    """
    cdef Effects* e = &c.effects
    cdef int n = e.places.n, place
    cdef double odds
    if e.count < 2 or e.places.is_curve or e.places.scanned > 1:
        return
    cdef Effect first = remove_effect(e, <int> (e.count * uniform(&c.stream))), moved = first
    cdef Effect second = remove_effect(e, <int> (e.count * uniform(&c.stream)))
    face_the_rest(&c.effects)
    weigh_everywhere(c, first, c.alone)
    memcpy(c.unseen, e.S, sizeof(double) * n)
    add_effect(e, first)
    face_the_rest(&c.effects)
    if weigh_stand_ins(c):
        moved.position = place = choice(&c.stream, n, c.chance)
        odds = c.alone[place] - c.alone[<int> first.position] - log(c.chance[place])
        odds -= scan(c, second)
        remove_effect(e, e.count - 1)
        add_effect(e, moved)
        face_the_rest(&c.effects)
        odds += log(c.chance[<int> first.position]) if weigh_stand_ins(c) else -INFINITY
        if accept(&c.stream, odds + scan(c, second)):
            draw_place(c)
            add_effect(e, c.moving)
            if has_signs(c):
                return
            remove_effect(e, e.count - 1)
        remove_effect(e, e.count - 1)
        add_effect(e, first)
    add_effect(e, second)


cdef bint weigh_stand_ins(Chain* c) noexcept nogil:
    """Set `chance` by how much of each free column the last effect took, and say whether that is
    as much as half of one.
    """
    cdef const Effects* e = &c.effects
    cdef double total = 0, taken
    cdef int j
    for j in range(e.places.n):
        taken = max(c.unseen[j] - e.S[j], 0) / (fabs(e.S[j]) + 1e-9 * e.places.own[j])
        c.chance[j] = taken * taken
    for j in range(e.count):
        c.chance[<int> e.each[j].position] = 0
    for j in range(e.places.n):
        total += c.chance[j]
    for j in range(e.places.n):
        c.chance[j] /= max(total, 1)
    return total > 1


cdef void jump(Chain* c) noexcept nogil:
    """Propose one more effect, drawn from the prior, or one fewer."""
    cdef Effects* e = &c.effects
    cdef Effect effect = Effect(0, c.centre + student(&c.stream), 0)
    if uniform(&c.stream) < 0.5:
        if e.count == e.limit or not is_level(c, effect.level):
            return
        if uniform(&c.stream) > on_column(e, e.count):
            effect.position = uniform(&c.stream)
        face_the_rest(&c.effects)
        if accept(&c.stream, scan(c, effect)):
            draw_place(c)
            add_effect(e, c.moving)
            if not has_signs(c):
                remove_effect(e, e.count - 1)
    elif e.count:
        effect = remove_effect(e, <int> (e.count * uniform(&c.stream)))
        face_the_rest(&c.effects)
        if not (accept(&c.stream, -scan(c, effect)) and has_signs(c)):
            add_effect(e, effect)


cdef double centre_density(void* chain, double centre) noexcept nogil:
    cdef const Chain* c = <const Chain*> chain
    # Without effects to hold it, the centre stays within reach of the size of y.
    cdef double total = log_student(max(centre - log(c.effects.problem.rows), 0))
    cdef int i
    for i in range(c.effects.count):
        total += log_student(c.effects.each[i].level - centre)
    return total if centre >= lowest_level(c) else -INFINITY


cdef void draw_background(Chain* c, bint insists) noexcept nogil:
    """Draw its ratio and the noise, given drawn amplitudes. It may be zero, unless it `insists`."""
    cdef Effects* e = &c.effects
    cdef Places* p = &e.places
    cdef double* left = p.weighted
    cdef Py_ssize_t width = e.problem.d.width, i, t
    cdef double ratio = 0, whole = p.outside
    cdef Ratios r
    draw_amplitudes(c, e.work)
    subtract_effects(e, e.work)
    memset(left, 0, sizeof(double) * p.m)
    for t in range(p.T):
        for i in range(p.m):
            left[i // width] += power(e.residual[i + t * p.m] / p.root[i]) / p.T
    for i in range(p.spectrum.rank):
        whole += left[i]
    weigh_ratios(&r, p.spectrum, e.problem, left, p.outside)
    if whole < LEAST_NOISE * e.problem.rows:  # all that is left comes of the floor on the noise
        r.p_on = 0
    if uniform(&c.stream) < r.p_on or insists:
        i = choice(&c.stream, RATIOS, r.weight)
        ratio, e.noise = r.ratio[i], r.noise[i]
        c.occam = r.score[i] - r.evidence + WARY + log(r.p_on)
    else:
        e.noise = e.problem.noise if e.problem.noise >= 0 else whole / e.problem.rows
        c.occam = log(1 - r.p_on)
    if ratio != p.ratio:
        weigh_rows(p, e.problem, ratio)
        set_noise(c, e.noise)
        c.is_broken |= not reload_effects(e)
    else:
        set_noise(c, e.noise)
        c.is_broken |= not refactor(e)


cdef void set_noise(Chain* c, double noise) noexcept nogil:
    cdef Effects* e = &c.effects
    cdef int i
    e.noise = max(noise, least_noise(e))
    for i in range(e.count):
        e.each[i].level = clip(e.each[i].level, lowest_level(c), lowest_level(c) + LEVELS)


cdef void end_sweep(Chain* c) noexcept nogil:
    """Draw the noise and the levels' centre, and leave the amplitudes solved for."""
    cdef Effects* e = &c.effects
    cdef const Problem* problem = e.problem
    cdef double shape
    if problem.noise < 0:
        settle(c)
        # The noise is close to inverse gamma, whose log is close to normal.
        shape = 0.5 * problem.draws * problem.d.width * max(e.free, 1)
        set_noise(c, e.misfit / max(e.free, 1)
                  * exp((normal(&c.stream) + 0.5 / sqrt(shape)) / sqrt(shape)))
    c.is_broken |= not refactor(e)
    settle(c)
    c.centre = slice_draw(&c.stream, centre_density, c, max(c.centre, lowest_level(c)), 8)


cdef void settle(Chain* c) noexcept nogil:
    """Solve for the amplitudes. In the warm-up, drop the effects that break `nonnegative`."""
    cdef Effects* e = &c.effects
    cdef int i, lowest
    while True:
        solve(e)
        if c.is_warm or not e.problem.nonnegative or e.count == 0:
            return
        lowest = 0
        for i in range(e.count):
            e.each[i].amplitude = e.mean[i]
            if e.mean[i] < e.mean[lowest]:
                lowest = i
        if not e.mean[lowest] < 0:
            return
        remove_effect(e, lowest)


cdef void remember(Chain* c, State* state) noexcept nogil:
    """After `end_sweep`, note where the chain is."""
    cdef const Effects* e = &c.effects
    memcpy(state.each, e.each, sizeof(Effect) * e.count)
    state.count, state.noise, state.ratio = e.count, e.noise, e.places.ratio
    state.centre, state.occam, state.height = c.centre, c.occam, log_joint(c)


cdef bint keep_higher(Chain* c, const State* state) noexcept nogil:
    """Go back to `state` unless the chain is now more probable, and say whether it is."""
    cdef Effects* e = &c.effects
    settle(c)
    if log_joint(c) > state.height:
        return True
    memcpy(e.each, state.each, sizeof(Effect) * state.count)
    e.count, e.noise, c.centre, c.occam = state.count, state.noise, state.centre, state.occam
    if state.ratio != e.places.ratio:
        weigh_rows(&e.places, e.problem, state.ratio)
    c.is_broken |= not reload_effects(e)
    settle(c)
    return False
