"""An intercept as one more column of Phi, for a likelihood that cannot integrate it out."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from divsbl._input.model import check_basis, check_scale, check_shape
from divsbl._input.problem import check_groups
from divsbl._operators import Operator
from divsbl._regression.samples import DENSE_ENTRIES, ShiftedMatrix, centre_of
from divsbl._typing import Array


def pad(X: Any, width: int) -> Any:
    """Append columns of zeros to X, up to this `width`."""
    if not sparse.issparse(X):
        return np.pad(X, ((0, 0), (0, width - X.shape[1])))
    return sparse.csr_array((X.data, X.indices, X.indptr), shape=(X.shape[0], width))


def with_intercept(
    X: Any, weights: Array, signs: Array, options: dict[str, Any]
) -> tuple[Any, Array, dict[str, Any]]:
    """Centre X, and append one constant column for each of `signs`.

    Returns that Phi, the `offset` for which ``Phi = pad(X, len(offset)) - offset``, and the
    `options` of `solve` that the new columns change.
    """
    M, N = X.shape
    if sparse.issparse(X) and M * N <= DENSE_ENTRIES:
        X = X.toarray()
    mean, span = centre_of(X, weights)
    extra, changed = _extend(options, N, len(signs))
    offset = np.concatenate([mean, np.zeros(extra)])
    X = pad(X, N + extra)
    kept = np.append(span > 0, np.ones(extra))
    # The constant is as large as the widest feature's range, so a prior in their units is broad.
    offset[N : N + len(signs)] = -(span.max() or 1) * signs
    if sparse.issparse(X):
        Phi = ShiftedMatrix(X @ sparse.diags_array(kept), np.ones(M), offset * kept)
        return Phi, offset, changed
    X -= offset
    X *= kept
    return X, offset, changed


def _extend(options: dict[str, Any], N: int, count: int) -> tuple[int, dict[str, Any]]:
    """How many columns to add for `count` constants, and the options that then change."""
    changed: dict[str, Any] = {}
    sides = None if options["shape"] is None else check_shape(options["shape"], N)
    basis = options["basis"]
    if basis is not None and not (isinstance(basis, str) and basis == "edges"):
        basis = check_basis(basis, sides, N, real=True)
        changed |= {"basis": _Beside(basis, count, adjoint=False), "shape": None}
        N = basis.shape[1]
    elif sides is not None:  # a grid grows by whole slices, which are zero but for the constants
        slices = -(-count // (N // sides[0]))
        changed["shape"], count = (sides[0] + slices, *sides[1:]), slices * (N // sides[0])
    if options["groups"] is not None:
        labels = check_groups(options["groups"], N)
        changed["groups"] = np.append(labels, [labels.max() + 1] * count)
    if not isinstance(options["scale"], str | None):
        changed["scale"] = np.pad(check_scale(options["scale"], N), (0, count), "maximum")
    return count, changed


class _Beside(LinearOperator):  # type: ignore[misc]
    """A basis, or its adjoint, that leaves `count` further entries as they are."""

    def __init__(self, basis: Operator, count: int, adjoint: bool) -> None:
        super().__init__(float, tuple(np.add(basis.shape, count)[:: -1 if adjoint else 1]))
        self.basis, self.count, self.is_adjoint = basis, count, adjoint

    def _matmat(self, X: Array) -> Array:
        return np.vstack([self.basis.apply(X[: -self.count], self.is_adjoint), X[-self.count :]])

    def _adjoint(self) -> "_Beside":
        return _Beside(self.basis, self.count, not self.is_adjoint)
