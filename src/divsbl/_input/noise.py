"""Turn stated variances or a covariance of the noise into the matrix that whitens it."""

from typing import Any

import numpy as np
import scipy

from divsbl._input import checks
from divsbl._operators import Operator, wrap
from divsbl._typing import Array

# A measurement of no variance counts as this share of the least other, which is near enough to
# exact, and keeps the whitened Phi well conditioned.
EXACT = 1e-4
# How far a covariance scaled to a unit diagonal may be from symmetric, or an eigenvalue below zero
# as a share of the largest. It admits a matrix that was once in single precision or in a text file.
SLACK = 1e-5


def is_array(noise_var: Any) -> bool:
    """Whether `noise_var` is meant as more than one number."""
    return np.iterable(noise_var) and not isinstance(noise_var, str)


def check_noise(noise_var: Any, M: int, is_complex: bool) -> Array:
    """Return a copy of the (M,) variances or the (M, M) covariance."""
    if (shape := getattr(noise_var, "shape", None)) == (M, M):
        checks.memory(
            f"Whitening by a noise_var of shape {shape}",
            4 * 8 * M * M,
            "If the noise is independent, pass its M variances.",
        )
    given = checks.finite("noise_var", noise_var)
    if given.shape not in ((M,), (M, M)):
        raise ValueError(
            f"noise_var must be one number, {M} variances or a ({M}, {M}) covariance; "
            f"its shape is {given.shape}."
        )
    variances = given if given.ndim == 1 else given.diagonal()
    wrong = (variances.real < 0) | (np.abs(variances.imag) > SLACK * np.abs(variances))
    if wrong.any():
        raise ValueError(
            f"noise_var must hold real variances of at least 0; that of measurement "
            f"{wrong.argmax()} is {variances[wrong.argmax()]:.3g}."
        )
    if not variances.any():
        raise ValueError("noise_var holds no variance above 0. For no noise, pass noise_var=0.")
    if given.ndim == 2 and given.imag.any():
        if not is_complex:
            raise ValueError("noise_var is complex, but Phi and y are real.")
        return given.astype(complex if given.dtype.itemsize > 8 else np.complex64)
    return given.real.astype(np.float32 if given.real.dtype == np.float32 else float)


def whitener(noise_var: Array) -> Operator:
    """Return W with W C W^H = I, for a checked noise_var. It has one row for each dimension of C.

    W is sparse if and only if the noise is independent.
    """
    variances = (noise_var if noise_var.ndim == 1 else noise_var.diagonal().real).astype(float)
    if np.count_nonzero(noise_var) == np.count_nonzero(variances):
        least = np.sqrt(EXACT) * np.sqrt(variances[variances > 0].min())
        return wrap(scipy.sparse.diags_array(1 / np.maximum(np.sqrt(variances), least)))

    # Sensors may be in units that differ by many decades, so the rank is that of the correlations.
    deviations = np.sqrt(np.where(variances > 0, variances, variances.max()))
    R = noise_var / deviations / deviations[:, None]
    if np.abs(R - R.conj().T).max() > SLACK:
        raise ValueError("noise_var must be a symmetric (or Hermitian) matrix; it is not.")
    rounding = len(R) * float(np.finfo(noise_var.dtype).eps)
    potrf, trtri = scipy.linalg.get_lapack_funcs(("potrf", "trtri"), [R])
    root, failed = potrf(R, lower=True)
    if not failed:
        W = trtri(root, lower=True)[0]
        if np.abs(W).max() ** 2 * len(R) < 1e-3 / rounding:  # no eigenvalue is near rounding
            return wrap(W / deviations)
    return wrap(_whiten_range(R, deviations, rounding))


def _whiten_range(R: Array, deviations: Array, rounding: float) -> Array:
    """Whiten C = D R D on its range, and ignore what is orthogonal to that."""
    values, vectors = scipy.linalg.eigh(R)
    if values[0] < -SLACK * values[-1]:
        raise ValueError(
            "noise_var must be positive semidefinite. Scaled to a unit diagonal, it has the "
            f"eigenvalue {values[0]:.3g}."
        )
    # Rounding scatters the zero eigenvalues to both sides.
    kept = values > max(min(rounding, SLACK) * values[-1], -10 * values[0])
    W = (vectors[:, kept] / np.sqrt(values[kept])).conj().T / deviations
    null = np.linalg.qr(vectors[:, ~kept] / deviations[:, None])[0]
    return np.asarray(W - (W @ null) @ null.conj().T)
