"""An operator as the solvers see it: unit columns, sorted by block, without the zero ones."""

import numpy as np

from divsbl._core import Design
from divsbl._typing import Array, Reals


class UnitColumns:
    """The matrix-free counterpart of `Design.matrix`."""

    def __init__(self, design: Design) -> None:
        self.design, self.operator = design, design.operator
        self.weights = 1 / design.norms[:, None]
        in_order = np.array_equal(design.columns, np.arange(design.n_given))
        self.columns = None if in_order else design.columns.astype(np.intp)

    def forward(self, x: Array) -> Array:
        """Phi @ x, for x (N, n)."""
        x = x * self.weights
        if self.columns is not None:
            x, placed = np.zeros((self.design.n_given, x.shape[1]), x.dtype, order="F"), x
            x[self.columns] = placed
        return np.asarray(self.operator.apply(x))

    def adjoint(self, y: Array, out: Array | None = None) -> Array:
        """Phi^H @ y, for y (M, n)."""
        x = self.operator.apply(y, adjoint=True)
        x = x if self.columns is None else x[self.columns]
        return np.asarray(np.multiply(x, self.weights, out=out))

    def multiply(self, x: Array, out: Array, adjoint: bool) -> None:
        """Write either product into `out`."""
        if adjoint:
            self.adjoint(x, out)
        else:
            out[:] = self.forward(x)

    def coherence(self) -> Reals:
        """Estimate each column's squared inner product with the one before, over runs of 128."""
        from scipy.ndimage import uniform_filter1d

        probes = self.operator.draw(np.random.default_rng(2), self.design.shape[0], 2)
        response = self.adjoint(probes)
        lagged = uniform_filter1d((response * np.roll(response, 1, axis=0).conj()).sum(axis=1), 128)
        power = uniform_filter1d((np.abs(response) ** 2).sum(axis=1), 128)
        return np.asarray(np.abs(lagged / power) ** 2)
