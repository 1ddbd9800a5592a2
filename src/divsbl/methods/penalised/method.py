"""The penalised rivals: the Lassos, Basis Pursuit, lp and SCAD. See docs/methods.md."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from divsbl._core import Design
from divsbl._input import checks
from divsbl._result import Result
from divsbl._task import Task
from divsbl._typing import Array, Reals
from divsbl.methods.base import Method
from divsbl.methods.penalised._descent import Descent
from divsbl.methods.penalised.convex import Iterates, MixedNorm
from divsbl.methods.screening import Screened
from divsbl.methods.validation import Validation, rough_fit

# The penalties that cross-validation tries, as shares of the least at which x = 0.
SHARES = 10 ** (-np.arange(1, 43) / 6)
# A residual within this factor of `epsilon`, or under this share of ||y||, meets that bound.
SLACK, ROUNDING = 1.0001, 1e-13


@dataclass(eq=False, kw_only=True)
class Penalised(Screened):
    """Minimises ||y - Phi x||^2 / 2 + penalty * sum_i ||x_i||, or a subclass's own sum."""

    max_iter: int = 10_000
    tol: float = 1e-6
    penalty: float | None = None
    scale: Any = None

    takes = ("joint", "init")
    estimates = ()
    nonnegative = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.penalty is not None:
            self.penalty = checks.number("penalty", self.penalty)
        if self.scale is None:
            self.scale = "columns" if self.penalty is None else "same"
        if not isinstance(self.scale, str):
            raise TypeError(f"method={self.name!r} takes scale='columns' or 'same', not an array.")
        weights, self.log_unit = _caller_weights(self.design)
        if self.scale == "columns":
            weights = np.ones_like(weights)
        self.norm = MixedNorm(self.design, weights, self.fixed_blocks, self.nonnegative)

    def needs_noise(self) -> bool:
        return self.penalty is None

    def trusts_faint_columns(self) -> bool:
        return bool(self.scale == "columns")

    def fit_screened(self, task: Task, validation: Validation) -> Result:
        penalty, start = self.penalty, _start(task)
        if penalty is None and validation.survey.fits_y and not validation.is_exact_by_omp:
            penalty = 0.0  # x is dense, so a penalty could only bias it
        if penalty is None:
            thresholds = SHARES * self.norm.top_level(task.y)
            count = len(thresholds)
            if not validation.is_exact:
                count = validation.choose(partial(self.path, task, thresholds), count)
            start = self.warm_start(task, thresholds[count - 1]) if start is None else start
            level = self.level_at(thresholds[count - 1])
            penalty = level and float(np.exp(min(np.log(level) - self.log_factor(task), 700)))
        else:
            level = _rescale(penalty, self.log_factor(task))
        return _run(self, task, self.iterates(task, level, start), penalty=penalty)

    def log_factor(self, task: Task) -> float:
        """The logarithm of what turns the caller's penalty into the solver's level."""
        return float(-np.log(task.scale) - self.log_unit)

    def level_at(self, threshold: float) -> float:
        """The level at which a unit column enters when its correlation reaches `threshold`."""
        return threshold

    def iterates(self, task: Task, level: float, start: Array | None) -> Iterates:
        return self.norm.penalised(task.y, level, self.tol, start)

    def warm_start(self, task: Task, threshold: float) -> Array:
        """A rough Lasso at `threshold`, reached from x = 0 in three steps a decade."""
        descent, top = self.norm.descent(task.y), self.norm.top_level(task.y)
        thresholds = threshold * 10 ** (np.arange(21, -1, -1) / 3)
        for level in thresholds[thresholds < 0.99 * top]:
            rough_fit(task, descent, level)
        return descent.x

    def path(self, task: Task, thresholds: Reals, design: Design, y: Array) -> Iterator[Array]:
        """Rough fits on a fold, each started from the one before."""
        weights = self.norm.weights[design.columns]
        descent = MixedNorm(design, weights, self.fixed_blocks, self.nonnegative).descent(y)
        for threshold in thresholds:
            yield rough_fit(task, descent, threshold)


