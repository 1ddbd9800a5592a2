"""Joint signals, rotated into as few columns as hold them.

A shared Gaussian prior and white noise see y only through y y^H, so the models lose nothing, and
their cost stops growing with the number of signals.
"""

import numpy as np
from scipy.linalg import eigh

from divsbl._typing import Array

# A component with under this share of the strongest one's power is lost in the Gram matrix.
ROUNDING = 1e-14


class Signals:
    """`y` (M, at most M) has unit RMS, and stands for `draws` independent signals."""

    def __init__(self, y: Array, rotate: bool = True) -> None:
        M, T = y.shape
        self.y, self.draws = y, T
        self.back: Array | None = None  # the given y is self.y @ back
        if T == 1 or not rotate:
            return
        power, vectors = eigh(y @ y.conj().T if T > M else y.conj().T @ y, check_finite=False)
        kept = power > ROUNDING * power[-1]
        rank = np.count_nonzero(kept)
        if rank == T:
            return
        vectors, root = vectors[:, kept], np.sqrt(power[kept])
        rotation = y.conj().T @ (vectors / root) if T > M else vectors
        short, shrink = y @ rotation, np.sqrt(rank / T)
        # Copies add no evidence. A y that fills every row may have any number of sources.
        self.draws = T if rank == M else rank
        self.y, self.back = np.asfortranarray(short * shrink), rotation.conj().T / shrink

    def rotate(self, x: Array) -> Array:
        """An x for the given signals, as one for `y`."""
        if self.back is None:
            return x
        return np.asarray(x @ self.back.conj().T * (len(self.back) / self.back.shape[1]))

    def restore(self, x: Array) -> Array:
        """An x for `y`, as one for the given signals."""
        return x if self.back is None else (self.back.T @ x.T).T
