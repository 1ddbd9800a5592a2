"""Credible sets: where each effect lies."""

from typing import Any

import numpy as np

from divsbl._input import checks
from divsbl._result.state import Layout
from divsbl._typing import Array, Indices, Reals


def credible_sets(p_nonzero: Reals, effects: Any, layout: Layout, level: float) -> list[Indices]:
    """See `Result.credible_sets`. `p_nonzero` is in the caller's order, `effects` the solver's."""
    # A place is a group if there are groups, and otherwise a column.
    edges = layout.starts if layout.grouped else np.arange(len(layout.columns) + 1)
    if not len(layout.columns):
        return []
    if effects is None:
        surety = np.maximum.reduceat(p_nonzero[layout.columns], edges[:-1])
        found = list(np.flatnonzero(surety >= level)[:, None])
    else:
        found = [_fewest(row[edges[:-1]], level) for row in checks.numbers("effects", effects)]
    sets = {
        tuple(sorted(j for i in places for j in layout.columns[edges[i] : edges[i + 1]]))
        for places in found
    }
    return [np.array(columns, np.intc) for columns in sorted(sets) if columns]


def _fewest(probabilities: Reals, level: float) -> Array:
    """The likeliest places whose probabilities reach `level`, or none if even all fall short.

    Places that tie with the last are kept, since nothing tells them from it.
    """
    descending = np.sort(probabilities)[::-1]
    last = descending[descending.cumsum() >= level - 1e-9][:1]
    return np.flatnonzero(probabilities >= (1 - 1e-6) * last.max(initial=0)) if last.size else last
