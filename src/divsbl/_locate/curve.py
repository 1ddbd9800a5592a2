"""The caller's atoms as a curve: checked, sampled finely enough to search, and differentiated."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from divsbl._input import checks
from divsbl._locate.distinct import live_rows, shared_range
from divsbl._typing import Array, Reals

WIDEST = 0.45  # radians between neighbouring atoms: a source between them loses 5% of its power
HALVINGS = 5


class Curve:
    """`atoms` over the range of `grid`, for a y of M rows.

    Attributes
    ----------
    grid : (N,) sorted, and finer than the caller's where that is too coarse to search
    unit : (M, N) the atoms there, with unit norm unless they are zero
    length : the angle, in radians, through which the atoms turn over the whole grid
    rounding : the relative error of an atom
    """

    unit: Array

    def __init__(self, atoms: Callable[[Reals], ArrayLike], grid: ArrayLike, M: int) -> None:
        if not callable(atoms):
            raise TypeError(
                "atoms must be a function from K positions to an (M, K) array, not "
                f"{type(atoms).__name__}. For a fixed matrix, use divsbl.solve."
            )
        self.atoms, self.M, self.rounding = atoms, M, float(np.finfo(float).eps)
        self.rows: Array | slice = slice(None)
        self.range: Array | None = None
        self.sample(_check_grid(grid))
        if not self.unit.any():
            raise ValueError("atoms(grid) is zero everywhere.")
        steps = self.steps()
        # A periodic grid that leaves out its end, as a DFT's does, is one step short.
        if 0.7 * steps[-1] < _angles(self.unit[:, -1:], self.unit[:, :1])[0] < 1.4 * steps[-1]:
            self.close()
        for _ in range(HALVINGS):
            is_wide = self.steps() > WIDEST
            if not is_wide.any():
                break
            self.sample(np.union1d(self.grid, (self.grid[:-1] + np.diff(self.grid) / 2)[is_wide]))
        self.length = float(self.steps().sum())

    def __call__(self, positions: Reals) -> Array:
        """The atoms (M, K), in double precision."""
        A = checks.finite("atoms(positions)", self.atoms(positions.copy()))
        if A.shape != (self.M, len(positions)):
            raise ValueError(
                f"atoms must return one column for each position and one row for each of y's: "
                f"shape {(self.M, len(positions))} here, not {A.shape}."
            )
        if A.dtype.kind in "fc":
            self.rounding = max(self.rounding, float(np.finfo(A.dtype).eps))
        return self.restrict(A.astype(complex if A.dtype.kind == "c" else float, copy=False))

    def drop_idle_rows(self, y: Array) -> None:
        """From now on, leave out the rows in which neither the atoms nor y hold anything new."""
        rows = live_rows(self.unit, y)
        if len(rows) < 3:
            raise ValueError("atoms and y must have at least 3 rows that differ and are not zero.")
        self.range = shared_range(self.unit[rows], y[rows])
        if len(rows) < self.M or self.range is not None:
            self.rows = rows
            self.unit = normalise(self.restrict(self.unit))[0]
            self.length = float(self.steps().sum())

    def restrict(self, X: Array) -> Array:
        """X (M, n) without the idle rows."""
        return X[self.rows] if self.range is None else self.range.conj().T @ X[self.rows]

    def sample(self, grid: Reals) -> None:
        checks.memory("The atoms of the grid", 48.0 * self.M * len(grid), "Use a coarser grid.")
        self.grid, self.unit = grid, normalise(self(grid))[0]

    def close(self) -> None:
        """Add one step to the grid, if the atom there is the first one again."""
        beyond = 2 * self.grid[-1:] - self.grid[-2]
        with np.errstate(all="ignore"):  # the atoms need not be defined there
            atom = np.asarray(self.atoms(beyond.copy()))
            if _angles(normalise(atom)[0], self.unit[:, :1])[0] < 1e-3 and atom.any():
                self.grid, self.unit = np.r_[self.grid, beyond], np.c_[self.unit, self.unit[:, 0]]

    def steps(self) -> Reals:
        return _angles(self.unit[:, :-1], self.unit[:, 1:])

    def spacing(self, positions: Reals) -> Reals:
        """The width of the grid's cell at each position."""
        return np.diff(self.grid)[np.searchsorted(self.grid[1:-1], positions)]

    def slopes(self, positions: Reals) -> Array:
        """The atoms' derivatives (M, K), by central differences that stay within the grid."""
        step = np.maximum(
            np.cbrt(self.rounding) * self.spacing(positions), 100 * np.spacing(abs(positions))
        )
        ends = np.clip([positions - step, positions + step], self.grid[0], self.grid[-1])
        before, after = np.hsplit(self(ends.ravel()), 2)
        return np.asarray((after - before) / (ends[1] - ends[0]))


def normalise(A: Array) -> tuple[Array, Reals]:
    """A with unit columns, and their norms. A zero column stays so, and has the norm 1."""
    peaks = abs(A).max(axis=0)
    peaks[peaks == 0] = 1
    norms = peaks * np.maximum(np.linalg.norm(A / peaks, axis=0), 1)  # squares could overflow
    return A / norms, norms


def _angles(A: Array, B: Array) -> Reals:
    """Between the matching unit columns of A and B; zero where either is zero."""
    cosines = np.minimum(abs(np.einsum("ij,ij->j", A.conj(), B)), 1)
    return np.asarray(np.arccos(cosines) * (A.any(axis=0) & B.any(axis=0)))


def _check_grid(grid: ArrayLike) -> Reals:
    points = checks.finite("grid", grid)
    if points.ndim != 1 or np.iscomplexobj(points):
        raise ValueError(
            "grid must be a one-dimensional array of real positions, not "
            f"{points.dtype} of shape {points.shape}."
        )
    distinct = np.unique(points.astype(float))
    if len(distinct) < 2:
        raise ValueError("grid must hold at least two different positions.")
    return distinct
