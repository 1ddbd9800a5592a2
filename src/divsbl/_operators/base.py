"""What the solvers need of a Phi that they do not hold as a matrix."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from divsbl._operators.norms import FEW_PROBES, estimate_norms, without_rounding
from divsbl._typing import Array, Reals

SLAB = 2**22  # entries of the unit vectors that `toarray` applies at once


class Operator(ABC):
    """A linear map. Subclasses define `product`, and whatever else they know without probing."""

    shape: tuple[int, int]
    is_complex: bool
    spread_is_exact: bool = False
    rounding: float = 0.0  # the relative error of a product, if it is worse than a double's

    @abstractmethod
    def product(self, x: Array, adjoint: bool) -> Array:
        """Phi @ x or Phi^H @ x as a new array, for a 2-D x that is complex only if Phi is."""

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(complex if self.is_complex else float)

    @property
    def is_thin(self) -> bool:
        """Whether most columns are known to rest on so few rows that each has a tau of its own."""
        return False

    def apply(self, x: Array, adjoint: bool = False) -> Array:
        """Phi @ x or Phi^H @ x for any 2-D x. A real operator may drop imaginary parts."""
        if self.is_complex or not np.iscomplexobj(x):
            return self.product(x, adjoint)
        parts = self.product(np.hstack([x.real, x.imag]), adjoint)
        return parts[:, : x.shape[1]] + 1j * parts[:, x.shape[1] :]

    def apply_scaled(self, x: Array, out: Array, adjoint: bool, weights: Reals) -> None:
        """Write either product with Phi diag(weights) into `out`. `weights` is (N, 1)."""
        if adjoint:
            np.multiply(self.apply(x, adjoint=True), weights, out=out)
        else:
            out[:] = self.apply(x * weights)

    def draw(self, rng: np.random.Generator, rows: int, columns: int) -> Array:
        """Standard normal probes of Phi's own type."""
        parts = rng.standard_normal((columns, rows * (1 + self.is_complex)))
        return (parts.view(complex) / np.sqrt(2) if self.is_complex else parts).T

    def probe(self, seed: int, count: int, adjoint: bool) -> Array:
        """Phi^H @ w or Phi @ w, for `count` standard normal w."""
        rows = self.shape[0] if adjoint else self.shape[1]
        return self.product(self.draw(np.random.default_rng(seed), rows, count), adjoint)

    @cached_property
    def row_sketch(self) -> Array:
        """(M,) one random product, in which equal rows have equal entries."""
        return self.probe(1, 1, adjoint=False)[:, 0]

    @cached_property
    def column_sketch(self) -> Array:
        """(N, FEW_PROBES) random adjoint products, whose covariance is Phi^H Phi."""
        return self.probe(2, FEW_PROBES, adjoint=True)

    def column_norms(self) -> Reals:
        """The norms, or estimates of them. A column that is mere rounding has a norm of zero."""
        norms = estimate_norms(self.column_sketch, self.probe)
        return without_rounding(norms, self.wobble)

    def wobble(self) -> Reals:
        """How far each entry of Phi^H w is from linear in w."""
        w = self.draw(np.random.default_rng(3), self.shape[0], 4)
        errors = self.product(w, adjoint=True) - self.product(0.7 * w, adjoint=True) / 0.7
        return np.asarray(np.abs(errors).max(axis=1))

    def spread(self, variances: Reals) -> Reals:
        """|Phi|^2 @ variances: the variance of Phi @ c, if the entries of c (N, T) are independent.

        This estimate from 64 draws of signs gives each deviation to about 9%.
        """
        rng, total = np.random.default_rng(4), np.zeros((self.shape[0], variances.shape[1]))
        for _ in range(64):
            c = np.sqrt(variances) * rng.choice([-1, 1], (len(variances), 1))
            total += np.abs(self.product(c, adjoint=False)) ** 2
        return total / 64

    def gram(self, weights: Reals) -> Array:
        """B^H B for B = Phi diag(weights), where `weights` is (N, 1). Cost: 2 N products."""
        N, step = self.shape[1], SLAB // max(self.shape) + 1
        out = np.empty((N, N), self.dtype, order="F")
        for first in range(0, N, step):
            columns = self.product(weights * np.eye(N, min(step, N - first), -first), adjoint=False)
            out[:, first : first + step] = weights * self.product(columns, adjoint=True)
        return out

    def toarray(self) -> Array:
        """Apply the operator, or its adjoint if that takes fewer calls, to the unit vectors."""
        (M, N), side = self.shape, min(self.shape)
        out, step = np.empty((max(M, N), side), self.dtype, order="F"), SLAB // max(M, N) + 1
        for first in range(0, side, step):
            units = np.eye(side, min(step, side - first), -first, order="F")
            out[:, first : first + step] = self.product(units, adjoint=M < N)
        matrix = out.conj().T if M < N else out
        matrix[:, without_rounding(np.abs(matrix).max(axis=0), self.wobble) == 0] = 0
        return matrix
