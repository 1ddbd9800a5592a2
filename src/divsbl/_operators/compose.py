"""Make one matrix of others. Arrays stay arrays, and sparse arrays stay sparse where they can."""

from functools import cached_property
from typing import TypeAlias

import numpy as np
import scipy

from divsbl._operators.base import Operator
from divsbl._operators.wrap import Sparse, wrap
from divsbl._typing import Array

Matrix: TypeAlias = Array | Operator


def compose(left: Matrix, right: Matrix) -> Matrix:
    """Return left @ right. It is an array if either is one, since the other is then a factor."""
    with np.errstate(invalid="ignore", over="ignore"):  # the core refuses what is not finite
        if isinstance(right, np.ndarray):
            return wrap(left).apply(right.astype(np.result_type(right, float), copy=False))
        if isinstance(left, np.ndarray):
            rows = left.astype(np.result_type(left, float), copy=False)
            return right.apply(rows.conj().T, adjoint=True).conj().T
    if isinstance(left, Sparse) and isinstance(right, Sparse):
        return Sparse(left.matrix @ right.matrix)
    return Product(left, right)


def stack_parts(Phi: Matrix) -> Matrix:
    """Return the real part of Phi above its imaginary part."""
    if isinstance(Phi, np.ndarray):
        return np.concatenate([Phi.real, Phi.imag])
    if isinstance(Phi, Sparse):
        return Sparse(scipy.sparse.vstack([Phi.matrix.real, Phi.matrix.imag]))
    return Stacked(Phi)


class Product(Operator):
    """One operator after another."""

    def __init__(self, left: Operator, right: Operator) -> None:
        self.left, self.right = left, right
        self.shape = (left.shape[0], right.shape[1])
        self.is_complex = left.is_complex or right.is_complex
        self.rounding = max(left.rounding, right.rounding)

    def product(self, x: Array, adjoint: bool) -> Array:
        first, second = (self.left, self.right) if adjoint else (self.right, self.left)
        return second.apply(first.apply(x, adjoint), adjoint)

    @cached_property
    def row_sketch(self) -> Array:
        return self.left.apply(self.right.row_sketch[:, None])[:, 0]


class Stacked(Operator):
    """The real and the imaginary parts of an operator's output, for a real x."""

    def __init__(self, Phi: Operator) -> None:
        self.Phi, self.is_complex, self.rounding = Phi, False, Phi.rounding
        self.shape = (2 * Phi.shape[0], Phi.shape[1])

    def product(self, x: Array, adjoint: bool) -> Array:
        if not adjoint:
            y = self.Phi.product(x, adjoint=False)
            return np.concatenate([y.real, y.imag])
        real, imaginary = np.split(x, 2)
        y = real + 1j * imaginary if self.Phi.is_complex else real
        return self.Phi.product(y, adjoint=True).real
