"""Estimate an operator's column norms from |Phi^H w|^2, whose mean for white w is their square."""

from collections.abc import Callable

import numpy as np
import scipy

from divsbl._typing import Array, Reals

FEW_PROBES = 4  # enough to see that all the columns have one norm
SOME_PROBES = 16  # enough to give each run of columns its norm, to about 4%
RUN = 32
# Enough to give each column its own, to 9%. With fewer, a solve spends more products than they
# save; its error is the same from 16 to 128.
MANY_PROBES = 64


def estimate_norms(sketch: Array, probe: Callable[[int, int, bool], Array]) -> Reals:
    """Estimate the norms from `sketch`, and from more calls of `Operator.probe` if they differ.

    The estimates scatter as chi-squared. If they scatter no more, the columns share one norm. If
    they do so within runs, as in the bands of a wavelet, each run shares one.
    """
    sizes, width = np.abs(sketch), 1 + np.iscomplexobj(sketch)
    unit = sizes.max(axis=1)  # each column's own unit keeps its square in range
    seen = unit > 0
    if not seen.any():
        return np.zeros(len(unit))
    unit[~seen] = unit.max()
    squares, count = np.square(sizes / unit[:, None]).sum(axis=1), FEW_PROBES
    while True:
        if count <= 2 * FEW_PROBES:
            relative = (squares * (unit / unit.max()) ** 2)[seen]
            if _is_chi_squared(relative, count * width):
                return np.asarray(seen * (unit.max() * np.sqrt(relative.mean() / count)))
        norms: Reals = unit * np.sqrt(squares / count)
        if count == SOME_PROBES and (pooled := _pool_runs(norms[seen], count * width)) is not None:
            norms[seen] = pooled
            return norms
        if count >= MANY_PROBES:
            return norms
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


def _pool_runs(norms: Reals, degrees: int) -> Reals | None:
    """Give each even run its RMS, if nearly all are even, by Bartlett's test of equal variances."""
    starts = np.arange(0, max(len(norms) - RUN // 2, 1), RUN)
    counts = np.diff(starts, append=len(norms))
    peaks = np.repeat(np.maximum.reduceat(norms, starts), counts)
    squares = np.maximum(norms / peaks, 1e-100) ** 2
    means = np.add.reduceat(squares, starts) / counts
    scatter = counts * np.log(means) - np.add.reduceat(np.log(squares), starts)
    scatter *= degrees / (1 + 1 / (3 * degrees))  # now chi-squared, of counts - 1 degrees
    even = scatter < scipy.special.chdtri(counts - 1, 1e-3)
    # Too little scatter means coherent neighbours, whose errors would not average out.
    if even.mean() < 0.9 or not 0.8 < scatter[even].sum() / (counts[even] - 1).sum() < 1.15:
        return None
    return np.where(np.repeat(even, counts), peaks * np.repeat(np.sqrt(means), counts), norms)


def _is_chi_squared(values: Reals, degrees: int) -> bool:
    """Whether `values` could be one multiple of chi-squared, by their variance and extremes."""
    scaled, rare = values * (degrees / values.mean()), 0.001 / len(values)
    least, most = scipy.special.chdtri(degrees, [1 - rare, rare])
    return bool(
        scaled.var() < 2 * degrees * (1.05 + 5 / np.sqrt(len(values)))
        and least < scaled.min()
        and scaled.max() < most
    )
