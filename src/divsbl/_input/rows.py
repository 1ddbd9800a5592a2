"""Find the measurements that hold nothing new, which would pass for proof that there is no noise.

A row is empty if it is zero and its y is zero. It is a copy if it and its y both repeat another's,
up to one sign or phase. A row that repeats with fresh noise is neither.
"""

import numpy as np

from divsbl._operators import Operator
from divsbl._typing import Array

EMPTY = -1
# Two products of equal rows agree to about this share; so a row is zero, against the largest.
ROUNDING = 1e-11
# Two values of y are the same to this share of its RMS, which admits single precision.
SAME = 1e-6


def find_originals(Phi: Operator, y: Array, copies: bool) -> Array | None:
    """For each row, its own index, that of the row that it copies, or EMPTY. None if all are new.

    Without `copies`, only the empty rows are found.
    """
    M, y, first = len(y), y.reshape(len(y), -1), Phi.row_sketch
    sizes = np.abs(first)
    is_zero = sizes <= 1e-3 * ROUNDING * sizes.max()
    ascending = np.sort(sizes[~is_zero]) if copies else sizes[:0]
    may_repeat = (np.diff(ascending) <= ROUNDING * ascending[1:]).any()
    if not (may_repeat or is_zero.any()) or not np.isfinite(y).all():
        return None

    peak = np.abs(y).max(axis=0)
    y = y / np.where(peak > 0, peak, 1)
    originals = np.arange(M)
    is_empty = is_zero & (np.abs(y) <= 1e-3 * ROUNDING).all(axis=1)
    originals[is_empty] = EMPTY
    is_fresh = (is_zero & ~is_empty).any()
    if may_repeat:
        is_fresh |= _mark_copies(originals, np.flatnonzero(~is_zero), Phi, y)
    is_new = originals == np.arange(M)
    # Where other repeats differ and y takes few values, as counts do, these agree by chance.
    if is_fresh and len(np.unique(y[is_new], axis=0)) < 0.9 * is_new.sum():
        return None
    return originals if 0 < is_new.sum() < M else None


def _mark_copies(originals: Array, rows: Array, Phi: Operator, y: Array) -> bool:
    """Point each copy among `rows` at its original, and say whether any repeat has another y."""
    rows = rows[np.argsort(np.abs(Phi.row_sketch[rows]), kind="stable")]
    sizes = np.abs(Phi.row_sketch[rows])
    family = np.cumsum(np.r_[True, np.diff(sizes) > ROUNDING * sizes[1:]])
    # Turned to one phase, equal rows agree in a second product too, and copies in y as well.
    turn = sizes / Phi.row_sketch[rows]
    second = Phi.probe(5, 1, adjoint=False)[rows, 0] * turn
    turned = y[rows] * turn[:, None]
    order = np.lexsort((turned.real.sum(axis=1) + np.e * turned.imag.sum(axis=1), family))
    rows, second, turned = rows[order], second[order], turned[order]

    repeats = np.diff(family) == 0
    repeats &= np.abs(np.diff(second)) <= SAME * (np.abs(second) + sizes)[1:]
    tolerance = SAME * np.sqrt(np.mean(np.abs(turned) ** 2, axis=0))
    is_copy = repeats & (np.abs(np.diff(turned, axis=0)) <= tolerance).all(axis=1)
    starts = np.flatnonzero(np.r_[True, ~is_copy])
    earliest = np.minimum.reduceat(rows, starts)
    originals[rows] = np.repeat(earliest, np.diff(starts, append=len(rows)))
    return bool((repeats & ~is_copy).any())
