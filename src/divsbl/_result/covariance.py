"""The posterior covariance of a result, rebuilt on demand by the posterior kernel.

The correlations are those of a Gaussian prior that the method saved. They are rescaled to the
deviations that it reported, which for the default method are not quite that Gaussian's.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from divsbl._core import Design, Gaussian
from divsbl._input.frame import Frame
from divsbl._input.problem import block_labels, check_matrix, make_design
from divsbl._operators import Given, Operator, UnitColumns, dense
from divsbl._parallel.threads import is_small, one_blas_thread
from divsbl._result.state import Layout, State
from divsbl._typing import Array, Reals

# Each entry takes one run of conjugate gradients, so past this many even a huge Phi is factored.
MOST_SOLVES = 1000


class Factors(NamedTuple):
    """A covariance in the caller's order: root root^H - Z Z^H, or Z Z^H if there is no root."""

    root: Any  # sparse, with one row for each of the caller's unknowns
    Z: Array


def check_indices(indices: Any, N: int) -> Array:
    """Return the entries that `indices` picks from N, as a vector of ints."""
    key = slice(None) if indices is None else indices
    try:
        wanted = np.atleast_1d(np.arange(N)[list(key) if isinstance(key, tuple) else key])
        if wanted.ndim == 1:
            return wanted
    except (IndexError, TypeError):
        pass
    raise ValueError(f"indices must pick from the {N} entries of x, as 1-D; not {indices!r}.")


def rebuild_design(
    Phi: Any, frame: Frame | None, layout: Layout, states: Sequence[State], dtype: Any, count: int
) -> Design:
    """Prepare the caller's Phi as the solver had it, for the covariance of `count` entries."""
    Phi = check_matrix(Phi, real=frame is not None and frame.real)
    shape = layout.shape if frame is None else frame.shape
    if Phi.shape != shape:
        raise ValueError(f"Phi must be the {shape} matrix that was solved, not {Phi.shape}.")
    Phi = Phi if frame is None else frame.plain_matrix(Phi)
    if isinstance(Phi, Operator) and layout.norms is not None:
        norms = np.zeros(Phi.shape[1])
        norms[layout.columns] = layout.norms
        Phi = Given(Phi, norms)
    labels = block_labels(layout.columns, layout.starts, layout.shape[1])
    can_solve = count <= MOST_SOLVES and not any(state.is_correlated for state in states)
    dense_up_to = dense.AFFORDABLE if can_solve else np.inf
    design = make_design(Phi, dtype.kind == "c", 1, labels, dense_up_to=dense_up_to)
    if not np.array_equal(design.columns, layout.columns):
        raise ValueError("Phi must be the matrix that was solved; its zero columns differ.")
    return design


def picking(wanted: Array, N: int, basis: Operator | None) -> Any:
    """The rows, sparse or dense, that make ``x[wanted]`` from the solver's unknowns."""
    pick = scipy.sparse.eye_array(N, format="csr")[wanted]
    if basis is None or not len(wanted):
        return pick
    return basis.apply(pick.T.toarray(), adjoint=True).conj().T


def fill_covariance(
    out: Array, state: State, design: Design, layout: Layout, pick: Any, std: Reals
) -> None:
    """Write the covariance of ``pick @ c`` but for a factor, where c has this `std`."""
    if not (state.scale and design.shape[1] and out.size):
        return
    assert state.variances is not None
    # An operator's norms were estimates, and the saved variances are in the units that they gave.
    units = 1 if layout.norms is None else design.norms / layout.norms
    deviation = np.sqrt(state.variances) * units
    with one_blas_thread(is_small(design.shape)):
        if design.operator is not None:
            noise = state.noise if state.row_noise is None else state.row_noise
            _by_solving(out, design, deviation, noise, pick)
            return
        root, Z = _factor(state, design, deviation, std / (std.max() or 1))
        Z = pick @ Z
        np.matmul(Z, Z.conj().T, out=out)
        if root is not None:
            rows = pick @ root
            np.negative(out, out=out)
            prior = scipy.sparse.coo_array(rows @ rows.conj().T)
            out[prior.row, prior.col] += prior.data


def rescale(covariance: Array, std: Reals) -> None:
    """Give `covariance` the diagonal std**2, and keep its correlations."""
    weight = _ratio(std, covariance.diagonal().real)
    covariance *= weight
    covariance *= weight[:, None]
    np.fill_diagonal(covariance, std**2)