@dataclass(eq=False, kw_only=True)
class Lasso(Penalised):
    """Minimises ||y - Phi x||^2 / 2 + penalty * ||x||_1."""

    nonnegative: bool = False


@dataclass(eq=False, kw_only=True)
class GroupLasso(Lasso):
    """Minimises ||y - Phi x||^2 / 2 + penalty * sum_i ||x_i||."""

    fixed_blocks = True
    default_L = 4


@dataclass(eq=False, kw_only=True)
class Concave(Penalised):
    """A concave penalty has local minima; this finds the one below the Lasso's solution."""

    @abstractmethod
    def descent(self, design: Design, y: Array, weights: Reals) -> Descent:
        """Coordinate descent with this penalty."""

    def threshold_at(self, level: float) -> float:
        """The inverse of `level_at`."""
        return level

    def iterates(self, task: Task, level: float, start: Array | None) -> Iterates:
        if not level:
            yield from super().iterates(task, 0, None)
            return
        if start is None:
            start = self.warm_start(task, self.threshold_at(level))
        descent = self.descent(self.design, task.y, self.norm.weights)
        x = descent.x
        x[:] = start
        descent.aim(level, self.tol)
        while True:
            yield x, descent.advance(1)

    def path(self, task: Task, thresholds: Reals, design: Design, y: Array) -> Iterator[Array]:
        descent = self.descent(design, y, self.norm.weights[design.columns])
        lassos = super().path(task, thresholds, design, y)
        for threshold, start in zip(thresholds, lassos, strict=True):
            descent.x[:] = start
            yield rough_fit(task, descent, self.level_at(threshold))


@dataclass(eq=False, kw_only=True)
class Lp(Concave):
    """Minimises ||y - Phi x||^2 / 2 + penalty * sum_j |x_j|^p."""

    p: float = 0.5

    def __post_init__(self) -> None:
        self.p = checks.number("p", self.p, positive=True)
        if self.p >= 1:
            raise ValueError(f"p must be between 0 and 1, not {self.p}; p = 1 is method='lasso'.")
        super().__post_init__()

    def descent(self, design: Design, y: Array, weights: Reals) -> Descent:
        return Descent(design, y, weights, rule="lp", shape=self.p)

    def log_factor(self, task: Task) -> float:
        return float((self.p - 2) * np.log(task.scale) - self.p * self.log_unit)

    def level_at(self, threshold: float) -> float:
        p = self.p
        return float((threshold * (2 - 2 * p) / (2 - p)) ** (2 - p) / (2 - 2 * p))

    def threshold_at(self, level: float) -> float:
        return float((level / self.level_at(1)) ** (1 / (2 - self.p)))


@dataclass(eq=False, kw_only=True)
class Scad(Concave):
    """The penalty's slope is `penalty` up to |x_j| = `penalty`, and zero from `a` times that."""

    a: float = 3.7

    def __post_init__(self) -> None:
        self.a = checks.number("a", self.a)
        if self.a <= 2:
            raise ValueError(f"a must be above 2, not {self.a}.")
        super().__post_init__()

    def descent(self, design: Design, y: Array, weights: Reals) -> Descent:
        reach = _rescale(1, 2 * self.log_unit) if self.scale == "same" else 1
        return Descent(design, y, weights, rule="scad", shape=min(self.a, 1e50), reach=reach)


@dataclass(eq=False, kw_only=True)
class Bp(Method):
    """Minimises ||x||_1 subject to Phi x = y."""

    max_iter: int = 200
    tol: float = 1e-6

    takes = ("joint",)

    def __post_init__(self) -> None:
        super().__post_init__()
        weights = _caller_weights(self.design)[0]
        self.norm = MixedNorm(self.design, weights, grouped=False, nonnegative=False)

    def fit(self, task: Task) -> Result:
        return _run(self, task, self.norm.interior(task.y, self.tol))


