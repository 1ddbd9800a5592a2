"""Gather the results of independent problems into one."""

from dataclasses import replace
from typing import Any

import numpy as np

from divsbl._result.result import PER_SIGNAL, Result


class Stack:
    """Takes the results of T signals in any order, and keeps no more of each than it needs."""

    def __init__(self, T: int) -> None:
        self.T = T
        self.arrays: dict[str, Any] = {}
        self.models, self.states = [""] * T, list[Any]([None] * T)

    def put(self, t: int, fit: Result) -> None:
        """Store the result of signal `t`. A field that only other signals have is zero here."""
        self.last, self.models[t], self.states[t] = fit, fit.model, fit._state
        for name in PER_SIGNAL:
            value = getattr(fit, name)
            if value is None or name == "model":
                continue
            if name not in self.arrays:
                shape = (*np.shape(value), self.T)
                self.arrays[name] = np.zeros(shape, np.result_type(value), order="F")
            self.arrays[name][..., t] = value

    def result(self) -> Result:
        """The result whose fields have a last axis of T."""
        states = tuple(self.states)
        return replace(self.last, **self.arrays, model=np.array(self.models), _state=states)
