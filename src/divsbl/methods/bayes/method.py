"""The Bayesian rivals: SBL, BSBL, PC-SBL and Burst PC-SBL. docs/methods.md has their options."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from divsbl._core import Gaussian
from divsbl._input import checks
from divsbl._result import Result, State
from divsbl._task import Task
from divsbl._typing import Reals
from divsbl.methods.bayes._reweighting import Blockwise, Burst, PatternCoupled, Reweighting
from divsbl.methods.bayes._sequential import Sequential
from divsbl.methods.noise import LEAST
from divsbl.methods.screening import Screened
from divsbl.methods.validation import Folds, Validation

# With more variances than measurements, SBL overfits even at the true noise. It does better told
# this many times the estimate.
MARGIN = 1.5
# With little noise Tipping-Faul fills up with wrong columns, so it starts from its fits at these.
ROUGH_NOISES = (1e-1, 3e-2, 1e-2)


@dataclass(eq=False, kw_only=True)
class Bayesian(Screened):
    """A rule that learns the variances of a Gaussian prior."""

    max_iter: int = 50_000
    tol: float = 1e-4

    estimates = ("variance", "gamma", "noise")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.design.prepare_posteriors()

    def reweight(self, validation: Validation, iteration: Reweighting, noise: float) -> Result:
        """Start `iteration`, and run it to the end."""
        task = validation.task
        iteration.noise, iteration.gamma[:] = noise, self.first_gamma(validation, noise)
        posterior = iteration.posterior

        def report() -> Result:
            r = posterior.r if isinstance(iteration, Blockwise) else None
            return task.posterior_result(posterior, iteration, State(r=r))

        task.run(iteration, self.max_iter, report)
        return report()

    def first_gamma(self, validation: Validation, noise: float) -> Reals:
        """Equal variances, or the second moments of `init`. None is zero, which would stay so."""
        if not (start := validation.task.start()):
            return np.full(self.design.shape[1], validation.first_variance, float)
        moments: Reals = (np.abs(start.mean) ** 2).mean(axis=1)
        if start.variance is not None:
            moments += start.variance
        return np.maximum(moments, 0.1 * noise + 1e-14)


@dataclass(eq=False, kw_only=True)
class Sbl(Bayesian):
    """One variance per entry."""

    update: str = "em"

    def __post_init__(self) -> None:
        checks.choice("update", self.update, ("em", "tipping-faul"))
        super().__post_init__()

    @cached_property
    def folds(self) -> Folds:
        # Tipping-Faul is picked for speed, and a full estimate would cost five times the fit.
        return Folds(self.design) if self.update == "em" else Folds(self.design, enough=32)

    def noise(self, validation: Validation) -> float:
        M, N = self.design.shape
        return super().noise(validation) * (MARGIN if self.noise_var is None and M < N else 1)

    def fit_screened(self, task: Task, validation: Validation) -> Result:
        noise = self.noise(validation)
        if self.update == "em":
            return self.reweight(validation, Reweighting(self.design, task.y, self.tol), noise)
        iteration, (M, N) = Sequential(self.design, task.y, noise, self.tol), self.design.shape
        if start := task.start():
            iteration.start(start.mean.any(axis=1) * self.first_gamma(validation, 0))
        elif validation.survey.variance and N <= M:
            # Where entries cancel, no column raises the evidence alone.
            iteration.start(self.first_gamma(validation, 0))
        elif self.noise_var is None and M < N and noise < ROUGH_NOISES[-1] / 3:
            gamma = np.zeros(N)
            for level in ROUGH_NOISES:
                rough = Sequential(self.design, task.y, level, 1e-2)
                rough.start(gamma)
                task.run(rough, self.max_iter)
                gamma = rough.gamma
            iteration.start(gamma)
        posterior = Gaussian(self.design, task.y.shape[1])

        def report() -> Result:
            posterior.deviation[:] = np.sqrt(iteration.gamma)
            posterior.infer(task.y, iteration.noise)
            return task.posterior_result(posterior, iteration)

        task.run(iteration, self.max_iter, report)
        return report()


@dataclass(eq=False, kw_only=True)
class Bsbl(Bayesian):
    """One variance per block, and one AR(1) correlation for all. It learns its own noise."""

    update: str = "bo"
    correlation: str = "toeplitz"
    prune: float = 0.1

    fixed_blocks = True
    default_L = 8

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.choice("update", self.update, ("bo", "em"))
        checks.choice("correlation", self.correlation, ("toeplitz", "none"))
        self.prune = checks.number("prune", self.prune)

    def fit_screened(self, task: Task, validation: Validation) -> Result:
        iteration = Blockwise(
            self.design,
            task.y,
            self.tol,
            bound=self.update == "bo",
            correlated=self.correlation == "toeplitz",
            learn_noise=task.noise_var is None,
            prune=self.prune,
        )
        noise = task.noise_var
        if noise is None:  # EM lowers the noise too slowly to find that there is none
            iteration.ceiling = LEAST if validation.is_exact else validation.survey.ceiling
            noise = min(iteration.ceiling, 1e-2)
        return self.reweight(validation, iteration, noise)

    def first_gamma(self, validation: Validation, noise: float) -> Reals:
        starts = self.design.starts
        totals = np.add.reduceat(super().first_gamma(validation, noise), starts[:-1])
        return np.repeat(totals / np.diff(starts), np.diff(starts))


@dataclass(eq=False, kw_only=True)
class PcSbl(Bayesian):
    """Each entry's precision is coupled to its two neighbours'."""

    coupling: float = 1.0

    def __post_init__(self) -> None:
        self.coupling = checks.number("coupling", self.coupling)
        if self.coupling > 1:
            raise ValueError(f"coupling must be from 0 to 1, not {self.coupling}.")
        super().__post_init__()

    def fit_screened(self, task: Task, validation: Validation) -> Result:
        iteration = PatternCoupled(self.design, task.y, self.tol, self.coupling)
        return self.reweight(validation, iteration, self.noise(validation))


@dataclass(eq=False, kw_only=True)
class BurstPcSbl(Bayesian):
    """Each entry borrows its own precision or a neighbour's."""

    def fit_screened(self, task: Task, validation: Validation) -> Result:
        return self.reweight(
            validation, Burst(self.design, task.y, self.tol), self.noise(validation)
        )
