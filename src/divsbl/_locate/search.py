"""How many sources there are: add them one by one, and keep those that noise could not mimic."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammainccinv

from divsbl._input import checks
from divsbl._locate.curve import Curve
from divsbl._locate.distinct import distinct_rows
from divsbl._locate.fit import Fit, Snapshots
from divsbl._locate.sources import Sources
from divsbl._typing import Reals

FALSE_ALARM = 0.01  # the chance that noise alone adds a source
MOST_SOURCES = 64
# Sources of like power hide each other, so the search goes on until it is this many nats behind.
LOOK_AHEAD = 15


def locate(atoms: Callable[[Reals], ArrayLike], y: ArrayLike, grid: ArrayLike) -> Sources:
    """Find the sources in ``y = atoms(positions) @ amplitudes + noise``, and how many there are.

    A position is one continuous parameter, such as an angle, a frequency or a delay. The noise
    is taken as white. Sources may be correlated, or closer together than a beam is wide.

    Parameters
    ----------
    atoms : callable
        Maps K positions, an array of shape (K,), to the (M, K) array of what a unit source at
        each would add to y. It must be smooth in the position.
    y : array_like of shape (M,) or (M, T)
        Real or complex measurements. T snapshots share their positions.
    grid : array_like of shape (N,)
        Where to search. The positions lie within its range, but not on its points.

    Returns
    -------
    Sources
        With the fields `positions`, `std`, `amplitudes` and `noise_var`.

    Raises
    ------
    ValueError
        If an input has the wrong shape or is not finite, or y holds more than 64 sources.

    Examples
    --------
    >>> import numpy as np, divsbl
    >>> def tones(hertz):
    ...     return np.exp(2j * np.pi * np.outer(np.arange(64) / 1000, hertz))
    >>> noise = np.random.default_rng(0).normal(0, 0.01, (64, 2)) @ [1, 1j]
    >>> found = divsbl.locate(tones, tones([101.3, 112.7]) @ [1, 0.5] + noise, np.arange(500))
    >>> found.positions.round(1).tolist()
    [101.3, 112.7]
    """
    given = checks.finite("y", y)
    if given.ndim not in (1, 2) or len(given) < 3 or given.size == 0:
        raise ValueError(f"y must have shape (M,) or (M, T), with M >= 3; not {given.shape}.")
    Y = given.reshape(len(given), -1).astype(complex if np.iscomplexobj(given) else float)
    curve, peak = Curve(atoms, grid, len(Y)), float(abs(Y).max())
    scale = peak * float(np.sqrt(np.mean(abs(Y / peak) ** 2))) if peak else 1.0
    if peak:
        curve.drop_idle_rows(Y / scale)
    Y = curve.restrict(Y)
    snapshots = Y[:, distinct_rows(Y.T)] if peak else Y
    fit = Fit(Snapshots(snapshots / scale, curve), np.zeros(0))
    if peak:
        fit = _prune(_grow(fit))
    if len(fit.positions):
        fit = Fit(fit.data, np.sort(fit.refine(1e-8).positions))
    return Sources(
        positions=fit.positions,
        std=fit.std(),
        amplitudes=fit.amplitudes(Y).reshape(len(fit.positions), *given.shape[1:]),
        noise_var=fit.misfit / fit.free * scale * scale,
    )


def _merit(fewer: Fit, more: Fit) -> float:
    """The log likelihood that one more source gains, less what the best of noise would gain.

    At one position a false source gains a gamma variate: it may correlate with each strong
    component, and have a power of its own. The curve offers about 1.5 tries for each radian.
    """
    data, rank = more.data, len(fewer.strong)
    half = data.width / 2
    gain = half * data.T * (fewer.cost - more.cost)
    # Bartlett's correction, for a noise that is learned from few rows.
    gain *= 1 - (data.M - more.free) / data.M / np.sqrt(data.T) ** (data.T > rank + 1)
    own = 0 if rank >= data.T else half if rank + 1 == data.T else 0.5 + half / np.sqrt(data.T)
    tries = 1 + 1.5 * data.curve.length
    return float(gain - gammainccinv(half * rank + own, FALSE_ALARM / tries))


def _grow(fit: Fit) -> Fit:
    data, best, lead = fit.data, fit, 0.0
    while lead > -LOOK_AHEAD and fit.noise > data.least_noise:
        unit = fit.outside(data.curve.unit)
        left = np.linalg.norm(unit, axis=0) ** 2
        explained = np.linalg.norm(data.root.conj().T @ unit, axis=0) ** 2 / np.maximum(left, 1e-8)
        more = Fit(data, np.append(fit.positions, data.curve.grid[explained.argmax()]))
        if more.free < 1:
            break
        more = more.refine(0.1 / (data.M * data.T))
        fit, lead = more, lead + _merit(fit, more)
        if lead > 0:
            best, lead = fit, 0.0
        if len(best.positions) > MOST_SOURCES:
            raise ValueError(
                f"y holds more than {MOST_SOURCES} sources, or atoms does not describe it. "
                "Use divsbl.solve(atoms(grid), y) for so many."
            )
    return best


def _prune(fit: Fit) -> Fit:
    """Drop the sources that later ones made needless, or that have no position of their own."""
    data = fit.data
    while len(fit.positions) > 1:
        blurred = _unresolved(fit)
        suspects = blurred or range(len(fit.positions))
        rests = (Fit(data, np.delete(fit.positions, k)) for k in suspects)
        fewer = min(rests, key=lambda rest: rest.cost).refine(0.1 / (data.M * data.T))
        if not blurred and _merit(fewer, fit) > 0:
            break
        fit = fewer
    return fit


def _unresolved(fit: Fit) -> list[int]:
    """The sources that lie within their errors of a neighbour.

    Two that nearly coincide can cancel to mimic an error in the atoms, with huge amplitudes.
    """
    order = np.argsort(fit.positions)
    std = fit.std()[order]
    (pairs,) = np.nonzero(np.diff(fit.positions[order]) < std[:-1] + std[1:])
    return list(order[np.union1d(pairs, pairs + 1)])
