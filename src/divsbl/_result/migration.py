"""Open a `Result` that version 0.1.0 pickled, whose state was a dictionary."""

from typing import Any

import numpy as np

from divsbl._result.state import State


def migrate(fields: dict[str, Any]) -> dict[str, Any]:
    """Return the attributes of an old result as they are today."""
    method, saved = fields["method"], fields["_state"]
    model = "runs" if method == "ep" else method
    if not np.ndim(fields["n_iter"]):
        return fields | {"model": model, "_state": _state(method, saved)}
    T = len(fields["n_iter"])
    each = (_state(method, {k: a[..., t][()] for k, a in saved.items()}) for t in range(T))
    return fields | {"model": np.full(T, model), "_state": tuple(each)}


def _state(method: str, saved: dict[str, Any]) -> State:
    if not saved["scale"]:  # y was zero, and all that a batch stored for it is zero too
        return State(gamma=saved.get("prior_var"))
    shared = {name: saved[name] for name in ("r", "B", "noise", "scale") if name in saved}
    if method != "ep":
        return State(gamma=saved.get("prior_var"), **shared)
    return State(prior_var=saved["prior_var"], **shared)
