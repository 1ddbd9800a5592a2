"""Check what the caller says of x and of the noise."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from divsbl._input import checks
from divsbl._input.problem import check_matrix
from divsbl._operators import Operator, wrap
from divsbl._operators.bases import named_basis
from divsbl._typing import Array, Reals


def check_scale(scale: Any, N: int) -> str | Reals:
    """Return `scale` as one of its words, or as N positive floats."""
    if isinstance(scale, str):
        return checks.choice("scale", scale, ("columns", "same"))
    sizes = checks.finite("scale", scale)
    if sizes.shape != (N,):
        raise ValueError(
            f"scale must be 'columns', 'same' or one size for each of the {N} unknowns; "
            f"its shape is {sizes.shape}."
        )
    if np.iscomplexobj(sizes) or (sizes <= 0).any():
        raise ValueError(f"scale must be real and above 0; it holds {sizes.min()}.")
    return sizes.astype(float)


def check_shape(shape: Any, N: int) -> tuple[int, ...]:
    """Return `shape` as a tuple of ints whose product is N."""
    given = (shape,) if isinstance(shape, Integral) else shape
    if not np.iterable(given) or isinstance(given, str):
        raise TypeError(f"shape must be a tuple of integers, not {shape!r}.")
    sides = tuple(checks.integer("Each side of shape", side) for side in given)
    if not sides or math.prod(sides) != N:
        raise ValueError(
            f"shape must have one entry for each of the {N} columns of Phi; "
            f"{sides} has {math.prod(sides)}."
        )
    return sides


def check_basis(basis: Any, sides: tuple[int, ...] | None, N: int, real: bool) -> Operator:
    """Return a basis other than "edges" as an (N, K) operator, for an x of shape `sides`."""
    if isinstance(basis, str):
        return named_basis(basis, sides or (N,))
    if sides is not None:
        raise ValueError("shape says nothing of the coefficients of your own basis; leave it out.")
    matrix = check_matrix(basis, "basis")
    if matrix.shape[0] != N:
        raise ValueError(
            f"basis must have one row for each of the {N} columns of Phi; its shape is "
            f"{matrix.shape}."
        )
    if real and matrix.dtype.kind == "c":
        raise ValueError("real=True needs a real basis.")
    if isinstance(matrix, np.ndarray):  # the result keeps it, and the caller may change theirs
        checks.memory("A copy of basis", 16 * matrix.size, "Pass it as a LinearOperator.")
        matrix = matrix.copy()
    return wrap(matrix, "basis")


def check_signs(y: Array, is_complex: bool) -> Array:
    """Return a binary y as -1 and 1. Under a complex Phi each part of y holds a sign."""
    if is_complex and not np.iscomplexobj(y):
        raise ValueError(
            "With likelihood='binary' and a complex Phi, y must be complex too, with the signs of "
            "the real and imaginary parts. If only the real part was measured, pass Phi.real."
        )
    parts = np.stack([y.real, y.imag]) if np.iscomplexobj(y) else y[None]
    is_one = parts == 1
    if not ((is_one | (parts == 0)).all() or (is_one | (parts == -1)).all()):
        raise ValueError(
            "With likelihood='binary', y must hold -1 and 1, or 0 and 1, or booleans; it holds "
            f"{np.array2string(np.unique(parts), threshold=4, edgeitems=2)}."
        )
    signs = np.where(is_one, 1.0, -1.0)
    return np.asarray(signs[0] + 1j * signs[1] if len(signs) == 2 else signs[0])
