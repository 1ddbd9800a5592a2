"""Penalties on a magnitude u >= 0, and their proximal maps."""

from libc.math cimport pow, sqrt


cdef enum Rule:
    L1    # level u
    LP    # level u^shape
    SCAD  # of slope `level` up to a knee, falling linearly to zero at `shape` times the knee

cdef struct Penalty:
    Rule rule
    double level
    double shape
    double reach  # SCAD's knee is at reach * level


cdef inline double lift(double u, double p) noexcept nogil:
    """u^p. The usual p has a root many times cheaper than pow."""
    return sqrt(u) if p == 0.5 else pow(u, p)


cdef inline double cost(const Penalty* penalty, double u) noexcept nogil:
    cdef double knee = penalty.reach * penalty.level, a = penalty.shape
    if u == 0:
        return 0
    if penalty.rule == LP:
        return penalty.level * lift(u, a)
    if penalty.rule == SCAD and u > knee:
        u = min(u, a * knee)
        return penalty.level * (u - (u - knee) * (u / knee - 1) / (2 * (a - 1))) if knee else 0
    return penalty.level * u


cdef inline double shrink(const Penalty* penalty, double m, double step) noexcept nogil:
    """The u >= 0 that minimises (u - m)^2 / 2 + step * cost(u)."""
    if penalty.rule == L1 or penalty.level == 0:
        return max(m - step * penalty.level, 0)
    if penalty.rule == LP:
        return shrink_lp(m, step * penalty.level, penalty.shape)
    return shrink_scad(penalty, m, step)


cdef inline double shrink_lp(double m, double level, double p) noexcept nogil:
    """Zero up to a threshold; beyond it, Newton's method on u + level p u^(p - 1) = m."""
    cdef double u = m, pull, move
    cdef double least = m * (2 - 2 * p) / (2 - p)  # the answer, if m were at the threshold
    if m == 0 or least * least <= 2 * level * (1 - p) * lift(least, p):
        return 0
    for _ in range(50):
        pull = level * p * lift(u, p) / u
        move = (u + pull - m) / (1 - (1 - p) * pull / u)
        u -= move
        if move <= 1e-8 * u:  # the error is now the square of that
            break
    return u


cdef inline double shrink_scad(const Penalty* penalty, double m, double step) noexcept nogil:
    cdef double a = penalty.shape, knee = penalty.reach * penalty.level
    cdef double pull = step * penalty.level
    cdef double low = min(max(m - pull, 0), knee), high = max(m, a * knee)
    if pull >= (a - 1) * knee:  # concave between the knots, so the minimum is outside them
        return low if ((high - low) * (2 * m - low - high)
                       <= 2 * step * (cost(penalty, high) - cost(penalty, low))) else high
    if m <= knee + pull:
        return low
    return m if m >= a * knee else ((a - 1) * m - a * pull) / (a - 1 - pull / knee)
