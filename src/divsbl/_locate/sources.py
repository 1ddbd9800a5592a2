"""What `locate` returns."""

from dataclasses import dataclass

from divsbl._typing import Array, Reals


@dataclass(frozen=True, eq=False, kw_only=True)
class Sources:
    """The K sources that `locate` found, in order of position. K may be 0.

    Attributes
    ----------
    positions : ndarray of shape (K,)
        In the units of the grid.
    std : ndarray of shape (K,)
        The standard error of each position: the Cramér-Rao bound at the estimate.
    amplitudes : ndarray of shape (K,) or (K, T)
        The least-squares fit of ``atoms(positions) @ amplitudes`` to y.
    noise_var : float
        The variance of the noise in each entry of y.
    """

    positions: Reals
    std: Reals
    amplitudes: Array
    noise_var: float
