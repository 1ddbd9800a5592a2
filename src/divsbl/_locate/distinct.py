"""Rows and snapshots that hold nothing new. Were they counted, they would say there is no noise."""

import numpy as np

from divsbl._typing import Array

NEGLIGIBLE = 1e-12  # a share of the greatest power that admits copies made in single precision
GAP = 1e4  # a projection cuts powers off, where those of smooth atoms only fade
# Past this many rows, to look for a projection would cost more than the search.
MOST_PROJECTED = 256


def distinct_rows(A: Array) -> Array:
    """The index of each different row's first copy, without the zero rows."""
    firsts: dict[bytes, int] = {}
    for i in np.flatnonzero(A.any(axis=1)):
        firsts.setdefault((A[i] + 0.0).tobytes(), int(i))  # the sum clears the sign of -0.0
    return np.array(list(firsts.values()), int)


def live_rows(unit: Array, y: Array) -> Array:
    """The rows that are neither zero nor repeated in both the atoms (M, N) and y (M, T)."""
    rows = distinct_rows(y)
    return rows if len(rows) == len(y) else distinct_rows(np.hstack([unit, y]))


def shared_range(unit: Array, y: Array) -> Array | None:
    """A basis (M, rank) if both the atoms and y were projected, as by an average reference."""
    if len(y) > MOST_PROJECTED:
        return None
    powers, vectors = np.linalg.eigh(unit @ unit.conj().T)
    kept = powers > NEGLIGIBLE * powers[-1]
    is_cut = 3 <= kept.sum() < min(unit.shape) and powers[kept][0] > GAP * NEGLIGIBLE * powers[-1]
    outside = np.linalg.norm(vectors[:, ~kept].conj().T @ y) ** 2
    return vectors[:, kept] if is_cut and outside < NEGLIGIBLE * y.size else None
