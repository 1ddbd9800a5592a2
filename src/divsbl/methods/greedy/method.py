"""The greedy rivals: OMP, Block-OMP and StructOMP. docs/methods.md has their options."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from math import inf

from divsbl._core import Design
from divsbl._input import checks
from divsbl._result import Result
from divsbl._task import Task
from divsbl._typing import Array
from divsbl.methods.greedy._greedy import BlockPursuit, Pursuit, StructuredPursuit
from divsbl.methods.noise import NeedsNoise

# An estimated noise under this is none at all.
NOISELESS = 1e-12


@dataclass(eq=False, kw_only=True)
class Omp(NeedsNoise):
    """Adds one column at a time, up to `sparsity` of them or until only noise is left."""

    max_iter: int = 100_000
    tol: float = 1e-10
    sparsity: int | None = None

    takes = ("noise_var", "joint")

    def __post_init__(self) -> None:
        if self.sparsity is not None:
            self.sparsity = min(checks.integer("sparsity", self.sparsity), self.design.n_given)
        super().__post_init__()

    def needs_noise(self) -> bool:
        return self.sparsity is None

    def fit(self, task: Task) -> Result:
        noise = self.noise(task) if self.needs_noise() else task.noise_var
        pursuit = self.start(task, noise or 0)
        if noise and self.folds is not None:
            _guard(pursuit, noise)

        def report() -> Result:
            return task.result(pursuit.solution(), pursuit.n_iter, pursuit.converged, noise=noise)

        task.run(pursuit, self.max_iter, report)
        return report()

    def start(self, task: Task, noise: float) -> Pursuit:
        """The rule of selection, told when to stop."""
        return Pursuit(self.design, task.y, self.sparsity or inf, noise, self.tol)


@dataclass(eq=False, kw_only=True)
class BlockOmp(Omp):
    """Adds one block at a time; `sparsity` counts blocks, and is cross-validated by default."""

    fixed_blocks = True
    default_L = 4

    def start(self, task: Task, noise: float) -> Pursuit:
        limit = self.sparsity or inf
        if self.folds is not None and noise > NOISELESS:
            path = partial(self.path, task, noise)
            limit, noise = self.folds.choose(task, path, len(self.design.starts) - 1), 0
        return BlockPursuit(self.design, task.y, limit, noise, self.tol)

    def path(self, task: Task, noise: float, design: Design, y: Array) -> Iterator[Array]:
        """The fits of 1, 2, ... blocks. A fold that has finished repeats its last."""
        pursuit = BlockPursuit(design, y, inf, 0, self.tol)
        _guard(pursuit, noise)
        for count in range(1, len(self.design.starts)):
            task.run(pursuit, count)
            yield pursuit.solution()


@dataclass(eq=False, kw_only=True)
class StructOmp(Omp):
    """Adds windows of three, and prefers those that extend or join the runs that it has."""

    complexity: float | None = None

    def __post_init__(self) -> None:
        if self.complexity is not None:
            self.complexity = checks.number("complexity", self.complexity, positive=True)
            if self.sparsity is not None:
                raise ValueError("Give sparsity or complexity, not both.")
        super().__post_init__()

    def needs_noise(self) -> bool:
        return self.complexity is None and super().needs_noise()

    def start(self, task: Task, noise: float) -> Pursuit:
        limit = self.complexity or self.sparsity or inf
        pursuit = StructuredPursuit(self.design, task.y, limit, noise, self.tol)
        pursuit.counts_runs = self.complexity is not None
        return pursuit


def _guard(pursuit: Pursuit, noise: float) -> None:
    """Skip columns through which noise would add more to x than a typical entry holds.

    Least squares on near-parallel columns would otherwise explode. With y at unit RMS, ||x||^2 is
    about M, shared among at most min(M, N) entries.
    """
    M, N = pursuit.design.shape
    pursuit.most_variance = min(2 * M / min(M, N) / noise, pursuit.most_variance)
