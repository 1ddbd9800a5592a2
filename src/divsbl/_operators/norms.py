"""Estimate an operator's column norms from |Phi^H w|^2, whose mean for white w is their square."""

from collections.abc import Callable

import numpy as np
import scipy

from divsbl._typing import Array, Reals

FEW_PROBES = 4  # enough to see that all the columns have one norm
MANY_PROBES = 128  # enough to give each its own, to 6%


def estimate_norms(sketch: Array, probe: Callable[[int, int, bool], Array]) -> Reals:
    """Estimate the norms from `sketch`, and from more calls of `Operator.probe` if they differ.

    The estimates scatter as chi-squared. If they scatter no more, the columns share one norm.
    """
    sizes, width = np.abs(sketch), 1 + np.iscomplexobj(sketch)
    unit = sizes.max(axis=1)  # each column's own unit keeps its square in range
    seen = unit > 0
    if not seen.any():
        return np.zeros(len(unit))
    unit[~seen] = unit.max()
    squares, count = np.square(sizes / unit[:, None]).sum(axis=1), FEW_PROBES
    while True:
        relative = (squares * (unit / unit.max()) ** 2)[seen]
        if count <= 2 * FEW_PROBES and _is_chi_squared(relative, count * width):
            return np.asarray(seen * (unit.max() * np.sqrt(relative.mean() / count)))
        if count >= MANY_PROBES:
            return np.asarray(unit * np.sqrt(squares / count))
        more = np.abs(probe(100 + count, FEW_PROBES, True)) / unit[:, None]
        squares += np.square(more).sum(axis=1)
        count += FEW_PROBES


def without_rounding(sizes: Reals, wobble: Callable[[], Reals]) -> Reals:
    """Zero the size of each column that is no larger than a hundred times its `Operator.wobble`.

    A transform leaves rounding where a column is zero. That tells it from one in small units.
    """
    if sizes[sizes > 0].min(initial=np.inf) < 1e-5 * sizes.max():
        return np.where(wobble() > 0.01 * sizes, 0, sizes)
    return sizes


def _is_chi_squared(values: Reals, degrees: int) -> bool:
    """Whether `values` could be one multiple of chi-squared, by their variance and extremes."""
    scaled, rare = values * (degrees / values.mean()), 0.001 / len(values)
    least, most = scipy.special.chdtri(degrees, [1 - rare, rare])
    return bool(
        scaled.var() < 2 * degrees * (1.05 + 5 / np.sqrt(len(values)))
        and least < scaled.min()
        and scaled.max() < most
    )
