"""The default solver: DivSBL's prior, with the variances integrated out. Ours, not the paper's."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from divsbl._default._solver import MAX_ITER, ROUTES, TOL, EpIteration
from divsbl._input import checks
from divsbl._input.problem import densify
from divsbl._operators import UnitColumns, dense
from divsbl._result import Result, State
from divsbl._task import Start, Task
from divsbl._typing import Array, Reals
from divsbl.methods.base import Method


@dataclass(eq=False, kw_only=True)
class EpState(State):
    """What the chain learned, for a warm start."""

    levels: Reals
    counts: Array


@dataclass(eq=False, kw_only=True)
class Ep(Method):
    """Expectation propagation. docs/usage.md describes the options."""

    max_iter: int = MAX_ITER
    tol: float = TOL
    linear_step: str = "auto"

    estimates = ("variance", "p_nonzero", "gamma", "noise")
    zero_model = "runs"

    @classmethod
    def dense_up_to(cls, options: dict[str, Any]) -> float:
        route = checks.choice("linear_step", options.get("linear_step", "auto"), ROUTES)
        return {"auto": dense.CHEAP, "exact": np.inf, "probed": 0}[route]

    def __post_init__(self) -> None:
        M, N = self.design.shape
        self.matrix_free: dict[str, Any] = {}
        if self.design.operator is not None and N:
            unit = UnitColumns(self.design)
            self.matrix_free = {
                "multiply": unit.multiply,
                "coherence": unit.coherence(),
                "rounding": self.design.operator.rounding,
            }
            if self.linear_step == "auto" and M * N <= dense.AFFORDABLE and self.is_coherent():
                self.design, self.matrix_free = densify(self.design), {}
        super().__post_init__()
        if not self.matrix_free and self.linear_step != "probed":
            self.design.prepare_posteriors()

    def is_coherent(self) -> bool:
        """Whether probes would serve the operator poorly. One step on y = 0 tells."""
        if self.design.operator.is_thin:
            return True
        y = np.zeros((self.design.shape[0], 1), self.design.dtype)
        trial = EpIteration(self.design, y, route="probed", noise=None, tol=TOL, **self.matrix_free)
        trial.advance(1)
        return not trial.is_incoherent

    def fit(self, task: Task) -> Result:
        iteration = EpIteration(
            self.design,
            task.y,
            route=self.linear_step,
            noise=task.noise_var,
            tol=self.tol,
            **self.matrix_free,
        )
        if start := task.start():
            _warm_start(task, start, iteration)

        def report() -> Result:
            variance, p_nonzero, gamma = iteration.moments()
            return task.result(
                iteration.mu,
                iteration.n_iter,
                iteration.converged,
                variance=variance,
                p_nonzero=p_nonzero,
                gamma=gamma,
                noise=iteration.noise,
                model="runs",
                state=EpState(
                    prior_var=iteration.v,
                    r=iteration.r,
                    levels=iteration.levels,
                    counts=iteration.counts,
                ),
            )

        task.run(iteration, self.max_iter, report)
        return report()


def _warm_start(task: Task, start: Start, iteration: EpIteration) -> None:
    """Start from the posterior of `init`, and from its prior if this method learned it."""
    state = start.state
    if not isinstance(state, EpState):
        # Another method's x may fit y far more closely than it fits the truth.
        iteration.warm(start.mean, 0.01 * len(task.y) / len(start.mean), 0.01)
    elif iteration.warm(start.mean, start.variance, state.noise * start.growth):
        iteration.levels[:] = state.levels * start.growth
        iteration.counts[:] = state.counts
        if state.r is not None and state.r.shape == iteration.r.shape:
            iteration.r[:] = state.r
