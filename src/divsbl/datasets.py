"""Seeded block-sparse problems: the two synthetic families of the DivSBL paper."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from divsbl._input import checks
from divsbl._typing import Array

__all__ = ["Problem", "heteroscedastic", "homoscedastic", "measure"]

Seed: TypeAlias = int | np.random.Generator | None


@dataclass(frozen=True, eq=False, repr=False)
class Problem:
    """A recovery problem ``y = Phi @ x + noise``, with its answer.

    Attributes
    ----------
    Phi : ndarray of shape (M, N)
        The measurement matrix.
    y : ndarray of shape (M,) or (M, T)
        The measurements.
    x : ndarray of shape (N,) or (N, T)
        The true signal.
    L : int
        A preset block length to solve it with. The true blocks do not follow it.
    noise_var : float, or ndarray of shape (T,)
        The variance of the noise in each measurement.
    """

    Phi: Array
    y: Array
    x: Array
    L: int
    noise_var: Any

    def __repr__(self) -> str:
        return f"Problem(Phi.shape={self.Phi.shape}, x.shape={self.x.shape}, L={self.L})"


def homoscedastic(
    M: int = 80,
    N: int = 162,
    *,
    nonzeros: int | None = None,
    blocks: int | None = None,
    snr: float | None = 15.0,
    L: int = 18,
    is_complex: bool = False,
    signals: int | None = None,
    seed: Seed = 0,
) -> Problem:
    """Draw a signal of equal blocks with unit variance, each AR(1) with coefficient 0.99.

    The blocks start at multiples of their length. Phi is Gaussian, with unit columns.

    Parameters
    ----------
    M, N : int
        The numbers of measurements and of unknowns. The defaults are the paper's.
    nonzeros : int, optional
        How many entries are not zero; a quarter of N by default.
    blocks : int, optional
        How many blocks hold them; one for every ten by default.
    snr : float or None
        The signal-to-noise ratio in decibels, or None for no noise.
    L : int
        The preset block length to record in the problem.
    is_complex : bool
        Make Phi, x and the noise complex.
    signals : int, optional
        Draw this many independent signals for one Phi, as the columns of x and y.
    seed : int, numpy.random.Generator or None
        The source of randomness. None gives a new problem at each call.

    Returns
    -------
    Problem

    Examples
    --------
    >>> from divsbl.datasets import homoscedastic
    >>> problem = homoscedastic(seed=1)
    >>> problem.Phi.shape, int((problem.x != 0).sum())
    ((80, 162), 40)
    """
    return _draw(_equal_blocks, M, N, nonzeros, blocks, snr, L, is_complex, signals, seed)


def heteroscedastic(
    M: int = 80,
    N: int = 162,
    *,
    nonzeros: int | None = None,
    blocks: int | None = None,
    snr: float | None = 15.0,
    L: int = 18,
    is_complex: bool = False,
    signals: int | None = None,
    seed: Seed = 0,
) -> Problem:
    """Draw a signal whose blocks differ in size, place and correlation, and entries in variance.

    Each block is AR(1) with a coefficient uniform in [0, 1), and each entry is then multiplied by
    a whole number from 1 to 20. The parameters and the result are those of `homoscedastic`.

    Examples
    --------
    >>> from divsbl.datasets import heteroscedastic
    >>> heteroscedastic(50, 100, snr=None, is_complex=True, signals=3).y.shape
    (50, 3)
    """
    return _draw(_diverse_blocks, M, N, nonzeros, blocks, snr, L, is_complex, signals, seed)


def measure(
    x: ArrayLike, M: int, *, snr: float | None = 15.0, L: int = 16, seed: Seed = 0
) -> Problem:
    """Take M noisy measurements of your own signal, through a Gaussian Phi with unit columns.

    Parameters
    ----------
    x : array_like of shape (N,) or (N, T)
        The signal, or T signals as columns. If it is complex, so are Phi and the noise.
    M, snr, L, seed
        As for `homoscedastic`. Each of T signals gets its own noise variance.

    Returns
    -------
    Problem

    Examples
    --------
    >>> from divsbl.datasets import measure
    >>> measure([0, 0, 1, 2, 0, 0], 4, snr=None).noise_var
    0.0
    """
    x = checks.finite("x", x)
    if x.ndim not in (1, 2) or x.size == 0:
        raise ValueError(f"x must have shape (N,) or (N, T) with N, T >= 1, not {x.shape}.")
    if snr is not None and not (isinstance(snr, Real) and snr > -np.inf):
        raise ValueError(f"snr must be a number of decibels, or None for no noise; not {snr!r}.")
    M, L = checks.integer("M", M), checks.integer("L", L)
    rng, is_complex = np.random.default_rng(seed), np.iscomplexobj(x)
    x = x.astype(complex if is_complex else float)
    checks.memory(f"Phi of shape {(M, len(x))}", M * len(x) * x.itemsize, "Use a smaller size.")
    Phi = _normal(rng, (M, len(x)), is_complex)
    Phi /= np.linalg.norm(Phi, axis=0)
    clean = Phi @ x
    noise_var = np.mean(np.abs(clean) ** 2, axis=0) * (0.0 if snr is None else 10 ** (-snr / 10))
    y = clean + np.sqrt(noise_var) * _normal(rng, clean.shape, is_complex)
    return Problem(Phi, y, x, L, noise_var if x.ndim == 2 else float(noise_var))


def _draw(
    fill: Callable[[np.random.Generator, Array, int, int], None],
    M: int,
    N: int,
    nonzeros: int | None,
    blocks: int | None,
    snr: float | None,
    L: int,
    is_complex: bool,
    signals: int | None,
    seed: Seed,
) -> Problem:
    """Check the sizes, let `fill` write each signal's blocks, and measure."""
    N = checks.integer("N", N)
    nonzeros = checks.integer("nonzeros", max(N // 4, 1) if nonzeros is None else nonzeros)
    blocks = checks.integer("blocks", max(nonzeros // 10, 1) if blocks is None else blocks)
    if not blocks <= nonzeros <= N:
        raise ValueError(f"Need blocks <= nonzeros <= N; they are {blocks}, {nonzeros} and {N}.")
    T = 1 if signals is None else checks.integer("signals", signals)
    rng = np.random.default_rng(seed)
    x = np.zeros((N, T), complex if checks.flag("is_complex", is_complex) else float)
    for column in x.T:
        fill(rng, column, nonzeros, blocks)
    return measure(x[:, 0] if signals is None else x, M, snr=snr, L=L, seed=rng)


def _equal_blocks(rng: np.random.Generator, x: Array, nonzeros: int, blocks: int) -> None:
    length, longer = divmod(nonzeros, blocks)
    sizes = length + (np.arange(blocks) < longer)
    slots = np.sort(rng.choice((len(x) - longer) // length, blocks, replace=False))
    starts = slots * length + np.minimum(np.arange(blocks), longer)
    for start, size in zip(starts, sizes, strict=True):
        x[start : start + size] = _ar1(rng, 0.99, size, np.iscomplexobj(x))


def _diverse_blocks(rng: np.random.Generator, x: Array, nonzeros: int, blocks: int) -> None:
    shortest = min(2, nonzeros // blocks)
    sizes = shortest + _split(rng, nonzeros - shortest * blocks, blocks)
    gaps = _split(rng, len(x) - nonzeros, blocks + 1)[:-1]
    for stop, size in zip(np.cumsum(gaps + sizes), sizes, strict=True):
        block = _ar1(rng, rng.random(), size, np.iscomplexobj(x))
        x[stop - size : stop] = block * rng.integers(1, 20, size, endpoint=True)


def _split(rng: np.random.Generator, total: int, parts: int) -> Array:
    """Cut `total` into whole `parts` at uniformly random places."""
    cuts = np.sort(rng.integers(0, total, parts - 1, endpoint=True))
    return np.diff(cuts, prepend=0, append=total)


def _ar1(rng: np.random.Generator, r: float, size: int, is_complex: bool) -> Array:
    """A stationary AR(1) sequence of unit variance."""
    u = _normal(rng, (size,), is_complex)
    for j in range(1, size):
        u[j] = r * u[j - 1] + (1 - r * r) ** 0.5 * u[j]
    return u


def _normal(rng: np.random.Generator, shape: tuple[int, ...], is_complex: bool) -> Array:
    if is_complex:
        return rng.normal(scale=0.5**0.5, size=(*shape, 2)).view(complex)[..., 0]
    return rng.standard_normal(shape)
