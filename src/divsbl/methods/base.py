"""What every method has in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import cache
from typing import Any, ClassVar

import numpy as np

from divsbl._core import BLOCK_LENGTH, Design
from divsbl._input import checks
from divsbl._result import Layout, Result
from divsbl._task import Task
from divsbl._typing import Array


@dataclass(eq=False)
class Method(ABC):
    """A solver bound to one prepared Phi. A subclass's dataclass fields are its options.

    `__post_init__` checks the options and does the work that depends on Phi alone. After that
    the object is only read, by many threads at once, and may be pickled to other processes.
    """

    design: Design
    name: str
    _: KW_ONLY
    max_iter: int
    tol: float
    noise_var: float | None = None
    joint: bool = False

    # Which of these three options of `solve` the method takes.
    takes: ClassVar[tuple[str, ...]] = ("noise_var", "joint", "init")
    # The keywords of `Task.result` that it fills, so that y = 0 gives the same fields.
    estimates: ClassVar[tuple[str, ...]] = ()
    # Whether the blocks are a partition that the model acts on, at fixed places in the caller's
    # Phi. If not, they are at most a preset, and zero columns do not count toward L.
    fixed_blocks: ClassVar[bool] = False
    default_L: ClassVar[int] = BLOCK_LENGTH
    # False gives it the caller's Phi as an operator, with no norms found and no column dropped.
    unit_columns: ClassVar[bool] = True
    # `Result.model` where y or Phi is zero, if that is not the method's name.
    zero_model: ClassVar[str | None] = None

    def __post_init__(self) -> None:
        design = self.design
        self.max_iter = min(checks.integer("max_iter", self.max_iter), 2**31 - 1)
        self.tol = checks.number("tol", self.tol)
        if self.noise_var is not None:
            self.noise_var = checks.number("noise_var", self.noise_var)
        shape = (design.shape[0], design.n_given)
        columns, starts = design.columns.copy(), design.starts.copy()
        self.layout = Layout(shape, columns, starts, design.grouped, design.norms.copy())

    @abstractmethod
    def fit(self, task: Task) -> Result:
        """Solve one problem, in which neither y nor Phi is zero."""

    def shortfall(self) -> str:
        """What the warning says of a solve that has not converged."""
        return f"did not reach tol={self.tol:g} within max_iter={self.max_iter} iterations"

    def solve(
        self,
        y: Array,
        init: Result | None = None,
        callback: Callable[[Result], object] | None = None,
        tick: Callable[[int], object] | None = None,
    ) -> tuple[Result, bool]:
        """Solve for y, (M,) or jointly (M, T). Also say whether it ran out of iterations."""
        if y.ndim == 2 and 0 < (live := np.asarray(y.any(axis=0))).sum() < len(live):
            return self._solve_live(y, live, init, callback, tick)
        scaled, scale = self.design.normalise(y.reshape(len(y), -1))
        task = Task(
            self.design, self.layout, self.name, scaled, scale, y.ndim == 1, self.noise_var,
            init, callback, tick,
        )  # fmt: skip
        N = self.design.shape[1]
        if not self.design.is_empty(scale):
            fit = self.fit(task)
            return fit, not (fit.converged or task.stopped)
        # Nothing to explain, or nothing to explain it with: all of y is noise.
        zeros: dict[str, Any] = {k: 1.0 if k == "noise" else np.zeros(N) for k in self.estimates}
        if "p_outlier" in zeros:
            zeros["p_outlier"] = np.zeros(len(y))
        x = np.zeros((N, scaled.shape[1]), scaled.dtype)
        return task.result(x, 0, True, model=self.zero_model, **zeros), False

    def _solve_live(
        self,
        y: Array,
        live: Array,
        init: Result | None,
        callback: Callable[[Result], object] | None,
        tick: Callable[[int], object] | None,
    ) -> tuple[Result, bool]:
        """Leave the all-zero signals out of a joint problem: they would say there is no noise."""

        def change(fit: Result, convert: Callable[[Array], Array]) -> Result:
            arrays = {name: getattr(fit, name) for name in ("x", "std", "p_nonzero", "p_outlier")}
            changed: dict[str, Any] = {k: convert(a) for k, a in arrays.items() if a is not None}
            return replace(fit, **changed)

        def widen(fit: Result) -> Result:
            wide = change(fit, lambda a: a[:, np.maximum(live.cumsum() - 1, 0)])
            wide.x[:, ~live] = 0
            if wide.p_outlier is not None:
                wide.p_outlier[:, ~live] = 0
            return wide

        fit, unfinished = self.solve(
            y[:, live],
            init and change(init, lambda a: a[:, live]),
            None if callback is None else lambda step: callback(widen(step)),
            tick,
        )
        return widen(fit), unfinished

    @classmethod
    def dense_up_to(cls, options: dict[str, Any]) -> float:
        """The most entries that a sparse Phi or an operator may have and still be made dense."""
        return np.inf

    @classmethod
    def has_option(cls, name: str) -> bool:
        return name in _option_names(cls)

    @classmethod
    def select_options(cls, source: str, options: dict[str, Any]) -> dict[str, Any]:
        """Return the constructor's share of `options`, and have `source` refuse the rest."""
        if not options:
            return options
        valid = [name for name in _option_names(cls) if name != "bands"]  # a basis sets those
        for key in options:
            if key not in valid:
                raise TypeError(
                    f"{source} does not take the option {key!r}. It takes: {', '.join(valid)}."
                )
        return {key: value for key, value in options.items() if value is not None and key != "init"}


@cache
def _option_names(kind: type[Method]) -> tuple[str, ...]:
    own = [f.name for f in fields(kind) if f.kw_only and f.init and f.name not in Method.takes]
    return (*own, *kind.takes)
