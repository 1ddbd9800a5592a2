"""A tall operator as a small matrix with the same posterior under white Gaussian noise.

With Phi = Q R, |y - Phi x|^2 is |Q^H y - R x|^2 plus the least-squares misfit. So R stands for Phi,
and some zero rows below it carry that misfit's level, for the check against least squares.
"""

import numpy as np
import scipy

from divsbl._core import Design
from divsbl._input.problem import block_labels, make_design
from divsbl._operators import UnitColumns
from divsbl._typing import Array

SPARE = 300  # zero rows: enough to refute a fit that takes a few percent more of y for noise
FEW_DEPENDENT = 32  # more dependent columns than this cost too much to search among


class Tall:
    """`design` holds R above the zero rows, with the operator's columns and blocks."""

    def __init__(self, design: Design) -> None:
        (M, N), self.Phi = design.shape, UnitColumns(design)
        gram = self.Phi.gram()
        rounding = max(N * np.finfo(float).eps, 10 * design.operator.rounding)
        factor, pivots, rank, _ = scipy.linalg.get_lapack_funcs("pstrf", [gram])(gram, rounding)
        while self.is_rounding(factor[:rank, :rank], pivots[:rank] - 1):
            rank -= 1
        R, self.pivots = np.triu(factor[:rank]), pivots[:rank] - 1
        self.triangle = np.asfortranarray(R[:, :rank])
        self.null: Array | None = None  # (N, N - rank), if a few columns depend exactly on others
        if 0 < N - rank <= FEW_DEPENDENT and abs(R[-1, rank - 1]) > 1e-4:
            shares = scipy.linalg.solve_triangular(self.triangle, R[:, rank:])
            self.null = np.vstack([shares, -np.eye(N - rank)])[np.argsort(pivots)]
        small = np.zeros((rank + SPARE, design.n_given), design.dtype)
        small[:rank, design.columns[pivots - 1]] = R * design.norms[pivots - 1]
        labels = block_labels(design.columns, design.starts, design.n_given)
        self.design = make_design(small, design.dtype.kind == "c", 1, labels, design.grouped)
        # Sums with random weights look like noise, and keep joint signals that are copies so.
        weights, rows = np.random.default_rng(0).standard_normal(M), np.arange(M)
        self.fold = scipy.sparse.csr_array((weights, (rows % SPARE, rows)))

    def is_rounding(self, R: Array, columns: Array) -> bool:
        """Whether R's last row is mere rounding in the Gram matrix: Phi R^-1 has unit columns."""
        x = np.zeros((self.Phi.design.shape[1], 1), R.dtype)
        x[columns] = scipy.linalg.solve_triangular(R, np.eye(len(R), 1, 1 - len(R)))
        return bool(len(R) > 1 and np.linalg.norm(self.Phi.forward(x)) < 0.5)

    def reduce(self, y: Array) -> tuple[Array, Array, float]:
        """For y (M, T): the small y, and the residual and noise deviation of least squares."""
        x, residual = np.zeros((self.design.shape[1], y.shape[1]), y.dtype), y
        for _ in range(3):  # the later rounds win back the digits that the Gram matrix lost
            gradient = self.Phi.adjoint(residual)[self.pivots]
            x[self.pivots] += scipy.linalg.cho_solve((self.triangle, False), gradient)
            residual = y - self.Phi.forward(x)
        spare = self.fold @ residual
        deviation = np.linalg.norm(residual) / np.sqrt(y.size - x[self.pivots].size)
        spare *= deviation * np.sqrt(spare.size) / (np.linalg.norm(spare) or 1)
        return np.vstack([self.triangle @ x[self.pivots], spare]), residual, float(deviation)

    def sparsest(self, y: Array) -> Array:
        """Of the x that fit the small y best, about the one of least l1 norm, by reweighting.

        An intercept beside a full set of indicators can be spread over them all, and EP does not
        find its way back from there.
        """
        assert self.null is not None
        x = np.zeros((len(self.null), y.shape[1]), y.dtype)
        x[self.pivots] = scipy.linalg.solve_triangular(self.triangle, y[:-SPARE])
        weights = np.ones((len(x), 1))
        for _ in range(30):
            x -= self.null @ np.linalg.lstsq(weights * self.null, weights * x, rcond=None)[0]
            weights = (np.linalg.norm(x, axis=1, keepdims=True) + 1e-6) ** -0.5
        return x


def can_cancel(design: Design) -> bool:
    """Whether some x is far weaker in Phi x than any would be if the tall Phi were random.

    One pair of parallel columns among thousands is enough, and probes miss it. LSQR finds such a
    direction last, so it is what a few steps leave of a random x. Cost: at most 45 products.
    """
    (M, N), Phi = design.shape, UnitColumns(design)
    A = scipy.sparse.linalg.LinearOperator(
        (M, N),
        lambda x: Phi.forward(x.reshape(N, 1)),
        lambda y: Phi.adjoint(y.reshape(M, 1)),
        dtype=design.dtype,
    )
    x = np.random.default_rng(0).standard_normal(N).astype(design.dtype)
    left = x - scipy.sparse.linalg.lsqr(A, A @ x, atol=0, btol=1e-4, iter_lim=20)[0]
    least = 1 - np.sqrt(N / M)  # Marchenko and Pastur's smallest singular value
    return bool(np.linalg.norm(A @ left) < 0.2 * least * np.linalg.norm(left))
