"""The moves. Each takes one effect out, weighs every place given the rest, and draws it again."""

from libc.math cimport INFINITY, M_LN2, ceil, exp, fabs, floor, log, sqrt
from libc.string cimport memcpy

from divsbl._default.sampler.draws cimport (
    accept, choice, log_student, normal, slice_draw, student, uniform
)
from divsbl._default.sampler.effects cimport (
    MOST_EFFECTS, RANK, add_effect, condition, factor, remove_effect, solve, weigh
)
from divsbl._default.sampler.places cimport Places, load_places, trace
from divsbl._kernels.blas cimport dot
from divsbl._kernels.scalars cimport clip

cdef double MORE = 0.6  # the prior odds of one more effect
# The urn's first weights for an effect on a column, and between two. Sources seldom sit on a grid,
# and when one does, as in a simulation, the rest do too.
cdef double ON = 0.1
cdef double OFF = 0.25
cdef double LEAST_NOISE = 1e-10  # below it the rounding of a gain, 1e-16 M / noise, would show
cdef double NEGLIGIBLE = -20  # nats below the best place
# E[log |a - b|] + 1 + log 2 estimates the entropy of two independent draws a and b.
cdef double JUMP_ENTROPY = 1 + M_LN2


cdef void start_chain(Chain* c, const Problem* problem) noexcept nogil:
    cdef Effects* e = &c.effects
    cdef Places* p = &e.places
    load_places(p, problem)
    e.problem, e.count = problem, 0
    e.noise = 1 if problem.noise < 0 else max(problem.noise, LEAST_NOISE, problem.least_noise)
    e.limit = min(MOST_EFFECTS, RANK // p.atoms, p.n,
                  <int> ((problem.rows - 1) * problem.d.width / p.atoms))
    c.stream, c.centre, c.is_warm, c.is_broken = 0, log(problem.rows), False, False
    end_sweep(c)


# The prior.


cdef double lowest_level(const Chain* c) noexcept nogil:
    """A fainter effect could not be told from the best of the noise."""
    return log(4 * c.effects.noise / sqrt(c.effects.problem.draws))


cdef bint is_level(const Chain* c, double level) noexcept nogil:
    return lowest_level(c) <= level <= lowest_level(c) + 60


cdef double on_column(const Effects* e, int count) noexcept nogil:
    """The chance that the effect after the first `count` sits on a column: Polya's urn."""
    cdef double seen = ON
    cdef int i
    if not e.places.is_curve:
        return 1
    for i in range(count):
        seen += e.each[i].position == floor(e.each[i].position)
    return seen / (count + ON + OFF)


cdef double log_more(const Effects* e, int count) noexcept nogil:
    """The log prior odds of an effect at one place, after `count` others."""
    # A half-normal amplitude has twice the density of a normal one.
    return log(MORE * (1 + e.problem.nonnegative) / (e.places.n - count))


cdef double log_joint(const Chain* c) noexcept nogil:
    """After `end_sweep`, log p(y, effects), whichever order the effects are listed in."""
    cdef const Effects* e = &c.effects
    cdef double total = e.log_likelihood + log(1 - MORE), on
    cdef int i
    for i in range(e.count):
        on = on_column(e, i)
        total += log_more(e, i) + log_student(e.each[i].level - c.centre) + log(
            (i + 1) * (on if e.each[i].position == floor(e.each[i].position) else 1 - on))
    return total


# One effect, given the rest.


cdef void face_the_rest(Chain* c) noexcept nogil:
    c.is_broken |= not factor(&c.effects)
    condition(&c.effects)


cdef double scan(Chain* c, Effect effect) noexcept nogil:
    """Set `chance` for an effect of this level and share. Return the log odds that it exists."""
    cdef Effects* e = &c.effects
    cdef double* chance = c.chance
    cdef double top = -INFINITY, total = 0, below
    cdef int n = e.places.n, j
    c.moving, c.share = effect, effect.position - floor(effect.position)
    chance[n - 1] = -INFINITY
    weigh(e, c.share, n - (c.share > 0), effect.level, chance)
    for j in range(e.count):
        below = e.each[j].position - c.share
        chance[<int> max(floor(below), 0)] = chance[<int> ceil(below)] = -INFINITY
    for j in range(n if e.problem.nonnegative else 0):
        if e.Q[j] < 0 and e.P[j] > 9 * e.noise * e.S[j]:  # three deviations below zero
            chance[j] = -INFINITY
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
    top += log(total)
    c.entropy, total = c.entropy / total + log(total), 1 / total
    for j in range(n):
        chance[j] *= total
    return top + log_more(e, e.count)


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
    return gain + log_student(level - c.centre)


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


cdef bint has_signs(Chain* c) noexcept nogil:
    """Draw the amplitudes as if they were free, and keep them if none is negative.

    That is Metropolis's test for a move that was made under the prior without the constraint.
    """
    cdef Effects* e = &c.effects
    cdef double[RANK] z
    cdef int k = e.count, i
    if not (e.problem.nonnegative and c.is_warm):
        return True
    c.is_broken |= not factor(e)
    for i in range(k):
        z[i] = e.white[i] + sqrt(e.noise) * normal(&c.stream)
    for i in range(k):
        z[i] = dot(k - i, e.whiten + i + i * RANK, z + i)
        if z[i] < 0:
            return False
    for i in range(k):
        e.each[i].amplitude = z[i]
    return True


