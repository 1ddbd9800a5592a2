"""What two products tell of Phi."""

from dataclasses import dataclass

import numpy as np
import scipy

from divsbl._operators import Operator
from divsbl._typing import Array


@dataclass
class Probe:
    """Phi (M, N), with its responses to noise and to a constant. It serves every y.

    `white` (M,) has unit variance in each part of the `live` rows, and `response` is Phi^H of it.
    `norm` is about the RMS of the column norms, and `flat` is Phi / `norm` times an image of ones.
    """

    operator: Operator
    dtype: np.dtype[np.generic]
    live: Array

    def __post_init__(self) -> None:
        (M, N), C = self.operator.shape, self.dtype.itemsize // 8
        # Signs estimate a trace best. The jitter keeps a column's entries from cancelling.
        rng = np.random.default_rng(0)
        parts = rng.choice([-1.0, 1.0], M * C) * rng.uniform(0.9, 1.1, M * C)
        self.white = (parts / np.mean(parts**2) ** 0.5).view(self.dtype) * self.live
        self.response = self.product(self.white, True)
        self.observed: Array = self.response != 0  # the pixels that some measurement touches
        self.norm = float(scipy.linalg.norm(self.centred())) / (N * C) ** 0.5
        self.flat = self.product(np.full(N, 1 / (self.norm or 1), self.dtype), False)

    def product(self, x: Array, adjoint: bool) -> Array:
        """Phi @ x or Phi^H @ x, for one vector."""
        return np.ascontiguousarray(self.operator.apply(x[:, None], adjoint)[:, 0])

    def centred(self) -> Array:
        """`response` less its mean, which for patterns of 0 and 1 would hide all else.

        A little of the mean stays, for a Phi that sees nothing but the sum of the pixels.
        """
        return np.asarray(self.response - 0.9999 * self.response.mean())

    def without_masked_rows(self, y: Array) -> "Probe":
        """Leave out rows that are zero in both Phi and y. They would say that there is no noise."""
        if y.all():
            return self
        live = (y != 0) | (self.product(self.response / self.norm / self.norm, False) != 0)
        return self if live.all() else Probe(self.operator, self.dtype, live)
