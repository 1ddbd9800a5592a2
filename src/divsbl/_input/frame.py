"""Restate the caller's problem as a plain one: y = Phi c + white noise, with no idle rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from divsbl._input import checks
from divsbl._input.noise import whitener
from divsbl._input.problem import check_room
from divsbl._input.rows import EMPTY, find_originals
from divsbl._operators import Matrix, Operator, compose, stack_parts, wrap
from divsbl._operators.wrap import Sparse
from divsbl._typing import Array


@dataclass(eq=False)
class Frame:
    """The steps from the caller's Phi and y to the solver's, in order. Each may be absent."""

    shape: tuple[int, int]  # of the caller's Phi
    real: bool = False  # x is real
    noise_var: Array | None = None  # (M,) or (M, M), as stated
    basis: Operator | None = None

    # `restate` fills these.
    whitener: Operator | None = None
    is_stacked: bool = False  # the real parts of the rows stand above their imaginary parts
    originals: Array | None = None  # of those rows: see `find_originals`

    def restate(self, Phi: Matrix, y: Array, drop_copies: bool) -> tuple[Matrix, Array]:
        """Settle the steps for this Phi and y, and return the plain problem."""
        self.is_stacked = self.real and "c" in (Phi.dtype.kind, y.dtype.kind)
        if self.noise_var is not None or self.is_stacked:
            checks.memory(f"A copy of y of shape {y.shape}", 32 * y.size, "Pass fewer signals.")
        if isinstance(Phi, np.ndarray):
            columns = max(Phi.shape[1], self.basis.shape[1] if self.basis else 0)
            check_room((len(Phi) * (1 + self.is_stacked), columns), Phi.dtype)
            checks.finite("Phi", Phi)
        if self.noise_var is not None:
            self.whitener = whitener(self.noise_var)
        signals = y.reshape(len(y), -1)
        Phi, signals = self._mix_rows(Phi), np.asarray(self._mix_rows(signals))
        # The default method finds the idle rows of an array itself, but stacking makes new ones.
        if self.is_stacked or (drop_copies and isinstance(Phi, Operator)):
            self.originals = find_originals(wrap(Phi), signals, drop_copies)
        signals = signals[self.kept]
        return self._finish(Phi), signals if y.ndim == 2 else signals[:, 0]

    def plain_matrix(self, Phi: Matrix) -> Matrix:
        """Take the caller's Phi through the same steps again."""
        return self._finish(self._mix_rows(Phi))

    def plain_rows(self, name: str, values: Any) -> Array:
        """Turn one value for each of the caller's rows into one for each of the solver's."""
        given, M = checks.numbers(name, values), self.shape[0]
        if given.shape != (M,):
            raise ValueError(f"{name} must hold one number for each of the {M} rows.")
        return np.tile(given, 1 + self.is_stacked)[self.kept]

    @property
    def is_idle(self) -> bool:
        """Whether the caller's problem was plain already."""
        is_same = self.whitener is None and self.originals is None and self.basis is None
        return is_same and not self.is_stacked

    @property
    def kept(self) -> Array | slice:
        """The whitened and stacked rows that the solver sees."""
        if self.originals is None:
            return slice(None)
        return np.flatnonzero(self.originals == np.arange(len(self.originals)))

    @property
    def parts(self) -> int:
        """How many of the solver's rows share the noise variance of one of the caller's."""
        if self.is_stacked and self.originals is not None:
            return 1 if (np.split(self.originals, 2)[1] == EMPTY).all() else 2
        return 1 + self.is_stacked

    @property
    def mixes_rows(self) -> bool:
        """Whether each of the solver's rows draws on many of the caller's."""
        return not (self.whitener is None or isinstance(self.whitener, Sparse))

    def restore_outliers(self, p_outlier: Array) -> Array:
        """Return the solver's `p_outlier` for the caller's rows."""
        if self.originals is not None:
            whole = np.zeros((len(self.originals) + 1, *p_outlier.shape[1:]))
            whole[self.kept] = p_outlier
            p_outlier = whole[self.originals]  # EMPTY picks the spare row of zeros
        return np.asarray(np.max(np.split(p_outlier, 1 + self.is_stacked), axis=0))

    def _mix_rows(self, A: Matrix) -> Matrix:
        A = A if self.whitener is None else compose(self.whitener, A)
        return stack_parts(A) if self.is_stacked else A

    def _finish(self, Phi: Matrix) -> Matrix:
        if self.originals is not None:
            pick = scipy.sparse.eye_array(Phi.shape[0], format="csr")[self.kept]
            Phi = compose(wrap(pick), Phi)
        return Phi if self.basis is None else _in_basis(Phi, self.basis)


def _in_basis(Phi: Matrix, basis: Operator) -> Matrix:
    """Return Phi @ basis. A basis vector that Phi cannot see leaves rounding, which is cleared."""
    product = compose(Phi, basis)
    if isinstance(Phi, np.ndarray) and isinstance(product, np.ndarray):
        # A row as large as Phi's, but random, shows what each column comes to if nothing cancels.
        random = basis.draw(np.random.default_rng(0), basis.shape[0], 4)
        uncancelled = basis.product(np.abs(Phi).max(axis=0)[:, None] * random, adjoint=True)
        product[:, np.abs(product).max(axis=0) < 1e-13 * np.abs(uncancelled).max(axis=1)] = 0
    return product
