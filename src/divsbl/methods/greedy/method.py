"""The greedy rivals: OMP, Block-OMP and StructOMP. docs/methods.md has their options."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from math import inf

import numpy as np

from divsbl._core import Design
from divsbl._input import checks
from divsbl._result import Result
from divsbl._task import Task
from divsbl._typing import Array
from divsbl.methods.greedy._greedy import BlockPursuit, Pursuit, StructuredPursuit
from divsbl.methods.screening import Screened
from divsbl.methods.validation import Validation

# An estimated noise under this is none at all.
NOISELESS = 1e-12
# A fit with this many times the energy that y calls for has magnified what it missed.
INFLATED = 3
# The residual can stall at this many times the estimated noise, while a rule that takes several
# columns at once takes useless ones. With T signals a stall is surer, by a factor of sqrt(T).
DOUBT = 1.5


@dataclass(eq=False, kw_only=True)
class Omp(Screened):
    """Adds one column at a time, up to `sparsity` of them or until only noise is left."""

    max_iter: int = 100_000
    tol: float = 1e-10
    sparsity: int | None = None

    takes = ("noise_var", "joint")
    # Whether a step takes columns on their neighbours' merit, which can use up the rows.
    takes_several = False

    def __post_init__(self) -> None:
        if self.sparsity is not None:
            self.sparsity = min(checks.integer("sparsity", self.sparsity), self.design.n_given)
        super().__post_init__()

    def needs_noise(self) -> bool:
        return self.sparsity is None

    def start(self, design: Design, y: Array, limit: float, noise: float) -> Pursuit:
        """The rule of selection, told when to stop."""
        return Pursuit(design, y, limit, noise, self.tol)

    def limit(self) -> float:
        """The stated bound on what the rule counts."""
        return self.sparsity or inf

    def fit_screened(self, task: Task, validation: Validation) -> Result:
        noise = self.noise(validation) if self.needs_noise() else task.noise_var
        if self.needs_noise() and self.noise_var is None:
            pursuit = self.automatic(validation, noise or 0)
        else:
            pursuit = self.start(self.design, task.y, self.limit(), noise or 0)

        def report() -> Result:
            x, sparsity = pursuit.solution(), self.sparsity_of(pursuit)
            return task.result(x, pursuit.n_iter, pursuit.converged, noise=noise, sparsity=sparsity)

        task.run(pursuit, self.max_iter, report)
        return report()

    def sparsity_of(self, pursuit: Pursuit) -> int | None:
        """The `sparsity` that stops where `pursuit` is."""
        return int(pursuit.spent)

    def automatic(self, validation: Validation, noise: float) -> Pursuit:
        """A pursuit that stops at an estimated `noise`, unless it fails on the way there."""
        task = validation.task
        start = partial(self.guarded, validation, noise)
        if not self.overfits(validation, noise):
            return start(self.design, task.y, inf, noise)

        def path(design: Design, y: Array) -> Iterator[Array]:
            pursuit = start(design, y, inf, 0)
            for limit in limits:
                while pursuit.spent < limit and not pursuit.converged:
                    task.run(pursuit, pursuit.n_iter + 1)
                yield pursuit.solution()

        limits = self.limits()
        count = validation.choose(path, len(limits))
        return start(self.design, task.y, limits[count - 1], 0)

    def limits(self) -> range:
        """The values of `sparsity` that cross-validation tries."""
        most = min(self.design.shape)
        return range(1, most + 1, -(-most // 40))

    def overfits(self, validation: Validation, noise: float) -> bool:
        """Whether stopping at `noise` inflates x, as when it misses the support."""
        task = validation.task
        if validation.survey.fits_y or not self.takes_several:
            return False
        pursuit = self.guarded(validation, noise, self.design, task.y, inf, noise)
        task.run(pursuit, self.max_iter)
        return bool(np.mean(np.abs(pursuit.solution()) ** 2) > INFLATED * validation.variance)

    def guarded(
        self,
        validation: Validation,
        noise: float,
        design: Design,
        y: Array,
        limit: float,
        target: float,
    ) -> Pursuit:
        """Skip columns through which `noise` would add more to x than a typical entry holds.

        Least squares on near-parallel columns would otherwise explode. The energy of x is shared
        among at most min(M, N) entries.
        """
        pursuit, (M, N) = self.start(design, y, limit, target), design.shape
        energy = validation.survey.variance * N or M
        pursuit.most_variance = min(2 * energy / min(M, N) / noise, pursuit.most_variance)
        pursuit.doubt = (DOUBT if self.takes_several else 1) * y.shape[1] ** 0.5
        return pursuit


@dataclass(eq=False, kw_only=True)
class BlockOmp(Omp):
    """Adds one block at a time; `sparsity` counts blocks, and is cross-validated by default."""

    fixed_blocks = True
    default_L = 4
    takes_several = True

    def start(self, design: Design, y: Array, limit: float, noise: float) -> Pursuit:
        return BlockPursuit(design, y, limit, noise, self.tol)

    def limits(self) -> range:
        return range(1, len(self.design.starts))

    def overfits(self, validation: Validation, noise: float) -> bool:
        # Blocks use up the rows so fast that the residual is no guide to noisy data.
        return noise > NOISELESS or super().overfits(validation, noise)


@dataclass(eq=False, kw_only=True)
class StructOmp(Omp):
    """Adds windows of three, and prefers those that extend or join the runs that it has."""

    complexity: float | None = None

    takes_several = True

    def __post_init__(self) -> None:
        if self.complexity is not None:
            self.complexity = checks.number("complexity", self.complexity, positive=True)
            if self.sparsity is not None:
                raise ValueError("Give sparsity or complexity, not both.")
        super().__post_init__()

    def needs_noise(self) -> bool:
        return self.complexity is None and super().needs_noise()

    def start(self, design: Design, y: Array, limit: float, noise: float) -> Pursuit:
        pursuit = StructuredPursuit(design, y, limit, noise, self.tol)
        pursuit.counts_runs = self.complexity is not None
        return pursuit

    def limit(self) -> float:
        return self.complexity or super().limit()

    def sparsity_of(self, pursuit: Pursuit) -> int | None:
        return super().sparsity_of(pursuit) if self.complexity is None else None