@dataclass(eq=False, kw_only=True)
class Bpdn(Screened):
    """Minimises ||x||_1 subject to ||y - Phi x|| <= epsilon."""

    max_iter: int = 10_000
    tol: float = 1e-6
    epsilon: float | None = None
    nonnegative: bool = False

    def __post_init__(self) -> None:
        if self.epsilon is not None:
            self.epsilon = checks.number("epsilon", self.epsilon)
            if self.noise_var is not None:
                raise ValueError("Give epsilon or noise_var, which sets it; not both.")
        super().__post_init__()
        weights = _caller_weights(self.design)[0]
        self.norm = MixedNorm(self.design, weights, self.fixed_blocks, self.nonnegative)

    def needs_noise(self) -> bool:
        return self.epsilon is None

    def trusts_faint_columns(self) -> bool:
        return False

    def shortfall(self) -> str:
        if self.epsilon is None:
            return super().shortfall()
        return f"found no x that meets epsilon={self.epsilon:g}, or {super().shortfall()}"

    def fit_screened(self, task: Task, validation: Validation) -> Result:
        noise = self.noise(validation) if self.epsilon is None else None
        if noise is None:
            radius = (self.epsilon or 0) / task.scale
        elif self.noise_var is None:
            radius = self.norm.radius_for(task.y, noise, validation.variance)
        else:
            radius = float(np.sqrt(task.y.size * noise))
        iterates = self.norm.constrained(task.y, radius, self.tol, _start(task))
        fit = _run(self, task, iterates, noise=noise, epsilon=self.epsilon or radius * task.scale)
        x = task.to_solver(fit.x).reshape(-1, task.y.shape[1])
        miss = float(np.linalg.norm(task.y - self.design.matrix @ x))
        if miss <= SLACK * radius + ROUNDING * (np.linalg.norm(task.y) + np.linalg.norm(x)):
            return fit
        converged = fit.converged and self.epsilon is None
        return replace(fit, converged=converged, epsilon=miss * task.scale)


@dataclass(eq=False, kw_only=True)
class GroupBpdn(Bpdn):
    """Minimises sum_i ||x_i|| subject to ||y - Phi x|| <= epsilon."""

    fixed_blocks = True
    default_L = 4


class _Stepper:
    """Lets `Task.run` drive a generator. One that ends without an answer keeps its last x."""

    def __init__(self, iterates: Iterates) -> None:
        self.iterates, self.n_iter, self.converged = iterates, 0, False
        self.x: Array = np.empty(0)

    def advance(self, steps: int) -> bool:
        """Take up to `steps` iterates, and say whether to stop."""
        goal = self.n_iter + steps
        for iterate in islice(self.iterates, steps):
            self.x, self.converged = iterate
            self.n_iter += 1
            if self.converged:
                break
        return self.converged or self.n_iter < goal


def _run(method: Method, task: Task, iterates: Iterates, **fields: Any) -> Result:
    stepper = _Stepper(iterates)

    def report() -> Result:
        return task.result(stepper.x, stepper.n_iter, stepper.converged, **fields)

    task.run(stepper, method.max_iter, report)
    return report()


def _start(task: Task) -> Array | None:
    start = task.start()
    return None if start is None else start.mean


def _caller_weights(design: Design) -> tuple[Reals, float]:
    """Weights w and a log(unit), such that w * x / unit is the caller's x over y's scale.

    The weights centre on one. Past 1e60 either way a column is as good as free, or barred.
    """
    logs = np.log(design.norms)
    centre = float(np.median(logs)) if len(logs) else 0.0
    return np.exp(np.clip(centre - logs, -138, 138)), centre


def _rescale(value: float, log_factor: float) -> float:
    """value * exp(log_factor), held within 1e100 of one so that its square is a number."""
    return value and float(np.exp(min(max(np.log(value) + log_factor, -230), 230)))
