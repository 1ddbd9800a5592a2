"""Cross-validation along a path of ever closer fits, for any method that has such a path."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lstsq

from divsbl._core import Design
from divsbl._input.problem import block_labels
from divsbl._task import Task
from divsbl._typing import Array
from divsbl.methods._survey import Survey
from divsbl.methods.greedy._greedy import Pursuit
from divsbl.methods.penalised._descent import Descent

FOLDS = 5
# Once this many rows have been held out, further folds add cost but little evidence.
ENOUGH_ROWS = 200
# A search ends this many fits past the best, if the training error has fallen to OVERFIT of the
# best held-out error. Until then a plateau may yet give way to smaller entries of x.
PATIENCE = 4
OVERFIT = 0.25
# Under this share, times N / M, only a clear gain keeps it going. Such fits all but interpolate,
# and the wider Phi is, the more they cost and the less they differ.
INTERPOLATING = 1e-5
# Held-out errors within this factor of the least are as good as it.
NEARLY = 1.25
# An error over this share of y's power may be signal that the folds had too few rows to find.
SUSPECT = 0.08

# A residual under this share of ||y|| is rounding error, even in single-precision data.
EXACT = 2e-7
# The most columns that OMP spends on looking for such a fit.
EXACT_COLUMNS = 100
# Fits on a path of penalties stop at this tolerance or number of steps.
ROUGH_TOL = 1e-2
ROUGH_STEPS = 8

Path = Callable[[Design, Array], Iterator[Array]]


class Score(NamedTuple):
    """Mean squared errors of one fit on the path, over the rows held out and those trained on."""

    held_out: float
    training: float


@dataclass(frozen=True)
class Fold:
    design: Design  # of the training rows
    training: Array  # (M,) a mask of those rows


@dataclass
class Folds:
    """The splits of one Phi's rows. Each run of FOLDS rows sends one, at random, to each fold."""

    design: Design
    enough: int = ENOUGH_ROWS

    @cached_property
    def splits(self) -> list[Fold]:
        """There are none if the rows say nothing of one another, as when Phi is diagonal."""
        (M, N), Phi, splits = self.design.shape, self.design.matrix, []
        runs = np.tile(np.arange(FOLDS), (-(-M // FOLDS), 1))
        label = np.random.default_rng(0).permuted(runs, axis=1).ravel()[:M]
        blocks = block_labels(np.arange(N, dtype=np.intc), self.design.starts, N)
        for fold in range(min(FOLDS, -(-self.enough * FOLDS // M))):
            if (training := label != fold).any():
                rows = Design(Phi[training], 1, None, blocks)
                if Phi[~training].any(axis=0)[rows.columns].any():
                    splits.append(Fold(rows, training))
        return splits


@dataclass
class Validation:
    """What one y can say of the settings that suit it. Nothing is computed until it is needed."""

    task: Task
    folds: Folds

    @cached_property
    def survey(self) -> Survey:
        return surveyed(self.task)

    @property
    def has_idle_rows(self) -> bool:
        """Whether some rows only repeat what the others hold, noise and all."""
        return self.survey.rows < len(self.task.y) and not self.is_exact

    @property
    def variance(self) -> float:
        """The mean of |x_j|^2 that it takes to explain y."""
        M, N = self.task.design.shape
        return self.survey.variance or M / N

    @property
    def first_variance(self) -> float:
        """A prior with far more energy than y needs moves so slowly that it seems converged."""
        return self.survey.variance or min(1, 4 * self.variance)

    @property
    def most_columns(self) -> int:
        """Noise never lies in the span of so few columns."""
        return max(2 * self.survey.rows // 3, 1)

    @property
    def is_exact(self) -> bool:
        """Whether y has no noise."""
        return self.survey.fits_y or self.is_exact_by_omp

    @cached_property
    def is_exact_by_omp(self) -> bool:
        """Whether OMP finds y in the span of a few columns. The folds can miss that."""
        task = self.task
        pursuit = Pursuit(task.design, task.y, min(self.most_columns, EXACT_COLUMNS), 0, EXACT / 10)
        task.run(pursuit, len(task.y))
        return pursuit.misfit <= EXACT**2 * task.y.size

    def is_exact_by_lasso(self) -> bool:
        """A second and dearer look. OMP fails first on many entries of one size."""
        task, N = self.task, self.task.design.shape[1]
        if self.survey.rows > N:
            return False
        Phi, descent = task.design.matrix, Descent(task.design, task.y)
        top = np.linalg.norm(task.y.conj().T @ Phi, axis=0).max()
        for level in top * np.geomspace(0.3, 3e-3, 5):
            x = rough_fit(task, descent, level)
        columns = Phi[:, np.argsort(-np.linalg.norm(x, axis=1))[: self.most_columns]]
        residual = task.y - columns @ lstsq(columns, task.y, lapack_driver="gelsy")[0]
        return bool(np.linalg.norm(residual) <= EXACT * np.sqrt(task.y.size))

    def scores(self, path: Path) -> Iterator[Score]:
        """Score each fit x that ``path(design, y)`` yields, in step on every fold, if any."""
        if not (folds := self.folds.splits):
            return
        y, Phi = self.task.y, self.task.design.matrix
        paths = [path(f.design, np.asfortranarray(y[f.training])) for f in folds]
        training = np.array([f.training for f in folds], bool).T.ravel()
        masks = np.column_stack([~training, training])
        averages = masks / masks.sum(axis=0) / y.shape[1]
        for fits in zip(*paths, strict=True):
            x = [f.design.restore(fit, 1, 1) for f, fit in zip(folds, fits, strict=True)]
            fitted = (Phi @ np.hstack(x)).reshape(len(y), len(x), -1)
            errors = (np.abs(fitted - y[:, None]) ** 2).sum(axis=2)
            yield Score(*(errors.ravel() @ averages).tolist())

    def choose(self, path: Path, length: int) -> int:
        """How far to follow a path of `length` fits. If nothing can be scored, to its end.

        The least held-out error lies in a flat and noisy valley, so this is the middle of the
        fits around it that do nearly as well. A fit that leaves more of y than can be noise is out.
        """
        M, N = self.task.design.shape
        errors: list[float] = []
        for held_out, training in self.scores(path):
            errors.append(held_out if training <= self.survey.ceiling else np.inf)
            least, earlier = min(errors), min(errors[:-PATIENCE], default=np.inf)
            needed = NEARLY if training < INTERPOLATING * N / M * least else 1
            if earlier <= needed * least and training < OVERFIT * least < np.inf:
                break
        if min(errors, default=np.inf) == np.inf:
            return length
        best = int(np.argmin(errors))
        nearby = range(max(best - PATIENCE, 0), min(best + PATIENCE + 1, len(errors)))
        return 1 + round(np.mean([k for k in nearby if errors[k] <= NEARLY * errors[best]]))


def surveyed(task: Task) -> Survey:
    """Run a `Survey` of the task's y to its end."""
    survey = Survey(task.design, task.y)
    task.run(survey, 100)
    return survey


def rough_fit(task: Task, descent: Descent, level: float) -> Array:
    """Move `descent` most of the way to its fit at a new penalty."""
    descent.aim(level, ROUGH_TOL)
    task.run(descent, descent.n_iter + ROUGH_STEPS)
    return descent.x