def deviations_through(
    basis: Operator, states: Sequence[State], design: Design, std: Reals
) -> Reals:
    """The deviations of ``basis @ c``, where c has this `std`, with a column for each state.

    They count the correlations in c if Phi is a matrix. For an operator that would take thousands
    of products, so there the entries of c are taken as independent.
    """
    unit = std.max(axis=0)
    std = std / np.where(unit > 0, unit, 1)
    independent, variance = std**2, np.zeros((basis.shape[0], len(states)))
    for t, state in enumerate(states if design.operator is None else []):
        if state.variances is None or not unit[t]:
            continue
        root, Z = _factor(state, design, np.sqrt(state.variances), std[:, t])
        # An entry that the Gaussian leaves out stays independent.
        independent[_row_power(Z if root is None else root) > 0, t] = 0
        if Z.size:
            variance[:, t] = _row_power(basis.apply(Z)) * (1 if root is None else -1)
        if root is not None and basis.spread_is_exact and not state.is_correlated:
            independent[:, t] += _row_power(root)
        elif root is not None:
            for first in range(0, root.shape[1], 256):
                variance[:, t] += _row_power(basis.apply(root[:, first : first + 256].toarray()))
    if independent.any():
        variance += basis.spread(independent)
    return np.asarray(unit * np.sqrt(np.maximum(variance, 0)))


def _factor(state: State, design: Design, deviation: Reals, std: Reals) -> Factors:
    """Factor K (I - H) K^H, which is the covariance but for G, and rescale it to `std`.

    posterior.pyx defines those matrices.
    """
    sparse, (M, N) = scipy.sparse, design.shape
    white = design
    if state.row_noise is not None:
        weights = np.sqrt(np.maximum(state.noise / state.row_noise, 1e-100))
        white = Design(design.matrix * weights[:, None], N)
        deviation = deviation * white.norms
    posterior = Gaussian(white, 1, "dense" if state.is_correlated else "diagonal")
    posterior.deviation[:] = deviation
    if state.is_correlated:
        roots = [scipy.linalg.cholesky(B, lower=True) for B in state.correlations(design.starts)]
        posterior.root[:] = np.concatenate([root.ravel("F") for root in roots])
    posterior.infer(np.zeros((M, 1), design.dtype), state.noise)

    active = posterior.active
    values, rows, starts = np.ones(len(active)), active, np.arange(len(active) + 1)
    if state.is_correlated:
        K = sparse.block_diag(list(map(sparse.coo_array, roots)), format="csc")[:, active]
        values, rows, starts = K.data, K.indices, K.indptr
    # The rows are in the caller's order, and that of a zero column is empty.
    root = sparse.csc_array((values, design.columns[rows], starts), (design.n_given, len(active)))
    Z, is_wide = root @ posterior.whitened.conj().T, len(active) > M
    weight = _ratio(std, _row_power(root) - _row_power(Z) if is_wide else _row_power(Z))
    Z *= weight[:, None]
    root.data *= weight[root.indices]
    return Factors(root if is_wide else None, Z)


def _by_solving(out: Array, design: Design, deviation: Reals, noise: Any, pick: Any) -> None:
    """Write P (I - H) P^H for a diagonal prior, by conjugate gradients for each row of P."""
    Phi, M, G = UnitColumns(design), design.shape[0], deviation[:, None]
    C = scipy.sparse.linalg.LinearOperator(
        (M, M),
        lambda p: Phi.forward(G**2 * Phi.adjoint(p[:, None]))[:, 0] + noise * p,
        dtype=design.dtype,
    )
    sizes = deviation / design.norms
    P = pick[:, design.columns] @ scipy.sparse.diags_array(sizes / (sizes.max() or 1))
    for k in range(len(out)):
        p = (np.eye(1, len(out), k) @ P).conj().T.astype(design.dtype)
        target = Phi.forward(G * p)[:, 0]
        solution, failed = scipy.sparse.linalg.cg(C, target, rtol=1e-7, maxiter=5000)
        if failed:
            raise ValueError("Phi is too ill-conditioned for this: pass it as a dense array.")
        out[:, k] = (P @ (p - G * Phi.adjoint(solution[:, None])))[:, 0]
    out[:] = (out + out.conj().T) / 2


def _row_power(A: Any) -> Reals:
    """The squared norm of each row of an array or a CSC array."""
    if isinstance(A, np.ndarray):
        return np.asarray(np.einsum("ij,ij->i", A, A.conj()).real)
    return np.bincount(A.indices, np.abs(A.data) ** 2, A.shape[0]).astype(float)


def _ratio(std: Reals, variance: Reals) -> Reals:
    """std / sqrt(variance), or zero where rounding has left no variance."""
    return np.divide(std, np.sqrt(np.abs(variance)), out=np.zeros_like(std), where=variance > 0)
