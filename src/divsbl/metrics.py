"""The two measures of recovery that the DivSBL paper reports."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from divsbl._input import checks
from divsbl._typing import Array

__all__ = ["corr", "nmse"]


def nmse(estimate: ArrayLike, truth: ArrayLike, axis: int | None = None) -> Any:
    """Return the normalised squared error, ``|estimate - truth|**2 / |truth|**2``.

    Parameters
    ----------
    estimate, truth : array_like
        Finite arrays of one shape, real or complex, in any common units.
    axis : int, optional
        The axis along which each signal lies; 0 for a batch. By default all entries are one signal.

    Returns
    -------
    float, or ndarray if `axis` leaves other axes
        Where `truth` is zero throughout, this is 0 for a zero estimate and inf for any other.

    Examples
    --------
    >>> from divsbl.metrics import nmse
    >>> round(nmse([3, 3], [3, 4]), 3)
    0.04
    """
    estimate, truth = _check_pair(estimate, truth)
    unit = np.maximum(_peak(estimate, axis), _peak(truth, axis))
    error, energy = _energy(estimate / unit - truth / unit, axis), _energy(truth / unit, axis)
    with np.errstate(divide="ignore", over="ignore"):
        return _plain(error / np.where(error > 0, energy, 1))


def corr(estimate: ArrayLike, truth: ArrayLike, axis: int | None = None) -> Any:
    """Return the cosine of the angle between `estimate` and `truth`.

    No mean is removed. For complex data this is the real part of the normalised inner product, so
    a wrong phase counts against the estimate as a wrong sign does.

    Parameters
    ----------
    estimate, truth : array_like
        Finite arrays of one shape, real or complex, each in any units.
    axis : int, optional
        The axis along which each signal lies; 0 for a batch. By default all entries are one signal.

    Returns
    -------
    float, or ndarray if `axis` leaves other axes
        Between -1 and 1, and 0 where either signal is zero throughout.

    Examples
    --------
    >>> from divsbl.metrics import corr
    >>> round(corr([1, 0], [3, 4]), 3)
    0.6
    """
    a, b = (values / _peak(values, axis) for values in _check_pair(estimate, truth))
    inner = (a.conj() * b).real.sum(axis)
    norms = np.sqrt(_energy(a, axis) * _energy(b, axis))
    return _plain(np.clip(inner / np.where(norms > 0, norms, 1), -1, 1))


def _check_pair(estimate: ArrayLike, truth: ArrayLike) -> tuple[Array, Array]:
    a, b = checks.finite("estimate", estimate), checks.finite("truth", truth)
    if a.shape != b.shape or a.size == 0:
        raise ValueError(
            f"estimate and truth must have the same shape and not be empty; they have {a.shape} "
            f"and {b.shape}."
        )
    dtype = np.result_type(a, b, float)
    return a.astype(dtype, copy=False), b.astype(dtype, copy=False)


def _peak(values: Array, axis: int | None) -> Any:
    """A positive scale to divide by, so that squares neither overflow nor vanish."""
    return np.abs(values).max(axis, keepdims=True, initial=np.finfo(float).tiny)


def _energy(values: Array, axis: int | None) -> Any:
    return (np.abs(values) ** 2).sum(axis)


def _plain(score: Any) -> Any:
    return score if np.ndim(score) else float(score)
