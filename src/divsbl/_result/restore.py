"""Carry a result between the plain problem that was solved and the caller's own."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy

from divsbl._core import Design
from divsbl._input.frame import Frame
from divsbl._operators import Operator
from divsbl._result.covariance import deviations_through
from divsbl._result.result import Result
from divsbl._result.state import State
from divsbl._typing import Array


def restore(fit: Result, frame: Frame, design: Design) -> Result:
    """Return the result of the plain problem on `design` in the caller's terms."""
    if frame.is_idle:
        return fit
    changes: dict[str, Any] = {}
    if frame.noise_var is not None:
        changes["noise_var"] = frame.noise_var
    elif fit.noise_var is not None:
        changes["noise_var"] = fit.noise_var * frame.parts
    if fit.p_outlier is not None:
        changes["p_outlier"] = frame.restore_outliers(fit.p_outlier)
    if frame.basis is not None:
        x = frame.basis.apply(fit.x.reshape(len(fit.x), -1))
        changes |= {"coefficients": fit.x, "x": x.reshape(len(x), *fit.x.shape[1:])}
        if fit.std is not None:
            states = [fit._state] if isinstance(fit._state, State) else fit._state
            distinct = fit.std.reshape(len(fit.std), -1)[:, : len(states)]
            std = np.broadcast_to(
                deviations_through(frame.basis, states, design, distinct), x.shape
            )
            changes |= {"std": std.reshape(changes["x"].shape).copy(), "_coefficient_std": fit.std}
    return replace(fit, **changes, _frame=frame)


def in_basis(init: Result, basis: Operator | None) -> Result:
    """Return `init` with its `x` and `std` for the coefficients in `basis`, if there is one."""
    if basis is None and init.coefficients is None:
        return init
    x = init.x.reshape(len(init.x), -1)
    if basis is not None and (c := init.coefficients) is not None and len(c) == basis.shape[1]:
        error = np.abs(basis.apply(c.reshape(len(c), -1)) - x).max()
        if error <= 1e-6 * np.abs(x).max():
            return replace(init, x=c, std=init._coefficient_std)
    # What the earlier solve learned was about other unknowns, so only its x is of use.
    if basis is not None:
        x = np.stack([_coefficients(basis, column) for column in x.T], axis=1)
    states = State() if isinstance(init._state, State) else (State(),) * len(init._state)
    return replace(init, x=x.reshape(len(x), *init.x.shape[1:]), std=None, _state=states)


def _coefficients(basis: Operator, x: Array) -> Array:
    """Roughly the least c with basis @ c = x. An orthonormal basis takes one step."""
    A = scipy.sparse.linalg.LinearOperator(
        basis.shape,
        lambda c: basis.apply(c.reshape(-1, 1)),
        lambda r: basis.apply(r.reshape(-1, 1), adjoint=True),
        dtype=np.result_type(basis.dtype, x),
    )
    unit = np.abs(x).max() or 1.0
    return np.asarray(unit * scipy.sparse.linalg.lsqr(A, x / unit, iter_lim=30)[0])
