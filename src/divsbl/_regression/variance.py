"""The posterior variance of a prediction, without a dense copy of a sparse X."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import linalg, sparse

from divsbl._input import checks
from divsbl._regression.samples import ShiftedMatrix, weigh
from divsbl._result import Result, State
from divsbl._typing import Array, Reals

# The entries of each dense piece that is made along the way.
SLAB = 2**19
# The side of the largest Gram matrix that is factored: 512 MiB, and about ten seconds.
LARGEST_SIDE = 2**13


def predicted_variance(fit: Result, Phi: Any, X: Any, X_mean: Array) -> Array:
    """Return the variance of ``(X - X_mean) @ x``, shaped as that product is."""
    problems = map(fit.signal, range(len(fit.n_iter))) if np.ndim(fit.n_iter) else [fit]
    variance = np.column_stack([_one_problem(one, Phi, X, X_mean) for one in problems]).clip(0)
    if fit.x.ndim == 1:
        return variance[:, 0]
    return np.array(np.broadcast_to(variance, (len(variance), fit.x.shape[1])))


def _one_problem(fit: Result, Phi: Any, X: Any, X_mean: Array) -> Array:
    state = fit._state
    assert isinstance(state, State)
    if fit.std is not None:
        std = fit.std.reshape(len(X_mean), -1)[:, 0]
        if state.variances is None or not state.scale:  # the model has no correlations
            return _squared_norms(X, X_mean, std)
        is_small = isinstance(Phi, np.ndarray) and len(X_mean) ** 2 <= 8 * SLAB
        is_plain = fit.coefficients is None and np.ndim(fit.noise_var) == 0
        if is_plain and not (is_small or state.is_correlated):
            return _through_gram(_whitened(fit, state, Phi), std, X, X_mean)
    return through_covariance(fit.covariance(Phi), X, X_mean)[:, 0]


def through_covariance(covariance: Array, X: Any, X_mean: Array) -> Array:
    """The same variances, (n_samples, T), from a covariance of shape (N, N) or (N, N, T)."""
    each = np.moveaxis(np.atleast_3d(covariance), -1, 0)
    slabs = (checks.numbers("X", X[rows]) - X_mean for rows in _slabs(*X.shape))
    parts = [[np.einsum("ij,ij->i", slab @ one, slab) for one in each] for slab in slabs]
    return np.asarray(np.concatenate(parts, axis=1).T.clip(0))


def _slabs(count: int, length: int) -> Iterator[slice]:
    """Cut `count` vectors of this `length` into pieces of about `SLAB` entries."""
    step = max(SLAB // length, 1)
    return (slice(first, min(first + step, count)) for first in range(0, count, step))


def _squared_norms(X: Any, mean: Array, weight: Reals) -> Array:
    """The squared norm of each row of ``(X - mean) * weight``."""
    if not sparse.issparse(X):
        return np.concatenate([(X[rows] - mean) ** 2 @ weight**2 for rows in _slabs(*X.shape)])
    stored = sparse.csr_array(X, copy=True)
    stored.sum_duplicates()
    stored.data *= stored.data - 2 * mean[stored.indices]
    return np.asarray(stored @ weight**2 + mean**2 @ weight**2)


def _whitened(fit: Result, state: State, Phi: Any) -> ShiftedMatrix:
    """Phi in the units in which the prior and the noise both have variance 1."""
    M, N = Phi.shape
    if not isinstance(Phi, ShiftedMatrix):
        Phi = ShiftedMatrix(Phi, np.zeros(M), np.zeros(N))
    columns, norms = fit._layout.columns, fit._layout.norms
    if norms is None:  # the solver took the exact ones
        squares = (Phi.A.multiply(Phi.A) if sparse.issparse(Phi.A) else Phi.A**2).sum(axis=0)
        squares += Phi.v * (Phi.v * (Phi.u @ Phi.u) - 2 * (Phi.u @ Phi.A))
        norms = np.sqrt(np.abs(squares[columns]))
    assert state.variances is not None
    gain = np.zeros(N)
    gain[columns] = np.sqrt(state.variances) / norms
    precision = 1 / np.broadcast_to(state.noise if state.row_noise is None else state.row_noise, M)
    A = weigh(Phi.A @ sparse.diags_array(gain), precision)
    return ShiftedMatrix(A, weigh(Phi.u, precision), Phi.v * gain)


def _gram(B: ShiftedMatrix) -> Array:
    """B'B, by sparse products where B is sparse."""
    A, side = sparse.csr_array(B.A) if sparse.issparse(B.A) else B.A, B.shape[1]
    half = B.u @ A - (B.u @ B.u) / 2 * B.v
    gram = np.empty((side, side), order="F")
    for part in _slabs(side, side):
        gram[:, part] = checks.numbers("X", A[:, part].T @ A).T
        gram[:, part] -= np.outer(half, B.v[part]) + np.outer(B.v, half[part])
    return gram


def _through_gram(B: ShiftedMatrix, std: Reals, X: Any, X_mean: Array) -> Array:
    """As with `Result.covariance`, which is S = (I + B'B)^-1 rescaled to a diagonal of std**2.

    Only the smaller Gram matrix is formed. With R its Cholesky factor, S = F F' for a tall B,
    where F = R^-1, and S = I - F F' for a wide one, where F = B' R^-1.
    """
    side, is_wide = min(B.shape), B.shape[0] < B.shape[1]
    if side > LARGEST_SIDE:
        return _squared_norms(X, X_mean, std)
    tall = B.H if is_wide else B
    gram = _gram(tall)
    # Without noise, the 1 can be lost in the rounding of the rest.
    gram[np.diag_indices(side)] += 1 + side * np.spacing(gram.diagonal())
    root = linalg.cholesky(gram, overwrite_a=True, check_finite=False)
    inverse = linalg.lapack.dtrtri(root, overwrite_c=True)[0]

    def pieces() -> Iterator[Array]:
        for part in _slabs(side, max(B.shape[1], X.shape[0])):
            yield tall @ inverse[:, part] if is_wide else inverse[:, part]

    diagonal = sum(np.einsum("ij,ij->i", F, F) for F in pieces())
    weight = std / np.sqrt(np.maximum(1 - diagonal, np.spacing(1)) if is_wide else diagonal)
    variance = np.zeros(X.shape[0])
    for F in pieces():
        F = F * weight[:, None]
        variance += np.square(X @ F - X_mean @ F).sum(axis=1)
    return _squared_norms(X, X_mean, weight) - variance if is_wide else variance
