"""The posterior covariance of a result, rebuilt on demand by the posterior kernel."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.linalg import cholesky

from divsbl._core import Design, Gaussian
from divsbl._input import checks
from divsbl._input.problem import block_labels, check_matrix, make_design
from divsbl._parallel.threads import is_small, one_blas_thread
from divsbl._typing import Array

if TYPE_CHECKING:
    from divsbl._result.result import Result

# Past this many entries of an operator, a part of the covariance is solved for, not factored for.
DENSE_UP_TO = 2**24


def covariance(fit: Result, Phi: Any, indices: Any) -> Array:
    """See `Result.covariance`."""
    if fit.std is None:
        raise ValueError(f"method={fit.method!r} has no posterior; a Bayesian method has one.")
    Phi, layout = check_matrix(Phi), fit._layout
    if Phi.shape != layout.shape:
        raise ValueError(f"Phi must be the {layout.shape} matrix that was solved, not {Phi.shape}.")
    wanted = _check_indices(indices, len(fit.x))
    shape = (len(wanted), len(wanted), *np.shape(fit.n_iter))
    size = float(np.prod(shape, dtype=float)) * fit.x.itemsize
    checks.memory(f"A covariance of shape {shape}", size, "Pass fewer indices, or use std.")

    labels = block_labels(layout.columns, layout.starts, len(fit.x))
    dense_up_to = DENSE_UP_TO if fit.p_nonzero is not None and len(wanted) <= 1000 else np.inf
    design = make_design(Phi, np.iscomplexobj(fit.x), 1, labels, dense_up_to=dense_up_to)
    if not np.array_equal(design.columns, layout.columns):
        raise ValueError("Phi must be the matrix that was solved; its zero columns differ.")

    out = np.zeros(shape, design.dtype, order="F")
    with one_blas_thread(is_small(design.shape)):
        if np.ndim(fit.n_iter) == 0:
            _fill(out, fit, design, wanted)
        for t in range(shape[2] if out.ndim == 3 else 0):
            _fill(out[..., t], fit.signal(t), design, wanted)
    return out


def _check_indices(indices: Any, N: int) -> Array:
    key = slice(None) if indices is None else indices
    try:
        wanted = np.atleast_1d(np.arange(N)[list(key) if isinstance(key, tuple) else key])
        if wanted.ndim == 1:
            return wanted
    except (IndexError, TypeError):
        pass
    raise ValueError(f"indices must pick from the {N} entries of x, as 1-D; not {indices!r}.")


def _fill(out: Array, fit: Result, design: Design, wanted: Array) -> None:
    """Write the covariance of the `wanted` entries, rescaled to a diagonal of std**2."""
    from scipy import sparse

    if not fit._state["scale"] or not design.shape[1]:
        return
    assert fit.std is not None
    # Row k picks entry wanted[k] from the solver's order. A zero column has an empty row.
    pick = sparse.eye_array(design.n_given, format="csr")[wanted][:, design.columns]
    (_by_factoring if design.operator is None else _by_solving)(out, fit, design, pick)
    std, diagonal = fit.std.reshape(len(fit.std), -1)[wanted, 0], out.diagonal().real
    weight = np.divide(std, np.sqrt(np.abs(diagonal)), out=np.zeros_like(std), where=diagonal > 0)
    out *= weight
    out *= weight[:, None]
    np.fill_diagonal(out, std**2)


def _by_factoring(out: Array, fit: Result, design: Design, pick: Any) -> None:
    """Write K (I - H) K^H, which is the covariance but for G; see posterior.pyx."""
    from scipy import sparse

    M, correlated = design.shape[0], fit._state["correlated"]
    posterior = Gaussian(design, 1, "dense" if correlated else "diagonal")
    posterior.deviation[:] = np.sqrt(fit._state["prior_var"])
    if correlated:
        roots = [cholesky(B, lower=True) for B in fit.B or []]
        posterior.root[:] = np.concatenate([root.ravel("F") for root in roots])
        pick = pick @ sparse.csr_array(sparse.block_diag(list(map(sparse.coo_array, roots))))
    posterior.infer(np.zeros((M, 1), design.dtype), fit._state["noise"])

    rows = pick[:, posterior.active]
    Z = rows @ posterior.whitened.conj().T
    np.matmul(Z, Z.conj().T, out=out)
    if len(posterior.active) > M:
        prior = (rows @ rows.conj().T).tocoo()
        np.negative(out, out=out)
        out[prior.row, prior.col] += prior.data


def _by_solving(out: Array, fit: Result, design: Design, pick: Any) -> None:
    """Write I - H for a diagonal prior, with one run of conjugate gradients per entry."""
    from scipy.sparse.linalg import LinearOperator, cg

    from divsbl._operators import UnitColumns

    Phi, M = UnitColumns(design), design.shape[0]
    deviation, noise = np.sqrt(fit._state["prior_var"])[:, None], fit._state["noise"]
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
