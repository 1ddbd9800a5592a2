"""The default solver: DivSBL's prior, with the variances integrated out. Ours, not the paper's."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from divsbl._default._solver import MAX_ITER, ROUTES, TOL, EpIteration
from divsbl._input import checks
from divsbl._input.problem import densify
from divsbl._result import Result
from divsbl._task import Task
from divsbl.methods.base import Method

# The most entries of a sparse Phi or an operator that is made dense: always, and where its columns
# are so coherent that each needs its own tau.
DENSE_UP_TO = 2**20
DENSE_IF_COHERENT = 2**25


@dataclass(eq=False, kw_only=True)
class Ep(Method):
    """Expectation propagation. docs/usage.md describes the options."""

    max_iter: int = MAX_ITER
    tol: float = TOL
    linear_step: str = "auto"

    estimates = ("variance", "p_nonzero", "gamma", "noise")

    @classmethod
    def dense_up_to(cls, options: dict[str, Any]) -> float:
        route = checks.choice("linear_step", options.get("linear_step", "auto"), ROUTES)
        return {"auto": DENSE_UP_TO, "exact": np.inf, "probed": 0}[route]

    def __post_init__(self) -> None:
        M, N = self.design.shape
        self.matrix_free: dict[str, Any] = {}
        if self.design.operator is not None and N:
            from divsbl._operators import UnitColumns

            unit = UnitColumns(self.design)
            self.matrix_free = {
                "multiply": unit.multiply,
                "coherence": unit.coherence(),
                "rounding": self.design.operator.rounding,
            }
            if self.linear_step == "auto" and M * N <= DENSE_IF_COHERENT and self.is_coherent():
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
        if task.init is not None:
            _warm_start(task, task.init, iteration)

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
                prior_var=iteration.v,
                r=iteration.r,
                levels=iteration.levels,
                counts=iteration.counts,
            )

        task.run(iteration, self.max_iter, report)
        return report()


def _warm_start(task: Task, init: Result, iteration: EpIteration) -> None:
    """Start from the posterior of `init`, and from its prior if this method learned it."""
    state = init._state
    # Another method's x may fit y far more closely than it fits the truth.
    is_ours = "counts" in state
    with np.errstate(over="ignore", invalid="ignore"):  # the kernel refuses what is far off
        mean = task.to_solver(init.x).reshape(iteration.mu.shape)
        mean = mean if np.iscomplexobj(task.y) else mean.real
        if not is_ours:
            iteration.warm(mean, 0.01 * len(task.y) / len(mean), 0.01)
            return
        assert init.std is not None
        variance = task.to_solver(init.std.reshape(len(init.x), -1)[:, 0]) ** 2
        growth = np.square(state["scale"] / task.scale)
        if iteration.warm(mean, variance, state["noise"] * growth):
            iteration.levels[:] = state["levels"] * growth
            iteration.counts[:] = state["counts"]
            if state["r"].shape == iteration.r.shape:
                iteration.r[:] = state["r"]
