"""Check Phi, y and the blocks once, and hand them to the core."""

from typing import Any

import numpy as np

from divsbl._core import Design
from divsbl._input import checks
from divsbl._operators import Given, Matrix, wrap
from divsbl._typing import Array, Indices


def check_matrix(Phi: Any, name: str = "Phi", real: bool = False) -> Matrix:
    """Return Phi as a numeric (M, N) array, or as an `Operator` if it is sparse or implicit.

    The core checks that an array is finite, as it copies it. `real` says that x is.
    """
    is_operator = hasattr(Phi, "matvec") or hasattr(Phi, "tocsc")
    array = None if is_operator else checks.numbers(name, Phi)
    shape = Phi.shape if array is None else array.shape
    if len(shape) != 2 or 0 in shape:
        raise ValueError(f"{name} must have shape (M, N) with M, N >= 1, not {shape}.")
    if array is not None:
        return array
    checks.memory(
        f"The workspace for an operator of shape {Phi.shape}",
        100 * int(Phi.shape[0]) + 600 * int(Phi.shape[1]),  # less than any solve takes
        "Split the problem into parts.",
    )
    return wrap(Phi, name, real)


def check_room(shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    """Refuse a dense Phi whose workspace would pass the memory limit."""
    M, N = shape
    checks.memory(
        f"The workspace for a dense Phi of shape ({M}, {N})",
        (2 * M * N + min(M, N) ** 2) * (16 if dtype.kind == "c" else 8),
        'Only method="ep" can do without it: give that a LinearOperator or a sparse array.',
    )


def check_joint_room(Phi: Matrix, y: Array) -> None:
    """Refuse more joint signals than there is room for, before any copy of them is made."""
    (M, N), itemsize = Phi.shape, 16 if "c" in (Phi.dtype.kind, y.dtype.kind) else 8
    checks.memory(
        f"Solving a y of shape {y.shape} jointly",
        (2 * M + 4 * N) * y.shape[1] * itemsize,  # y, a residual, and x here and in the result
        "Pass fewer joint signals.",
    )


def check_signals(given: Any, shape: tuple[int, ...]) -> Array:
    """Return y as a numeric (M,) or (M, T) array, for a Phi of the given shape."""
    y, M = checks.numbers("y", given), shape[0]
    if y.ndim not in (1, 2) or y.size == 0 or len(y) != M:
        hint = ""
        if y.ndim == 2 and y.shape[1] == M:
            hint = " Each signal is a column: try y.T."
        elif y.shape[:1] == shape[1:]:
            hint = " Each measurement is a row of Phi: try Phi.T."
        raise ValueError(
            f"y must have shape ({M},) or ({M}, T) with T >= 1, to match Phi of shape {shape}; "
            f"not {y.shape}.{hint}"
        )
    return y


def check_groups(groups: Any, N: int) -> Indices:
    """Number the labels in `groups` from 0, in the order in which they first appear."""
    if np.ma.is_masked(groups):
        raise ValueError("groups has masked entries; every column of Phi needs a label.")
    given = np.asarray(groups, dtype=object)
    if given.shape != (N,):
        raise ValueError(
            f"groups must hold one label for each of the {N} columns of Phi, not {given.shape}."
        )
    seen: dict[Any, int] = {}
    try:
        labels = [seen.setdefault(label, len(seen)) for label in given]
        missing = any(label is None or label != label for label in seen)
    except TypeError as error:
        raise TypeError(f"groups must hold one number or string per column: {error}") from None
    if missing:
        raise ValueError("groups holds None or NaN; every column of Phi needs a label.")
    return np.array(labels, np.intc)


def make_design(
    Phi: Matrix,
    is_complex: bool,
    L: int,
    labels: Indices | None = None,
    grouped: bool = False,
    dense_up_to: float = np.inf,
) -> Design:
    """Prepare a checked Phi, in blocks of equal `labels` or else of L nonzero columns.

    A sparse array or an operator is made dense if it has at most `dense_up_to` entries.
    """
    M, N = Phi.shape
    dtype = np.dtype(complex if is_complex or Phi.dtype.kind == "c" else float)
    if isinstance(Phi, np.ndarray) or M * N <= dense_up_to:
        check_room(Phi.shape, dtype)
        Phi = np.asarray(Phi if isinstance(Phi, np.ndarray) else Phi.toarray(), dtype)
        if not Phi.flags.aligned or (Phi.strides[0] | Phi.strides[1]) % dtype.itemsize:
            Phi = Phi.copy()
    order = None if labels is None else np.argsort(labels, kind="stable").astype(np.intc)
    return Design(Phi, min(L, N), order, labels, grouped, dtype)


def make_plain_design(Phi: Matrix, is_complex: bool) -> Design:
    """Prepare a checked Phi as an operator in the caller's units, with every column kept."""
    operator = Given(wrap(Phi), np.ones(Phi.shape[1]))
    dtype = np.dtype(complex if is_complex or operator.is_complex else float)
    return Design(operator, Phi.shape[1], dtype=dtype)


def block_labels(columns: Indices, starts: Indices, N: int) -> Indices:
    """Labels for the caller's N columns from which `make_design` rebuilds the given blocks."""
    labels = np.zeros(N, np.intc)
    labels[columns] = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    return labels


def densify(design: Design) -> Design:
    """Return an operator's design as a matrix's, with the same columns and blocks."""
    labels = block_labels(design.columns, design.starts, design.n_given)
    norms = np.zeros(design.n_given)
    norms[design.columns] = design.norms
    Phi = Given(design.operator, norms)
    return make_design(Phi, design.dtype.kind == "c", 1, labels, design.grouped)
