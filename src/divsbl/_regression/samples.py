"""Turn weighted samples with an intercept into a plain problem y = Phi x + white noise."""

from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from divsbl._input import checks
from divsbl._operators import dense
from divsbl._typing import Array, Indices

# A sparse X with up to this many entries, zeros included, is centred as a dense array. Regression
# features are often correlated, which products serve poorly, so the limit is above `solve`'s.
DENSE_ENTRIES = 4 * dense.CHEAP


def check_weights(sample_weight: Any, n_samples: int) -> Array:
    """Return one weight for each sample."""
    if sample_weight is None:
        return np.ones(n_samples)
    weights = checks.finite("sample_weight", sample_weight)
    if weights.shape not in ((), (n_samples,)):
        raise ValueError(f"sample_weight must have shape ({n_samples},), not {weights.shape}.")
    if np.iscomplexobj(weights) or (weights < 0).any() or not weights.any():
        raise ValueError("sample_weight must be real, never negative and not all zero.")
    return np.broadcast_to(weights.astype(float), n_samples)


def distinct_samples(X: Any, y: Array, weights: Array) -> tuple[Any, Array, Array, Indices]:
    """Drop samples of no weight, merge copies that would mislead, and give weights a mean of 1.

    Where the features can fit every distinct sample exactly, a sample that appears twice is
    evidence of no noise at all. There its copies become one sample, with their total weight. With
    more distinct samples than that, copies are left alone: discrete data has them by chance.

    Also returns the new row of each given sample, or -1 if it was dropped.
    """
    weights = np.ldexp(weights, -np.frexp(weights.max())[1])  # so that their sums stay finite
    weighed, places = np.flatnonzero(weights), np.full(len(y), -1)
    places[weighed] = range(len(weighed))
    X, y, weights = _weighed(X, y, weights)
    most = X.shape[1] + 1
    may_repeat = len(np.unique(y.reshape(len(y), -1)[:, 0])) < min(len(y), most + 1)
    if may_repeat and len(copies := _group_copies(X, y, most)) > 1:
        X, y, weights = _merge(X, y, weights, copies)
        for place, rows in enumerate(copies):
            places[weighed[rows]] = place
    return X, y, weights / weights.mean(), places


def counted_samples(X: Any, y: Array, weights: Array) -> tuple[Any, Array, Array]:
    """Return each distinct sample once, with its total weight, so that weights are repeats."""
    X, y, weights = _weighed(X, y, weights)
    return _merge(X, y, weights, _group_copies(X, y, len(y)))


def _weighed(X: Any, y: Array, weights: Array) -> tuple[Any, Array, Array]:
    """Drop the samples of no weight."""
    X = sparse.csr_array(X) if sparse.issparse(X) else X
    kept = np.flatnonzero(weights)
    return (X, y, weights) if len(kept) == len(y) else (X[kept], y[kept], weights[kept])


def _merge(X: Any, y: Array, weights: Array, copies: list[list[int]]) -> tuple[Any, Array, Array]:
    kept, starts = [rows[0] for rows in copies], np.cumsum([0, *map(len, copies[:-1])])
    return X[kept], y[kept], np.add.reduceat(weights[list(chain(*copies))], starts)


def _group_copies(X: Any, y: Array, most: int) -> list[list[int]]:
    """The rows of each distinct sample, in an order that the rows' own does not affect.

    Empty if over `most` are distinct.
    """
    copies: dict[bytes, list[int]] = {}
    for i, target in enumerate(y):
        if isinstance(X, np.ndarray):
            parts = [X[i]]
        else:
            parts = [part[X.indptr[i] : X.indptr[i + 1]] for part in (X.indices, X.data)]
        copies.setdefault(b"".join(part.tobytes() for part in (target, *parts)), []).append(i)
        if len(copies) > most:
            return []
    return [copies[key] for key in sorted(copies)]


def weigh(A: Any, weights: Array) -> Any:
    """Return a copy of A with each row times the root of its weight."""
    root = np.sqrt(weights)
    return sparse.diags_array(root) @ A if sparse.issparse(A) else (A.T * root).T


def remove_intercept(A: Any, weights: Array) -> tuple[Any, Array]:
    """Return the weighted rows of A that an intercept cannot explain, and A's weighted mean.

    Centring leaves M rows with only M - 1 degrees of freedom, and the solver would take the empty
    one as evidence of no noise. A Householder reflection moves it to the first row, which is
    dropped. That comes to subtracting a point between the mean and the first row from the others.
    """
    M = A.shape[0]
    if M < 2:
        raise ValueError("An intercept needs at least 2 samples of positive weight; got 1 sample.")
    if sparse.issparse(A) and M * A.shape[1] <= DENSE_ENTRIES:
        A = A.toarray()
    mean, span = centre_of(A, weights)
    first, varies = checks.numbers("X", A[:1]).reshape(A.shape[1:]), span > 0
    share = np.sqrt(weights[0] / weights.sum())
    shift = mean + share / (1 + share) * (first - mean)
    if sparse.issparse(A):
        rows = weigh(A[1:], weights[1:]) @ sparse.diags_array(varies.astype(float))
        return ShiftedMatrix(rows, np.sqrt(weights[1:]), shift * varies), mean
    rows = A[1:] - shift
    rows *= varies
    np.multiply(rows.T, np.sqrt(weights[1:]), out=rows.T)
    return rows, mean


def centre_of(A: Any, weights: Array) -> tuple[Array, Array]:
    """Return each column's weighted mean, and its range, which is 0 if it is only rounding."""
    low, high = (checks.numbers("X", row).reshape(A.shape[1:]) for row in (A.min(0), A.max(0)))
    # The solver may scale a faint column up, so one that is constant but for rounding must be zero.
    varies = (high - low > 4 * np.spacing(np.abs(high))) & ~_is_float32_rounding(A, low, high)
    return np.where(varies, weights @ A / weights.sum(), low), (high - low) * varies


def _is_float32_rounding(A: Any, low: Array, high: Array) -> Array:
    """Which columns hold only a few neighbouring float32 values, as they are or as printed.

    A narrow range is no proof alone: the seconds of one minute since 1970 span less than that.
    """
    single = np.finfo(np.float32)
    narrow = np.atleast_1d((low < high) & (high - low <= 4 * float(single.eps) * np.abs(high)))
    for j in np.flatnonzero(narrow):
        values = np.unique(checks.numbers("X", A[:, [j]]) if A.ndim == 2 else A)
        rounded = values.clip(single.min, single.max).astype(np.float32)
        narrow[j] = ((rounded == values) | (rounded.astype(str).astype(float) == values)).all()
    return narrow.reshape(low.shape)


class ShiftedMatrix(LinearOperator):  # type: ignore[misc]
    """The real matrix ``A - outer(u, v)``, for a sparse A."""

    def __init__(self, A: Any, u: Array, v: Array) -> None:
        super().__init__(A.dtype, A.shape)
        self.A, self.u, self.v = A, u, v

    def _matmat(self, X: Array) -> Any:
        return self.A @ X - np.outer(self.u, self.v @ X)

    def __reduce__(self) -> tuple[Any, ...]:
        return ShiftedMatrix, (self.A, self.u, self.v)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Load a pickle of version 0.1.0, whatever SciPy's own attributes were then."""
        ShiftedMatrix.__init__(self, state["A"], state["u"], state["v"])

    def _adjoint(self) -> "ShiftedMatrix":
        return ShiftedMatrix(self.A.T, self.v, self.u)
