"""The paper's Algorithm 1: with defaults that do not depend on units, and as its authors set it."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from divsbl._input import checks
from divsbl._result import Result, State
from divsbl._task import Task
from divsbl._typing import Array
from divsbl.methods._survey import Survey
from divsbl.methods.base import Method
from divsbl.methods.em._em import ASCENTS, CORRELATIONS, MAX_ITER, TOL, EmIteration
from divsbl.methods.validation import surveyed


@dataclass(eq=False, kw_only=True)
class Em(Method):
    """Algorithm 1. docs/usage.md describes the options."""

    max_iter: int = MAX_ITER
    tol: float = TOL
    correlation: str = "toeplitz"
    dual_ascent: str = "one-step"
    prune: float | None = None
    initial_gamma: ArrayLike | None = None
    initial_B: Any = None
    initial_noise_var: float | None = None
    initial_multipliers: ArrayLike = 0.0

    estimates = ("variance", "gamma", "noise")
    authors: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        sizes = np.diff(self.design.starts)
        checks.choice("correlation", self.correlation, CORRELATIONS)
        checks.choice("dual_ascent", self.dual_ascent, ASCENTS)
        if self.prune is not None:
            self.prune = checks.number("prune", self.prune)
        if self.initial_noise_var is not None:
            if self.noise_var is not None:
                raise ValueError("Give noise_var to fix the noise, or initial_noise_var; not both.")
            self.initial_noise_var = checks.number("initial_noise_var", self.initial_noise_var)
        self.first_deviation = self.first_B = None
        if self.initial_gamma is not None:
            gamma = _vector("initial_gamma", self.initial_gamma, self.design.n_given, 0)
            self.first_deviation = np.sqrt(gamma)
        if self.initial_B is not None:
            self.first_B = _pack(self.initial_B, sizes, self.design.dtype)
        multipliers = _vector("initial_multipliers", self.initial_multipliers, len(sizes), -0.499)
        self.first_nu = np.log1p(2 * multipliers)
        self.design.prepare_posteriors()

    def fit(self, task: Task) -> Result:
        iteration = EmIteration(
            self.design,
            task.y,
            Survey(self.design, task.y) if self.authors else surveyed(task),
            correlation=self.correlation,
            ascent=self.dual_ascent,
            dense=self.first_B is not None,
            authors=self.authors,
            noise=task.noise_var,
            prune=self.prune,
            tol=self.tol,
        )
        self.set_defaults(task, iteration)
        self.set_start(task, iteration)
        posterior = iteration.posterior

        def report() -> Result:
            state = State(r=posterior.r) if iteration.B is None else State(B=iteration.B)
            return task.posterior_result(posterior, iteration, state)

        task.run(iteration, self.max_iter, report)
        return report()

    def set_defaults(self, task: Task, iteration: EmIteration) -> None:
        """Keep the kernel's defaults, but apply a stated threshold to the caller's gamma."""
        if self.prune is not None:
            iteration.prune_unit[:] = task.scale / self.design.norms

    def set_start(self, task: Task, iteration: EmIteration) -> None:
        """Start from `init`, and then from each first value that the caller gave."""
        deviation, noise = iteration.posterior.deviation, self.initial_noise_var
        if start := task.start():
            # Pruning is for good, so every entry starts with some variance.
            size = np.abs(start.mean).max(axis=1)
            deviation[:] = np.hypot(np.minimum(size, 1e6), 0.3 * deviation)
        if self.first_deviation is not None:
            deviation[:] = task.to_solver(self.first_deviation)
        if noise is not None:
            iteration.noise = noise / task.scale / task.scale
        if self.first_B is not None and iteration.B is not None:
            iteration.B[:] = self.first_B
        iteration.nu[:] = self.first_nu


@dataclass(eq=False, kw_only=True)
class EmAuthors(Em):
    """Algorithm 1 with the authors' constants, which are absolute once y has a spread near 0.4."""

    max_iter: int = 800
    tol: float = 1e-4
    prune: float | None = 1e-2

    authors = True

    def set_defaults(self, task: Task, iteration: EmIteration) -> None:
        # Their x is ours times `unit`: they leave the columns alone, and scale y otherwise.
        spread = float(task.y.std(ddof=1)) if task.y.size > 1 else 0.0
        spread = spread if spread > 1e-8 else 1.0  # a constant y has its RMS instead
        rms = task.scale if 0.4 <= spread * task.scale <= 1 else 0.4 / spread
        iteration.prune_unit[:] = iteration.tol_unit[:] = rms / self.design.norms
        iteration.posterior.deviation[:] = self.design.norms / rms
        if self.noise_var is None:
            iteration.noise = 1e-3 / rms**2


def _vector(name: str, value: ArrayLike, size: int, minimum: float) -> Array:
    array = checks.finite(name, value)
    if array.shape not in ((), (size,)):
        raise ValueError(f"{name} must be one number or have shape ({size},), not {array.shape}.")
    if np.iscomplexobj(array) or (array < minimum).any():
        raise ValueError(f"{name} must be real and at least {minimum}; it holds {array.min()}.")
    return np.broadcast_to(array.astype(float), size)


def _pack(given: Any, sizes: Array, dtype: np.dtype[Any]) -> Array:
    """Check one matrix per block, or one whose leading corners serve all, and lay them in a row."""
    wanted = f"one matrix for each of the {len(sizes)} blocks, or one matrix for all"
    if not np.iterable(given) or isinstance(given, str):
        raise TypeError(f"initial_B must be {wanted}, not {given!r}.")
    matrices = [checks.finite("initial_B", B) for B in given]
    if all(B.ndim == 1 for B in matrices):
        whole = checks.finite("initial_B", given)
        shared = whole.shape == (sizes.max(initial=0),) * 2
        matrices = [whole[:n, :n] if shared else whole for n in sizes]
    if len(matrices) != len(sizes):
        raise ValueError(f"initial_B must be {wanted}, not {len(matrices)} matrices.")
    for i, (B, n) in enumerate(zip(matrices, sizes, strict=True)):
        if B.shape != (n, n):
            raise ValueError(f"initial_B must be ({n}, {n}) for block {i}, not {B.shape}.")
        if not np.can_cast(B.dtype, dtype, "same_kind"):
            raise ValueError("initial_B is complex, but Phi and y are real.")
        if not np.allclose(B, B.conj().T) or np.linalg.eigvalsh(B.astype(dtype))[0] <= 0:
            raise ValueError(f"initial_B must be Hermitian positive definite; block {i}'s is not.")
    return np.concatenate([np.empty(0), *(B.ravel("F") for B in matrices)])
