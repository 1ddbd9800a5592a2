"""The noise level for the methods that cannot learn their own.

With fewer measurements than unknowns, EM drives the noise of SBL and its relatives toward zero.
This estimate comes from cross-validating PC-SBL, the best predictor among them.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from divsbl._core import Design
from divsbl._task import Task
from divsbl._typing import Array
from divsbl.methods.base import Method
from divsbl.methods.bayes._reweighting import PatternCoupled
from divsbl.methods.validation import Folds

# No estimate goes lower, for a y of unit RMS: 140 dB.
LEAST = 1e-14
# Each round is some steps of PC-SBL, told a noise of SHARE of the last held-out error. A step
# moves the variances by about M / N, so a round has N / M of them, within these bounds.
FEWEST_STEPS, MOST_STEPS = 2, 30
SHARE = 0.25
# The rounds end when two of them leave over SETTLED of that error. But a training error under
# INTERPOLATING of it means that the variances are still far too large, and have more to give.
SETTLED = 0.9
INTERPOLATING = 1e-3
ROUNDS = 100
# PC-SBL fits its own rows too well, which overstates its leverage. Measured over many kinds of
# problem, the noise is seldom far under this share of the held-out error.
LEAST_SHARE = 0.3
# An estimate over this share of y's power may be signal that does not come in runs.
SUSPECT = 0.08


@dataclass(eq=False, kw_only=True)
class NeedsNoise(Method):
    """A method that takes the noise variance as given, and so may have to estimate it first."""

    def __post_init__(self) -> None:
        super().__post_init__()
        estimated = self.noise_var is None and self.needs_noise()
        self.folds = self.make_folds() if estimated else None

    def make_folds(self) -> Folds:
        return Folds(self.design)

    def needs_noise(self) -> bool:
        """Whether the other options leave the method in need of a noise variance."""
        return True

    @property
    def estimates(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("noise",) if self.noise_var is not None or self.needs_noise() else ()

    def noise(self, task: Task) -> float:
        """The stated or else the estimated noise variance, in the solver's units."""
        if task.noise_var is not None:
            return task.noise_var
        assert self.folds is not None
        return estimate_noise(task, self.folds)


def estimate_noise(task: Task, folds: Folds) -> float:
    """PC-SBL's estimate. It takes scattered entries for noise, so plain SBL checks a high one."""
    noise = _settled_noise(task, folds, coupling=1.0)
    return min(noise, _settled_noise(task, folds, coupling=0.0)) if noise > SUSPECT else noise


def _settled_noise(task: Task, folds: Folds, coupling: float) -> float:
    """Let the held-out error set the noise of the next fit, until that error stops falling.

    A fit of leverage h has errors near noise * (1 - h) on its own rows and noise / (1 - h) on
    others, so the estimate is the geometric mean of the two.
    """
    M, N = task.design.shape
    errors, steps = [np.inf, 1.0], min(max(N // M, FEWEST_STEPS), MOST_STEPS)

    def path(design: Design, y: Array) -> Iterator[Array]:
        iteration = PatternCoupled(design, y, 1e-9, coupling)
        gamma, mean = iteration.gamma, iteration.posterior.mean
        gamma[:] = design.shape[0] / design.shape[1]
        iteration.hasty = True
        for _ in range(ROUNDS):
            iteration.noise = SHARE * errors[-1]
            task.run(iteration, iteration.n_iter + steps)
            yield mean

    noise = 0.0
    for held_out, training in folds.scores(task, path):
        least = min(held_out, errors[-1])
        noise = max(np.sqrt(least * training), LEAST_SHARE * least)
        if least < LEAST or (least > SETTLED * errors[-2] and training > INTERPOLATING * least):
            break
        errors.append(least)
    return float(np.clip(noise, LEAST, 1))
