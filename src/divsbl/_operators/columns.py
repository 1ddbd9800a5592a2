"""An operator as the solvers see it: unit columns, sorted by block, without the zero ones."""

import numpy as np

from divsbl._core import Design
from divsbl._typing import Array, Reals

RUN = 128  # neighbouring columns that share one estimate of their coherence


class UnitColumns:
    """The matrix-free counterpart of `Design.matrix`."""

    def __init__(self, design: Design) -> None:
        self.design, self.operator = design, design.operator
        in_order = np.array_equal(design.columns, np.arange(design.n_given))
        self.columns = None if in_order else design.columns.astype(np.intp)
        self.weights = np.zeros((design.n_given, 1))  # in the caller's order
        self.weights[self.kept, 0] = 1 / design.norms

    @property
    def kept(self) -> Array | slice:
        return slice(None) if self.columns is None else self.columns

    def forward(self, x: Array) -> Array:
        """Phi @ x, for x (N, n)."""
        out = np.empty((self.design.shape[0], x.shape[1]), self.design.dtype, order="F")
        self.multiply(x, out, adjoint=False)
        return out

    def adjoint(self, y: Array) -> Array:
        """Phi^H @ y, for y (M, n)."""
        out = np.empty((self.design.shape[1], y.shape[1]), self.design.dtype, order="F")
        self.multiply(y, out, adjoint=True)
        return out

    def multiply(self, x: Array, out: Array, adjoint: bool) -> None:
        """Write either product into `out`."""
        if self.columns is None:
            self.operator.apply_scaled(x, out, adjoint, self.weights)
            return
        whole = np.zeros((self.design.n_given, x.shape[1]), out.dtype, order="F")
        if adjoint:
            self.operator.apply_scaled(x, whole, adjoint, self.weights)
            out[:] = whole[self.columns]
        else:
            whole[self.columns] = x
            self.operator.apply_scaled(whole, out, adjoint, self.weights)

    def gram(self) -> Array:
        """Phi^H Phi, (N, N)."""
        return np.asarray(self.operator.gram(self.weights)[self.kept][:, self.kept])

    def coherence(self) -> Reals:
        """Estimate each column's squared inner product with the one before, a run at a time."""
        sketch = (self.operator.column_sketch * self.weights)[self.kept].T
        N = sketch.shape[1]
        starts = np.arange(0, max(N - RUN // 2, 1), RUN)
        lagged = np.einsum("kj,kj->j", sketch[:, 1:], sketch[:, :-1].conj())
        power = np.einsum("kj,kj->j", sketch, sketch.conj()).real
        ratio = np.add.reduceat(np.r_[0, lagged], starts) / np.add.reduceat(power, starts)
        return np.repeat(np.abs(ratio) ** 2, np.diff(starts, append=N))
