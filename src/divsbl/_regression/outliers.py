"""Keep gross errors in y out of the intercept.

Removing the intercept subtracts a mean of y from every row, so one gross error shifts them all.
Once the solver has marked the rows that it distrusts, the mean is taken again without them. Many
gross errors on one side shift the rows so far that it marks none, and the median then stands in.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from divsbl._regression.samples import remove_intercept, weigh
from divsbl._result import Result
from divsbl._typing import Array, Indices

# A round leaves an offset only through rows that it wrongly trusted, so two or three are enough.
MOST_ROUNDS = 5
FAR = 5  # median deviations, which are 3.4 standard deviations of Gaussian noise


def typical_first(y: Array) -> Indices:
    """The swap of two samples that puts first the one whose y is nearest the median.

    Removing the intercept spreads the first sample over all the others, so a gross error there
    would hide itself and any other.
    """
    order = np.arange(len(y), dtype=np.intc)
    typical = np.abs(y - np.median(y, axis=0)).reshape(len(y), -1).max(axis=1).argmin()
    order[[0, typical]] = typical, 0
    return order


def fit_without_outliers(
    solve: Callable[[Array], Result], fit: Result, X: Any, y: Array, weights: Array
) -> tuple[Result, Array, Array] | None:
    """Return a fit that no gross error has shifted, the mean of y with those mended, and each
    sample's p_outlier. None if there are no outliers, and `fit` stands.
    """
    rows, mean = remove_intercept(y, weights)
    residual = y - X @ fit.x
    p_outlier = np.maximum(_for_every_sample(fit, residual, weights), _far_side(residual))
    if fit.p_outlier is None and not p_outlier.any():
        return None
    for _ in range(MOST_ROUNDS):
        trust = ((1 - p_outlier).T * weights).T
        residual -= (trust * residual).sum(axis=0) / trust.sum(axis=0)
        mended = y - p_outlier * residual
        mended_rows, mean = remove_intercept(mended, weights)
        last, rows = rows, mended_rows + weigh(y - mended, weights)[1:]
        # Stop once the offset is well within the intercept's own error.
        if (np.mean((rows - last) ** 2, axis=0) <= 0.1 * fit.noise_var / len(y)).all():
            break
        fit = solve(rows)
        residual = y - X @ fit.x
        p_outlier = _for_every_sample(fit, residual, weights)
        if fit.p_outlier is None:
            break
    return None if fit.p_outlier is None else (fit, mean, p_outlier)


def _far_side(residual: Array) -> Array:
    """1 for the residuals that are far from the median, where they have dragged the mean away."""
    offset = residual - np.median(residual, axis=0)
    usual = np.median(np.abs(offset), axis=0)
    is_far = np.abs(offset) > FAR * usual
    return np.asarray(is_far & (np.abs((is_far * offset).mean(axis=0)) > usual / 2), float)


def _for_every_sample(fit: Result, residual: Array, weights: Array) -> Array:
    """The first sample has no row, so it takes the p_outlier of the nearest residual."""
    if fit.p_outlier is None:
        return np.zeros(residual.shape)
    size = np.abs(weigh(residual - np.median(residual, axis=0), weights))
    nearest = np.abs(size[1:] - size[0]).argmin(axis=0, keepdims=True)
    return np.concatenate([np.take_along_axis(fit.p_outlier, nearest, axis=0), fit.p_outlier])
