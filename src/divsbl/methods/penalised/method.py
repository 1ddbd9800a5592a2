"""The penalised rivals: the Lassos, Basis Pursuit, lp and SCAD. See docs/methods.md."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from divsbl._core import Design
from divsbl._input import checks
from divsbl._result import Result
from divsbl._task import Task
from divsbl._typing import Array, Reals
from divsbl.methods.base import Method
from divsbl.methods.noise import NeedsNoise
from divsbl.methods.penalised._descent import Descent
from divsbl.methods.penalised.convex import Iterates, MixedNorm
from divsbl.methods.validation import Folds

# The penalties that cross-validation tries, as shares of the least at which x = 0.
SHARES = 10 ** (-np.arange(1, 43) / 6)
# The Lasso that starts a concave penalty stops at this tolerance.
START_TOL = 1e-2
# Fits on a path stop at this tolerance or number of steps.
ROUGH_TOL = 1e-2
ROUGH_STEPS = 8


@dataclass(eq=False, kw_only=True)
class Lasso(Method):
    """Minimises ||y - Phi x||^2 / 2 + penalty * ||x||_1."""

    max_iter: int = 10_000
    tol: float = 1e-6
    penalty: float | None = None

    takes = ("joint", "init")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.penalty is None:
            self.folds = Folds(self.design)
            weights, self.log_unit = np.ones(self.design.shape[1]), 0.0
        else:
            self.penalty = checks.number("penalty", self.penalty)
            weights, self.log_unit = _caller_weights(self.design)
        self.norm = MixedNorm(self.design, weights, self.fixed_blocks)

    def fit(self, task: Task) -> Result:
        start = _start(task)
        if self.penalty is not None:
            return _run(self, task, self.iterates(task, self.level(task), start))
        thresholds = SHARES * self.norm.top_level(task.y)
        count = self.folds.choose(task, partial(self.path, task, thresholds), len(thresholds))
        thresholds = thresholds[:count]
        if start is None:
            *_, start = self.path(task, thresholds[::-2][::-1], self.design, task.y)
        return _run(self, task, self.iterates(task, self.level_at(thresholds[-1]), start))

    def level(self, task: Task) -> float:
        """The stated penalty in the solver's units."""
        return _rescale(self.penalty or 0, -np.log(task.scale) - self.log_unit)

    def level_at(self, threshold: float) -> float:
        """The level at which a unit column enters when its correlation reaches `threshold`."""
        return threshold

    def iterates(self, task: Task, level: float, start: Array | None) -> Iterates:
        return self.norm.penalised(task.y, level, self.tol, start)

    def path(self, task: Task, thresholds: Reals, design: Design, y: Array) -> Iterator[Array]:
        """Rough fits on unit columns, each started from the one before."""
        descent = Descent(design, y, grouped=self.fixed_blocks)
        for threshold in thresholds:
            yield _rough_fit(task, descent, threshold)


@dataclass(eq=False, kw_only=True)
class GroupLasso(Lasso):
    """Minimises ||y - Phi x||^2 / 2 + penalty * sum_i ||x_i||."""

    fixed_blocks = True
    default_L = 4


@dataclass(eq=False, kw_only=True)
class Concave(Lasso):
    """A concave penalty has local minima; this finds the one below the Lasso's solution."""

    @abstractmethod
    def descent(self, design: Design, y: Array, weights: Reals | None = None) -> Descent:
        """Coordinate descent with this penalty."""

    def threshold_at(self, level: float) -> float:
        """The inverse of `level_at`."""
        return level

    def iterates(self, task: Task, level: float, start: Array | None) -> Iterates:
        if not level:
            yield from super().iterates(task, 0, None)
            return
        if start is None:
            for start, done in self.norm.penalised(
                task.y, self.threshold_at(level), START_TOL, None
            ):
                yield start, False
                if done:
                    break
        descent = self.descent(self.design, task.y, self.norm.weights)
        x = descent.x
        x[:] = start
        descent.aim(level, self.tol)
        while True:
            yield x, descent.advance(1)

    def path(self, task: Task, thresholds: Reals, design: Design, y: Array) -> Iterator[Array]:
        descent = self.descent(design, y)
        lassos = super().path(task, thresholds, design, y)
        for threshold, start in zip(thresholds, lassos, strict=True):
            descent.x[:] = start
            yield _rough_fit(task, descent, self.level_at(threshold))


@dataclass(eq=False, kw_only=True)
class Lp(Concave):
    """Minimises ||y - Phi x||^2 / 2 + penalty * sum_j |x_j|^p."""

    p: float = 0.5

    def __post_init__(self) -> None:
        self.p = checks.number("p", self.p, positive=True)
        if self.p >= 1:
            raise ValueError(f"p must be between 0 and 1, not {self.p}; p = 1 is method='lasso'.")
        super().__post_init__()

    def descent(self, design: Design, y: Array, weights: Reals | None = None) -> Descent:
        return Descent(design, y, weights, rule="lp", shape=self.p)

    def level(self, task: Task) -> float:
        log_factor = (self.p - 2) * np.log(task.scale) - self.p * self.log_unit
        return _rescale(self.penalty or 0, log_factor)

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

    def descent(self, design: Design, y: Array, weights: Reals | None = None) -> Descent:
        reach = _rescale(1, 2 * self.log_unit)
        return Descent(design, y, weights, rule="scad", shape=min(self.a, 1e50), reach=reach)


@dataclass(eq=False, kw_only=True)
class Bp(Method):
    """Minimises ||x||_1 subject to Phi x = y."""

    max_iter: int = 200
    tol: float = 1e-6

    takes = ("joint",)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.norm = MixedNorm(self.design, _caller_weights(self.design)[0], grouped=False)

    def fit(self, task: Task) -> Result:
        return _run(self, task, self.norm.interior(task.y, self.tol))


@dataclass(eq=False, kw_only=True)
class Bpdn(NeedsNoise):
    """Minimises ||x||_1 subject to ||y - Phi x|| <= epsilon."""

    max_iter: int = 10_000
    tol: float = 1e-6
    epsilon: float | None = None

    def __post_init__(self) -> None:
        if self.epsilon is not None:
            self.epsilon = checks.number("epsilon", self.epsilon)
            if self.noise_var is not None:
                raise ValueError("Give epsilon or noise_var, which sets it; not both.")
        super().__post_init__()
        self.norm = MixedNorm(self.design, _caller_weights(self.design)[0], self.fixed_blocks)

    def needs_noise(self) -> bool:
        return self.epsilon is None

    def fit(self, task: Task) -> Result:
        noise = self.noise(task) if self.epsilon is None else None
        if noise is None:
            radius = (self.epsilon or 0) / task.scale
        elif self.noise_var is None:
            radius = self.norm.radius_for(task.y, noise)
        else:
            radius = float(np.sqrt(task.y.size * noise))
        iterates = self.norm.constrained(task.y, radius, self.tol, _start(task))
        return _run(self, task, iterates, noise)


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


def _run(method: Method, task: Task, iterates: Iterates, noise: float | None = None) -> Result:
    stepper = _Stepper(iterates)

    def report() -> Result:
        return task.result(stepper.x, stepper.n_iter, stepper.converged, noise=noise)

    task.run(stepper, method.max_iter, report)
    return report()


def _rough_fit(task: Task, descent: Descent, level: float) -> Array:
    descent.aim(level, ROUGH_TOL)
    task.run(descent, descent.n_iter + ROUGH_STEPS)
    return descent.x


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
