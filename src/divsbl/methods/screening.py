"""The base of the methods that choose their own settings, and the rows and columns they ignore."""

from abc import abstractmethod
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import svd

from divsbl._input.problem import block_labels, make_design
from divsbl._result import Result
from divsbl._task import Task
from divsbl._typing import Array
from divsbl.methods._rounding import are_rounding, faint_columns
from divsbl.methods.base import Method
from divsbl.methods.bayes._reweighting import Reweighting
from divsbl.methods.noise import estimate_noise
from divsbl.methods.validation import Folds, Validation

# Phi has a definite rank where its singular values drop by this factor.
GAP = 1e-3
# The steps of SBL after which the faint columns are judged.
PILOT_STEPS = 50


@dataclass(eq=False, kw_only=True)
class Screened(Method):
    """Leaves out the rows that hold nothing new and the columns that are rounding, then fits.

    Both depend on y, so each is done by a second solver on the smaller Phi, made when first needed.
    """

    @abstractmethod
    def fit_screened(self, task: Task, validation: Validation) -> Result:
        """Solve the problem that is left."""

    def needs_noise(self) -> bool:
        """Whether the other options leave the method to tell noise from signal."""
        return True

    def trusts_faint_columns(self) -> bool:
        """Whether a short column costs no more to use than a long one."""
        return True

    @property
    def estimates(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("noise",) if self.noise_var is not None or self.needs_noise() else ()

    def noise(self, validation: Validation) -> float:
        """The stated or else the estimated noise variance, in the solver's units."""
        stated = validation.task.noise_var
        return estimate_noise(validation) if stated is None else stated

    def fit(self, task: Task) -> Result:
        validation = Validation(task, self.folds)
        if self.needs_noise() and validation.has_idle_rows and self.on_range:
            basis, solver = self.on_range
            task.design = solver.design
            task.y, scale = solver.design.normalise(basis.conj().T @ task.y)
            task.scale *= scale
            return solver.fit(task)
        if self.trusts_faint_columns() and self.faint.any() and self.sees_rounding(validation):
            task.design = self.without_faint.design
            return self.without_faint.fit(task)
        return self.fit_screened(task, validation)

    @cached_property
    def folds(self) -> Folds:
        return Folds(self.design)

    @cached_property
    def faint(self) -> Array:
        return faint_columns(self.design)

    @cached_property
    def on_range(self) -> tuple[Array, Self] | None:
        """An orthonormal basis (M, rank) of Phi's range, and this method in those coordinates."""
        design = self.design
        U, s, _ = svd(design.matrix, full_matrices=False, check_finite=False)
        rank = np.count_nonzero(s > GAP**2 * s[0])
        if rank == len(U) or (s[rank:] > GAP * s[rank - 1]).any():
            return None
        live = design.matrix.any(axis=1)
        basis = U[:, :rank]
        if live.sum() == rank:  # only zero rows, so the others can stay as they are
            basis = np.equal.outer(np.arange(len(U)), np.flatnonzero(live)).astype(float)
        Phi = np.zeros((rank, design.n_given), design.dtype)
        Phi[:, design.columns] = basis.conj().T @ design.matrix * design.norms
        labels = block_labels(design.columns, design.starts, design.n_given)
        smaller = make_design(Phi, np.iscomplexobj(Phi), 1, labels, design.grouped)
        return basis, replace(self, design=smaller)

    def sees_rounding(self, validation: Validation) -> bool:
        """Whether SBL fits y about as well without the faint columns."""
        task = validation.task
        self.design.prepare_posteriors()
        pilot = Reweighting(self.design, task.y, 0)
        pilot.noise, pilot.gamma[:] = self.noise(validation), validation.first_variance
        task.run(pilot, PILOT_STEPS)
        return are_rounding(pilot.posterior, task.y)

    @cached_property
    def without_faint(self) -> Self:
        """This method with zeros for the faint columns. They keep their places in the blocks."""
        design = copy(self.design)
        # A huge norm turns whatever a prior says of these entries into zero in the caller's units.
        design.matrix[:, self.faint], design.norms[self.faint] = 0, np.finfo(float).max
        solver = replace(self, design=design)
        solver.faint = np.zeros_like(self.faint)
        return solver
