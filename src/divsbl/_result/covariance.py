"""The posterior covariance of a result, rebuilt on demand by the posterior kernel."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.linalg import cholesky

from divsbl._core import Design, Gaussian
from divsbl._input.problem import block_labels, check_matrix, make_design
from divsbl._operators import UnitColumns, dense
from divsbl._parallel.threads import is_small, one_blas_thread
from divsbl._result.state import Layout, State
from divsbl._typing import Array, Reals

# Each entry takes one run of conjugate gradients, so past this many even a huge Phi is factored.
MOST_SOLVES = 1000


def rebuild_design(
    Phi: Any, layout: Layout, states: Sequence[State], is_complex: bool, count: int
) -> Design:
    """Prepare the caller's Phi as the solver had it, for the covariance of `count` entries."""
    Phi = check_matrix(Phi)
    if Phi.shape != layout.shape:
        raise ValueError(f"Phi must be the {layout.shape} matrix that was solved, not {Phi.shape}.")
    labels = block_labels(layout.columns, layout.starts, layout.shape[1])
    can_solve = count <= MOST_SOLVES and not any(state.is_correlated for state in states)
    dense_up_to = dense.AFFORDABLE if can_solve else np.inf
    design = make_design(Phi, is_complex, 1, labels, dense_up_to=dense_up_to)
    if not np.array_equal(design.columns, layout.columns):
        raise ValueError("Phi must be the matrix that was solved; its zero columns differ.")
    return design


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


def fill_covariance(out: Array, state: State, design: Design, wanted: Array, std: Reals) -> None:
    """Write the covariance of the `wanted` entries, rescaled to a diagonal of std**2."""
    from scipy import sparse

    if not state.scale or not design.shape[1]:
        return
    # Row k picks entry wanted[k] from the solver's order. A zero column has an empty row.
    pick = sparse.eye_array(design.n_given, format="csr")[wanted][:, design.columns]
    with one_blas_thread(is_small(design.shape)):
        (_by_factoring if design.operator is None else _by_solving)(out, state, design, pick)
    diagonal = out.diagonal().real
    weight = np.divide(std, np.sqrt(np.abs(diagonal)), out=np.zeros_like(std), where=diagonal > 0)
    out *= weight
    out *= weight[:, None]
    np.fill_diagonal(out, std**2)


def _by_factoring(out: Array, state: State, design: Design, pick: Any) -> None:
    """Write K (I - H) K^H, which is the covariance but for G; see posterior.pyx."""
    from scipy import sparse

    assert state.variances is not None
    M, correlated = design.shape[0], state.is_correlated
    posterior = Gaussian(design, 1, "dense" if correlated else "diagonal")
    posterior.deviation[:] = np.sqrt(state.variances)
    if correlated:
        roots = [cholesky(B, lower=True) for B in state.correlations(design.starts)]
        posterior.root[:] = np.concatenate([root.ravel("F") for root in roots])
        pick = pick @ sparse.csr_array(sparse.block_diag(list(map(sparse.coo_array, roots))))
    posterior.infer(np.zeros((M, 1), design.dtype), state.noise)

    rows = pick[:, posterior.active]
    Z = rows @ posterior.whitened.conj().T
    np.matmul(Z, Z.conj().T, out=out)
    if len(posterior.active) > M:
        prior = (rows @ rows.conj().T).tocoo()
        np.negative(out, out=out)
        out[prior.row, prior.col] += prior.data


def _by_solving(out: Array, state: State, design: Design, pick: Any) -> None:
    """Write I - H for a diagonal prior, with one run of conjugate gradients per entry."""
    from scipy.sparse.linalg import LinearOperator, cg

    assert state.variances is not None
    Phi, M = UnitColumns(design), design.shape[0]
    deviation, noise = np.sqrt(state.variances)[:, None], state.noise
    C = LinearOperator(
        (M, M),
        lambda p: Phi.forward(deviation**2 * Phi.adjoint(p[:, None]))[:, 0] + noise * p,
        dtype=design.dtype,
    )
    for k in range(len(out)):
        unit = pick[[k]].toarray().T.astype(design.dtype)
        solution, failed = cg(C, Phi.forward(deviation * unit)[:, 0], rtol=1e-7, maxiter=5000)
        if failed:
            raise ValueError("Phi is too ill-conditioned for this: pass it as a dense array.")
        out[:, k] = (pick @ (unit - deviation * Phi.adjoint(solution[:, None])))[:, 0]
    out[:] = (out + out.conj().T) / 2