# The moves.


cdef double grow(Chain* c) noexcept nogil:
    """Add the effect that explains most, whatever its odds, and return their log."""
    cdef Effects* e = &c.effects
    cdef const Places* p = &e.places
    cdef double most = 0, variance = e.noise, seen, along, odds
    cdef Py_ssize_t j
    face_the_rest(c)
    for j in range(p.n):
        seen, along = trace(p, e.S, j) + 1e-9 * trace(p, p.own, j), trace(p, e.P, j) / p.T
        if along > most * seen and not (e.problem.nonnegative and e.Q[j] < 0):
            most, variance = along / seen, along / (seen * seen)
    odds = scan(c, Effect(0, max(log(variance), lowest_level(c)), 0))
    if odds > -INFINITY:
        draw_place(c)
        refine(c)
        add_effect(e, c.moving)
    return odds


cdef void relocate(Chain* c, int i, bint may_vanish) noexcept nogil:
    """Draw effect i again, and list it last. `may_vanish` prunes, and is for the warm-up only."""
    cdef Effects* e = &c.effects
    cdef Effect old = remove_effect(e, i)
    face_the_rest(c)
    cdef double odds = scan(c, old)
    if may_vanish and not accept(&c.stream, odds):
        return
    if odds > -INFINITY:
        draw_place(c)
        refine(c)
    add_effect(e, c.moving)
    if not has_signs(c):
        remove_effect(e, e.count - 1)
        add_effect(e, old)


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
    face_the_rest(c)
    weigh(e, 0, n, first.level, c.alone)
    memcpy(c.unseen, e.S, sizeof(double) * n)
    add_effect(e, first)
    face_the_rest(c)
    if weigh_stand_ins(c):
        moved.position = place = choice(&c.stream, n, c.chance)
        odds = c.alone[place] - c.alone[<int> first.position] - log(c.chance[place])
        odds -= scan(c, second)
        remove_effect(e, e.count - 1)
        add_effect(e, moved)
        face_the_rest(c)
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
    """Set `chance` by how much of each free column the last effect took, if it took any."""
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
    for j in range(e.places.n if total > 0 else 0):
        c.chance[j] /= total
    return total > 0


cdef void jump(Chain* c) noexcept nogil:
    """Propose one more effect, drawn from the prior, or one fewer."""
    cdef Effects* e = &c.effects
    cdef Effect effect = Effect(0, c.centre + student(&c.stream), 0)
    if uniform(&c.stream) < 0.5:
        if e.count == e.limit or not is_level(c, effect.level):
            return
        if uniform(&c.stream) > on_column(e, e.count):
            effect.position = uniform(&c.stream)
        face_the_rest(c)
        if accept(&c.stream, scan(c, effect)):
            draw_place(c)
            add_effect(e, c.moving)
            if not has_signs(c):
                remove_effect(e, e.count - 1)
    elif e.count:
        effect = remove_effect(e, <int> (e.count * uniform(&c.stream)))
        face_the_rest(c)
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


cdef void end_sweep(Chain* c) noexcept nogil:
    """Draw the noise and the levels' centre, and leave the amplitudes solved for."""
    cdef Effects* e = &c.effects
    cdef const Problem* problem = e.problem
    cdef double shape
    cdef int i
    settle(c)
    if problem.noise < 0:
        # The noise is close to inverse gamma, whose log is close to normal.
        shape = 0.5 * problem.draws * problem.d.width * max(e.free, 1)
        e.noise = max(e.misfit / max(e.free, 1)
                      * exp((normal(&c.stream) + 0.5 / sqrt(shape)) / sqrt(shape)),
                      LEAST_NOISE, problem.least_noise)
        for i in range(e.count):
            e.each[i].level = clip(e.each[i].level, lowest_level(c), lowest_level(c) + 60)
        settle(c)
    c.centre = slice_draw(&c.stream, centre_density, c, max(c.centre, lowest_level(c)), 8)


cdef void settle(Chain* c) noexcept nogil:
    """Solve for the amplitudes. In the warm-up, drop the effects that break `nonnegative`."""
    cdef Effects* e = &c.effects
    cdef int i, lowest
    while True:
        c.is_broken |= not factor(e)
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


cdef void remember(const Chain* c, State* state) noexcept nogil:
    """After `end_sweep`, note where the chain is."""
    state.count, state.each, state.noise = c.effects.count, c.effects.each, c.effects.noise
    state.centre, state.height = c.centre, log_joint(c)


cdef bint keep_higher(Chain* c, const State* state) noexcept nogil:
    """Go back to `state` unless the chain is now more probable, and say whether it is."""
    cdef int i
    settle(c)
    if log_joint(c) > state.height:
        return True
    c.effects.count, c.effects.noise, c.centre = 0, state.noise, state.centre
    for i in range(state.count):
        add_effect(&c.effects, state.each[i])
    settle(c)
    return False
