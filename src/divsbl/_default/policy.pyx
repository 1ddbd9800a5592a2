"""What the default solver tries, in order, and the sign on which it tries each."""

from divsbl._default cimport signs
from divsbl._default.ep.attempts cimport COLD, GUIDED
from divsbl._default.inference cimport GAUSSIAN, GAUSSIAN_OR_ROBUST, ROBUST, TIE, Noise
from divsbl._default.sampler.stages cimport BACKGROUND, BEST, EMPTY, GREEDY
from divsbl._default.search cimport Sign
from divsbl._default.survey.scales cimport Scale
from divsbl._default.survey.spectrum cimport BEND, OFFSET, WALK, WHITE
from divsbl._default.trials cimport (
    add_background, add_chain, add_dense, add_ep, add_guide, add_powers, add_ridge, add_scattered
)


cdef void list_trials(Search* c) noexcept nogil:
    cdef Noise noise = c.problem.likelihood
    cdef bint is_white = noise in (GAUSSIAN, GAUSSIAN_OR_ROBUST)
    cdef const Scale* scales = c.survey.scales.each
    cdef int k
    if is_white:  # a clear result from one of these saves a slow run of EP
        for k in range(c.survey.scales.count):
            add_chain(c, signs.has_close_columns, EMPTY, scales + k)
            add_powers(c, signs.has_many_sources, scales + k)
    c.first_ep = c.n_trials
    list_ep(c, NULL, signs.trusts_faint_columns, noise, 0)
    add_scattered(c, signs.doubts_runs, noise)
    list_sampling(c, is_white and not c.problem.nonnegative)
    if is_white:
        add_background(c, signs.may_be_smooth, OFFSET, c.survey.scales.plain)
        add_background(c, signs.may_be_smooth, WALK, c.survey.scales.plain)
        add_background(c, signs.may_be_smooth, BEND, c.survey.scales.plain)
        add_powers(c, signs.has_many_sources, NULL)
    c.first_other = c.n_trials
    if noise == GAUSSIAN_OR_ROBUST:
        list_ep(c, signs.leaves_outliers, signs.leaves_outliers, ROBUST, TIE)
        list_sampling(c, False)
    if noise == ROBUST:  # its case of no outliers, which its start from the median can miss
        add_ep(c, signs.writes_off_much, GAUSSIAN, COLD, NULL, TIE)
        add_ridge(c, signs.may_be_dense)


cdef void list_ep(Search* c, Sign first, Sign later, Noise noise, double handicap) noexcept nogil:
    """EP on each scale, and again from a large x where the sampler could not find one alone."""
    cdef const Scale* scales = c.survey.scales.each
    cdef int k
    for k in range(c.survey.scales.count):
        add_ep(c, later if k else first, noise, COLD, scales + k, handicap)
        if noise not in (GAUSSIAN, GAUSSIAN_OR_ROBUST) or c.problem.nonnegative:
            add_guide(c, signs.needs_guide, scales + k)
            add_ep(c, signs.cancels, noise, GUIDED, scales + k, TIE)
            add_dense(c, signs.has_guide, noise, scales + k, handicap)


cdef void list_sampling(Search* c, bint is_white) noexcept nogil:
    """Effects on a background, from each start. Where no column is faint, in the caller's units."""
    cdef int count = c.survey.scales.count, k
    cdef const Scale* scales = c.survey.scales.plain if count == 1 else &c.survey.scales.each[0]
    for k in range(count):
        add_background(c, signs.is_dense_but_random, WHITE, scales + k)
    for k in range(count):
        add_chain(c, signs.is_in_doubt, BEST, scales + k)
        add_background(c, signs.is_in_doubt, WHITE, scales + k)
        add_chain(c, signs.is_in_doubt, BACKGROUND, scales + k)
        if is_white:
            add_ep(c, signs.hides_in_background, GAUSSIAN, GUIDED, scales + k, TIE)
    add_chain(c, signs.is_in_doubt, EMPTY, NULL)
    add_chain(c, signs.has_many_effects, GREEDY, NULL)
