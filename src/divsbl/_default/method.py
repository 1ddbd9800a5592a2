"""The default solver: DivSBL's prior, with the variances integrated out. Ours, not the paper's."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from divsbl._default._solver import MAX_ITER, ROUTES, TOL, Solver, leaves_outliers, prepare
from divsbl._default.signals import Signals
from divsbl._default.tall import SPARE, Tall, can_cancel
from divsbl._input import checks
from divsbl._input.problem import densify
from divsbl._operators import UnitColumns, dense
from divsbl._operators.bases import Band
from divsbl._parallel.threads import blas_threads
from divsbl._result import Result, State, Trial
from divsbl._task import Start, Task
from divsbl._typing import Array, Indices, Reals
from divsbl.methods.base import Method

if TYPE_CHECKING:
    from divsbl._default._solver import Estimate

Errors = Callable[[], Array]  # gives a fit's held-out errors, (M, T)
LARGE = 2**15  # entries of x from which the prior gains by threads


@dataclass(eq=False, kw_only=True)
class EpState(State):
    """What the prior of a `model` learned, for a warm start."""

    model: str
    learned: Reals


class Idle(list[Solver]):
    """Workspaces that wait for a batch's next signals. They stay in their own process."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Idle, ()


@dataclass(eq=False, kw_only=True)
class Ep(Method):
    """The trials of policy.pyx, chosen by their evidence. docs/reference.md has the options."""

    max_iter: int = MAX_ITER
    tol: float = TOL
    linear_step: str = "auto"
    scale: str | Reals | None = None
    ordered: bool = True
    nonnegative: bool = False
    shape: tuple[int, ...] | None = None
    bands: tuple[Band, ...] | None = None
    likelihood: str | None = None
    weights: Reals | None = None

    estimates = ("variance", "p_nonzero", "gamma", "noise")
    zero_model = "runs"

    @classmethod
    def dense_up_to(cls, options: dict[str, Any]) -> float:
        route = checks.choice("linear_step", options.get("linear_step", "auto"), ROUTES)
        return {"auto": dense.CHEAP, "exact": np.inf, "probed": 0}[route]

    def __post_init__(self) -> None:
        M, N = self.design.shape
        self.check_likelihood()
        self.idle = Idle()
        if self.shape is not None and self.design.grouped:
            raise ValueError("Give shape or groups, not both: each says which entries go together.")
        self.matrix_free: dict[str, Any] = {}
        self.tall: Tall | None = None
        if self.design.operator is not None and N:
            self.use_products()
            is_affordable = M * N <= dense.AFFORDABLE
            can_reduce = (
                self.likelihood in (None, "gaussian")
                and self.design.n_given * (self.design.n_given + SPARE) <= dense.AFFORDABLE
            )
            if self.linear_step == "auto" and (is_affordable or can_reduce) and self.is_coherent():
                if is_affordable:
                    self.design, self.matrix_free = densify(self.design), {}
                else:
                    self.use_gram()
        super().__post_init__()
        if not self.matrix_free and self.linear_step != "probed":
            prepare(self.design)

    def use_products(self) -> None:
        unit = UnitColumns(self.design)
        self.matrix_free = {
            "multiply": unit.multiply,
            "coherence": unit.coherence(),
            "rounding": self.design.operator.rounding,
        }

    def use_gram(self) -> None:
        """Set up the small problem. Its norms are exact, and both problems must share units."""
        self.tall = Tall(self.design)
        self.small = replace(self, design=self.tall.design, likelihood="gaussian")
        self.design.norms[:] = self.tall.design.norms
        self.use_products()

    def check_likelihood(self) -> None:
        """Check the options that only signs take, or that mean something else for them."""
        if self.likelihood == "robust":
            vars(self)["estimates"] = (*self.estimates, "p_outlier")
        if self.likelihood == "binary" and self.noise_var == 0:
            raise ValueError(
                "With likelihood='binary', noise_var sets the unit of x, so it must be above 0."
            )
        if self.weights is None:
            return
        if self.likelihood != "binary":
            raise ValueError(
                "weights needs likelihood='binary'. For other data, give each row's variance as "
                "noise_var."
            )
        weights, M = checks.finite("weights", self.weights), self.design.shape[0]
        if weights.shape != (M,) or np.iscomplexobj(weights) or (weights <= 0).any():
            raise ValueError(f"weights must hold one number above 0 for each of the {M} rows.")
        self.weights = weights.astype(float)

    def grid(self) -> list[tuple[int, ...]]:
        """The bands of x for the kernels. A shape with one axis is a sequence, and has none."""
        sides = tuple(side for side in self.shape or () if side > 1)
        bands = self.bands or ([Band(0, sides, -1)] if len(sides) > 1 else [])
        if any(len(band.shape) > 3 for band in bands):
            raise ValueError("shape may have at most three axes.")
        return [(start, *(1, 1, *shape)[-3:], parent) for start, shape, parent in bands]

    def is_coherent(self) -> bool:
        """Whether probes would serve the operator poorly. One step on y = 0 tells."""
        M, N = self.design.shape
        if self.design.operator.is_thin or (M > N and can_cancel(self.design)):
            return True
        y = np.zeros((M, 1), self.design.dtype)
        trial = Solver(self.design, y, route="probed", noise=None, tol=TOL, **self.matrix_free)
        trial.advance(1)
        return trial.estimate()["is_coherent"]

    def workspace(self, task: Task, signals: Signals) -> Solver:
        """An idle workspace, or else a new one. Either gives the same answer, bit for bit."""
        if task.is_vector:
            with suppress(IndexError):  # pop is atomic, where a test and a pop are not
                solver = self.idle.pop()
                solver.restart(signals.y, task.noise_var)
                return solver
        return Solver(
            self.design,
            signals.y,
            route=self.linear_step,
            noise=task.noise_var,
            tol=self.tol,
            draws=signals.draws,
            scale=self.scale,
            ordered=self.ordered,
            nonnegative=self.nonnegative,
            bands=self.grid(),
            threads=blas_threads() if self.design.shape[1] * signals.y.shape[1] >= LARGE else 1,
            likelihood=self.likelihood if signals.back is None else "gaussian",
            weights=self.weights,
            **self.matrix_free,
        )

    def fit(self, task: Task) -> Result:
        """Solve the shortest form of the problem, or the whole one if that hides outliers."""
        can_rotate = self.likelihood in (None, "gaussian") and not self.nonnegative
        signals = Signals(task.y, rotate=can_rotate)
        fit, error = self.fit_gram(task) if self.tall else self.fit_rows(task, signals)
        is_whole = self.tall is None and signals.back is None
        if is_whole or self.likelihood or task.stopped or not leaves_outliers(task.y, error()):
            return fit
        whole = self.fit_rows(task, Signals(task.y, rotate=False))[0]
        return fit if whole.p_outlier is None else whole

    def fit_gram(self, task: Task) -> tuple[Result, Errors]:
        """Solve through the Gram matrix. The errors are those of least squares."""
        assert self.tall is not None
        y, residual, deviation = self.tall.reduce(task.y)
        y, scale = self.tall.design.normalise(y)
        small = replace(task, design=self.tall.design, y=y, scale=task.scale * scale)
        # Least squares has far more rows to learn the noise from. Its variance must fit a float.
        if task.stated_noise is None and 1e-100 < task.scale < 1e100:
            small.stated_noise = (deviation * task.scale) ** 2
        if task.init is None and self.tall.null is not None:
            small.init = small.result(self.tall.sparsest(y), 0, True)
        fit = self.small.fit(small)
        task.stopped = small.stopped
        return fit, lambda: np.asfortranarray(residual)

    def fit_rows(self, task: Task, signals: Signals) -> tuple[Result, Errors]:
        """Solve with every row of the design."""
        solver = self.workspace(task, signals)
        if start := task.start():
            self.warm(solver, start, signals)

        def report() -> Result:
            e = solver.estimate()
            if e["p_outlier"] is None and self.likelihood == "robust":
                e["p_outlier"] = np.zeros(len(task.y))
            units = task
            if self.likelihood == "binary" and task.stated_noise:  # signs have no unit of their own
                units = replace(task, scale=np.sqrt(task.stated_noise / e["noise"]))
            return units.result(
                signals.restore(e["mean"]),
                solver.n_iter,
                solver.converged,
                variance=e["variance"],
                p_nonzero=e["p_nonzero"],
                gamma=e["gamma"],
                noise=e["noise"],
                p_outlier=e["p_outlier"],
                model=e["model"],
                state=EpState(
                    prior_var=e["site"],
                    effects=self.effects(e["effects"], e["aliases"], e["p_nonzero"]),
                    row_noise=e["row_noise"],
                    r=e["r"],
                    model=e["model"],
                    learned=e["learned"],
                    trials=self.trials(e, task),
                ),
            )

        task.run(solver, self.max_iter, report)
        fit = report()
        if task.is_vector and not start:  # else it is shaped by these signals, or this start
            self.idle.append(solver)
        return fit, lambda: np.asfortranarray(signals.restore(solver.estimate()["error"]))

    def warm(self, solver: Solver, start: Start, signals: Signals) -> None:
        """Start from the posterior of `init`, and from its prior if this method learned it."""
        (M, N), state, mean = self.design.shape, start.state, signals.rotate(start.mean)
        if not isinstance(state, EpState) or start.variance is None or state.r is None:
            # Another method's x may fit y far more closely than it fits the truth.
            solver.warm(mean, 0.01 * M / N, 0.01)
            return
        r = state.r if len(state.r) == len(self.design.starts) - 1 else None
        noise = state.noise * start.growth
        solver.warm(mean, start.variance, noise, state.model, r, state.learned, start.growth)

    def trials(self, e: "Estimate", task: Task) -> tuple[Trial, ...]:
        """The finished trials, the winner first, with evidences for y in the caller's units."""
        parts, shift = task.y.itemsize // 8, 0.0
        if self.likelihood != "binary":
            shift = e["numbers"] * (math.log(task.scale) + math.log(2 * math.pi / parts) / 2)
        found = [
            Trial(m, noise, s, log_p - shift, score - shift)
            for m, noise, s, log_p, score in e["trials"]
        ]
        winner = [found.pop(e["winner"])] if found else []
        return (*winner, *sorted(found, key=lambda trial: -trial.score))

    def effects(self, effects: Reals | None, aliases: Indices | None, p: Reals) -> Any:
        """As `State.effects`: the sampler's, or else one for each set of parallel columns."""
        if effects is None and aliases is None:
            return None
        from scipy.sparse import csr_array  # here, since most solves never need the import

        if effects is None:
            return csr_array((p, (aliases, np.arange(len(p)))))
        sizes = np.diff(self.design.starts) if self.design.grouped else 1
        return csr_array(effects.repeat(sizes, axis=1))
