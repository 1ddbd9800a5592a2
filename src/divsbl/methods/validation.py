"""Cross-validation along a path of ever closer fits, for any method that has such a path."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from divsbl._core import Design
from divsbl._input.problem import block_labels
from divsbl._task import Task
from divsbl._typing import Array
from divsbl.methods.greedy._greedy import Pursuit

FOLDS = 5
# Once this many rows have been held out, further folds add cost but little evidence.
ENOUGH_ROWS = 200
# A search ends this many fits past the best, if the training error has fallen to OVERFIT of the
# best held-out error. Until then a plateau may yet give way to smaller entries of x.
PATIENCE = 4
OVERFIT = 0.25
# Held-out errors within this factor of the least are as good as it.
NEARLY = 1.25

# A residual under this share of ||y|| is rounding error, even in single-precision data.
EXACT = 2e-7
# The most columns spent on looking for such a fit. Larger problems have rows enough for the folds.
EXACT_COLUMNS = 100

Path = Callable[[Design, Array], Iterator[Array]]


class Score(NamedTuple):
    """Mean squared errors of one fit on the path, over the rows held out and those trained on."""

    held_out: float
    training: float


@dataclass(frozen=True)
class Fold:
    design: Design  # of the training rows
    training: Array  # (M,) a mask of those rows


class Folds:
    """The splits of one Phi's rows. Each run of FOLDS rows sends one, at random, to each fold.

    There are none if the rows say nothing of one another, as when there is only one, or Phi is
    diagonal. Then nothing tells y from noise, and every method fits it as closely as it can.
    """

    def __init__(self, design: Design, enough: int = ENOUGH_ROWS) -> None:
        M, N = design.shape
        self.folds: list[Fold] = []
        runs = np.tile(np.arange(FOLDS), (-(-M // FOLDS), 1))
        label = np.random.default_rng(0).permuted(runs, axis=1).ravel()[:M]
        blocks = block_labels(np.arange(N, dtype=np.intc), design.starts, N)
        for fold in range(min(FOLDS, -(-enough * FOLDS // M))):
            training = label != fold
            if training.any() and N:
                rows = Design(design.matrix[training], 1, None, blocks)
                if design.matrix[~training].any(axis=0)[rows.columns].any():
                    self.folds.append(Fold(rows, training))

    def scores(self, task: Task, path: Path) -> Iterator[Score]:
        """Score each fit x that ``path(design, y)`` yields, in step on every fold.

        There are no scores if y has no noise, since the closest fit is then the best.
        """
        if not self.folds or is_exact(task):
            return
        paths = [path(f.design, np.asfortranarray(task.y[f.training])) for f in self.folds]
        training = np.array([f.training for f in self.folds], bool).T.ravel()
        masks = np.column_stack([~training, training])
        averages = masks / masks.sum(axis=0) / task.y.shape[1]
        for fits in zip(*paths, strict=True):
            x = [f.design.restore(fit, 1, 1) for f, fit in zip(self.folds, fits, strict=True)]
            fitted = (task.design.matrix @ np.hstack(x)).reshape(len(task.y), len(x), -1)
            errors = (np.abs(fitted - task.y[:, None]) ** 2).sum(axis=2)
            yield Score(*(errors.ravel() @ averages).tolist())

    def choose(self, task: Task, path: Path, length: int) -> int:
        """How far to follow a path of `length` fits.

        The least held-out error lies in a flat and noisy valley, so this is the middle of the
        fits around it that do nearly as well.
        """
        errors: list[float] = []
        for held_out, training in self.scores(task, path):
            errors.append(held_out)
            if min(errors) not in errors[-PATIENCE:] and training < OVERFIT * min(errors):
                break
        if not errors:
            return length
        best = int(np.argmin(errors))
        nearby = range(max(best - PATIENCE, 0), min(best + PATIENCE + 1, len(errors)))
        return 1 + round(np.mean([k for k in nearby if errors[k] <= NEARLY * errors[best]]))


def is_exact(task: Task) -> bool:
    """Whether OMP finds y in the span of fewer columns than it has rows, as noise never is.

    Folds can miss this, where the rows that they lack make the difference.
    """
    columns = min(max(2 * len(task.y) // 3, 1), EXACT_COLUMNS)
    pursuit = Pursuit(task.design, task.y, columns, 0, EXACT / 10)
    task.run(pursuit, len(task.y))
    return pursuit.misfit <= EXACT**2 * task.y.size
