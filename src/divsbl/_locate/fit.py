"""Sources at given positions: their likelihood, and the positions near them that fit best.

The amplitudes are Gaussian with any covariance, so sources may be coherent, and are integrated
out. With one snapshot all this is plain least squares.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy.linalg import svd
from scipy.optimize import least_squares

from divsbl._locate.curve import Curve, normalise
from divsbl._locate.distinct import NEGLIGIBLE
from divsbl._typing import Array, Reals


class Snapshots:
    """y (M, T) of unit RMS, as the eigenvectors `U` and eigenvalues `powers` of y y^H / T."""

    def __init__(self, y: Array, curve: Curve) -> None:
        self.curve, (self.M, self.T) = curve, y.shape
        self.width = 2 if np.iscomplexobj(y) or np.iscomplexobj(curve.unit) else 1
        if self.T > self.M:
            y = np.asarray(np.linalg.qr(y.conj().T, mode="r")).conj().T
        self.U, values, _ = svd(y, full_matrices=False)
        self.powers = values**2 / self.T
        self.root = self.U * np.sqrt(self.powers)
        # Mixtures of other snapshots add no evidence. A y that fills every row may have any number.
        rank = int(np.count_nonzero(self.powers > NEGLIGIBLE * self.powers[0]))
        if 0 < rank < self.M:
            self.T = rank
        # Less noise than this is the atoms' rounding, or the optimiser's, and holds no source.
        self.least_noise = max(1e-18, (10 * curve.rounding) ** 2)


class Fit:
    """Sources at `positions`, whose atoms are `A` times `norms`, and span `basis`."""

    def __init__(self, data: Snapshots, positions: Reals) -> None:
        self.data, self.positions = data, positions
        atoms = data.curve(positions) if len(positions) else data.curve.unit[:, :0]
        self.A, self.norms = normalise(atoms)
        U, values, Vh = np.linalg.svd(self.A, full_matrices=False)
        rank = np.count_nonzero(values > 1e-7)  # sources that have merged count once
        self.basis, self.inverse = U[:, :rank], Vh[:rank].conj().T / values[:rank]

    def outside(self, X: Array) -> Array:
        """The part of X (M, n) that the atoms do not span."""
        return np.asarray(X - self.basis @ (self.basis.conj().T @ X))

    def amplitudes(self, X: Array) -> Array:
        return np.asarray(self.inverse @ (self.basis.conj().T @ X) / self.norms[:, None])

    @cached_property
    def misfit(self) -> float:
        """The squared residual of a snapshot."""
        return float(np.linalg.norm(self.outside(self.data.root)) ** 2)

    @property
    def free(self) -> float:
        """The rows that the amplitudes and positions leave to the noise."""
        data = self.data
        return float(data.M - len(self.positions) * (1 + 1 / (data.width * data.T)))

    @property
    def noise(self) -> float:
        return max(self.misfit / self.free, self.data.least_noise)

    @cached_property
    def strong(self) -> Reals:
        """The eigenvalues of the covariance within the atoms' span that stand above the noise."""
        powers = np.linalg.svd(self.basis.conj().T @ self.data.root, compute_uv=False) ** 2
        return np.asarray(powers[powers > self.noise])

    @cached_property
    def cost(self) -> float:
        """log det of the most likely covariance: less the log likelihood, for each snapshot."""
        data, rank = self.data, len(self.strong)
        within = np.linalg.svd(self.basis.conj().T @ data.root, compute_uv=False)[rank:] ** 2
        noise = max((self.misfit + within.sum()) / (data.M - rank), data.least_noise)
        return float(np.log(self.strong).sum() + (data.M - rank) * np.log(noise))

    def target(self) -> Array:
        """The signal subspace, weighted so that fitting it is as good as maximum likelihood."""
        K = len(self.positions)
        powers = np.maximum(self.data.powers[:K], 1e-300)
        excess = np.maximum(powers - self.noise, 1e-3 * powers)
        return np.asarray(self.data.U[:, :K] * excess / np.sqrt(powers))

    def jacobian(self, target: Array) -> Reals:
        """Of ``outside(target)`` by the positions, in Kaufman's form."""
        slopes = self.outside(self.data.curve.slopes(self.positions))
        columns = -np.einsum("mk,kt->mtk", slopes, self.amplitudes(target))
        return _parts(columns.reshape(-1, len(self.positions)))

    def refine(self, tol: float) -> Fit:
        """Move the sources, within the grid, until the squared residual changes by under `tol`."""
        curve, target, start = self.data.curve, self.target(), self.positions
        cell, last = curve.spacing(start), self

        def at(steps: Reals) -> Fit:
            nonlocal last
            positions = np.clip(start + cell * (steps - 1), curve.grid[0], curve.grid[-1])
            if not np.array_equal(positions, last.positions):
                last = Fit(self.data, positions)
            return last

        if self.misfit < self.data.least_noise:
            return self
        # The steps count from 1, since the first trust region is as large as the starting point.
        solution = least_squares(
            lambda steps: _parts(at(steps).outside(target).ravel()),
            np.ones(len(start)),
            lambda steps: at(steps).jacobian(target) * cell,
            bounds=(1 + (curve.grid[0] - start) / cell, 1 + (curve.grid[-1] - start) / cell),
            method="dogbox",
            ftol=tol,
            xtol=1e-12,
            gtol=None,
            max_nfev=30,
        )
        return at(solution.x)

    def std(self) -> Reals:
        """The positions' standard errors, from Fisher's information."""
        if not len(self.positions):
            return np.zeros(0)
        data, cell = self.data, self.data.curve.spacing(self.positions)
        _, values, Vh = np.linalg.svd(self.jacobian(self.target()) * cell, full_matrices=False)
        spread = np.linalg.norm(Vh / np.maximum(values, 1e-100)[:, None], axis=0)
        std = cell * spread * np.sqrt(self.noise / (data.width * data.T))
        return np.asarray(np.minimum(std, np.ptp(data.curve.grid)))


def _parts(X: Array) -> Reals:
    return np.concatenate([X.real, X.imag]) if np.iscomplexobj(X) else X
