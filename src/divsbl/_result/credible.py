"""Credible sets: where each effect lies."""

from itertools import pairwise
from typing import Any

import numpy as np

from divsbl._result.state import Layout
from divsbl._typing import Indices, Reals


def credible_sets(p_nonzero: Reals, effects: Any, layout: Layout, level: float) -> list[Indices]:
    """See `Result.credible_sets`. `p_nonzero` is in the caller's order, `effects` the solver's."""
    edges = layout.starts if layout.grouped else np.arange(len(layout.columns) + 1)
    if effects is None:
        is_sure = p_nonzero[layout.columns] >= level
        surest = np.unique(np.searchsorted(edges, np.flatnonzero(is_sure), "right") - 1)
        found = [[place] for place in surest]
    else:
        # One column stands for each group.
        rows = effects.tocsr()[:, edges[:-1]]
        found = [
            _fewest(rows.indices[a:b], rows.data[a:b], level) for a, b in pairwise(rows.indptr)
        ]
    sets = {
        tuple(sorted(j for i in places for j in layout.columns[edges[i] : edges[i + 1]]))
        for places in found
    }
    return [np.array(columns, np.intc) for columns in sorted(sets) if columns]


def _fewest(places: Indices, probabilities: Reals, level: float) -> list[Any]:
    """The likeliest places whose probabilities reach `level`, or none if even all fall short."""
    order = np.argsort(-probabilities, kind="stable")
    count = np.searchsorted(probabilities[order].cumsum(), level - 1e-9) + 1
    return list(places[order[:count]]) if count <= len(order) else []
