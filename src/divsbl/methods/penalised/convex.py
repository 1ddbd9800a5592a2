"""The convex problems in sum_i ||w_i * x_i||: as a penalty, or under a bound on the residual.

Coordinate descent is the fastest way to most of them, but crawls when the penalty is tiny or the
columns are near parallel. So it runs until it has cost about what the interior-point method
would, and then that takes over.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.linalg import norm
from scipy.linalg import lstsq, svd

from divsbl._core import Design
from divsbl._typing import Array, Reals
from divsbl.methods.penalised._descent import Descent
from divsbl.methods.penalised.conic import InteriorPoint

Iterates = Iterator[tuple[Array, bool]]  # each x, and whether it is the answer

# Singular values under this share of the largest count as zero.
RANK = 1e-9
# A residual bound under this share of ||y|| goes straight to the interior-point method.
TIGHT = 1e-4
# The interior-point method resolves weights this many times above or below those that matter.
SPREAD = 1e6
# A penalty of this share of the least that gives x = 0 is as good as none.
VANISHING = 1e-10


class MixedNorm:
    """Solvers for one Phi and `weights` w, over the design's blocks if `grouped`, else entries."""

    def __init__(self, design: Design, weights: Reals, grouped: bool, nonnegative: bool) -> None:
        self.design, self.weights, self.grouped = design, weights, grouped
        self.nonnegative = nonnegative
        self.starts = design.starts if grouped else np.arange(design.shape[1] + 1, dtype=np.intc)

    def norms(self, x: Array) -> Reals:
        """Each block's norm, for x (N, T)."""
        out: Reals = np.sqrt(np.add.reduceat((np.abs(x) ** 2).sum(axis=1), self.starts[:-1]))
        return out

    def top_level(self, y: Array) -> float:
        """The least penalty at which x = 0."""
        pull = (y.conj().T @ self.design.matrix / self.weights).T
        return float(self.norms(self.allowed(pull)).max())

    def allowed(self, x: Array) -> Array:
        return np.maximum(x, 0) if self.nonnegative else x

    def descent(self, y: Array, start: Array | None = None) -> Descent:
        descent = Descent(
            self.design, y, self.weights, grouped=self.grouped, nonnegative=self.nonnegative
        )
        if start is not None:
            descent.x[:] = self.allowed(start)
        return descent

    def penalised(self, y: Array, level: float, tol: float, start: Array | None) -> Iterates:
        """Minimise ||y - Phi x||^2 / 2 + level * sum_i ||w_i * x_i||."""
        descent = self.descent(y, start)
        descent.aim(level, tol)
        x = descent.x
        while level and self.affordable(descent):
            yield x, descent.advance(1)
        yield from self.interior(y, tol, level=level)

    def constrained(self, y: Array, radius: float, tol: float, start: Array | None) -> Iterates:
        """Minimise sum_i ||w_i * x_i|| subject to ||y - Phi x|| <= radius.

        This is the penalised problem at the level where ||r|| = radius. The slope of log ||r||
        against log level lies in (0, 1], which keeps the secant method safe.
        """
        descent, size = self.descent(y, start), float(norm(y))
        if radius >= size:
            yield np.zeros_like(descent.x), True
        x, top, slope = descent.x, self.top_level(y), 1.0
        r = y if start is None else y - self.design.matrix @ x
        level = top if start is None else min(self.top_level(r), top)
        miss = np.log(max(float(norm(r)), TIGHT * size) / max(radius, TIGHT * size))
        while radius > TIGHT * size and level > 1e-3 * TIGHT * top and self.affordable(descent):
            move = min(max(-miss / slope, -1.5), 1.5)
            level, last_miss = level * np.exp(move), miss
            gap = max(tol, min(0.1 * abs(miss), 0.3 * miss**2))
            descent.aim(level, gap)
            while self.affordable(descent) and not descent.advance(1):
                yield x, False
            miss = np.log(max(descent.misfit, 1e-300) / radius**2) / 2
            yield x, bool(descent.converged and gap == tol and abs(miss) <= tol)
            if move:
                slope = min(max((miss - last_miss) / move, 0.02), 1)
        yield from self.interior(y, tol, radius=radius)

    def affordable(self, descent: Descent) -> bool:
        """Whether `descent` has so far cost less than the interior-point method would."""
        M, N = self.design.shape
        return descent.n_iter < 1000 and descent.work < 2e5 + 2.0 * N * min(M, N)

    @cached_property
    def range(self) -> tuple[Array, Reals, Array]:
        """Phi's singular value decomposition, cut to its rank. Few problems need it."""
        U, s, Vh = svd(self.design.matrix, full_matrices=False, check_finite=False)
        rank = np.count_nonzero(s > RANK * s[0])
        return U[:, :rank], s[:rank], Vh[:rank]

    def radius_for(self, y: Array, noise: float, variance: float) -> float:
        """The residual that a good fit leaves, for entries of x with this `variance`.

        That is all of y along directions too weak to lift x above the noise, and about a third of
        the noise along the others.
        """
        U, s, _ = self.range
        strong = U[:, s**2 * variance > noise]
        rest = norm(y - strong @ (strong.conj().T @ y))
        return float(np.sqrt(rest**2 + strong.shape[1] * y.shape[1] * noise / 3))

    def tamed(self, rank: int, share: float) -> Reals:
        """The weights, held near that of the dearest column that the solution could use.

        That is the one that completes Phi's range, or that a penalty of `share` times ||y|| just
        lets in. Far cheaper columns are as good as free, and far dearer ones barred.
        """
        dearest = np.partition(self.weights, rank - 1)[rank - 1]
        dearest /= max(1, dearest * share)
        clipped: Reals = np.clip(self.weights, dearest / SPREAD, dearest * SPREAD)
        return clipped

    def interior(self, y: Array, tol: float, level: float = 0, radius: float = 0) -> Iterates:
        """Solve either by the interior-point method. A radius out of reach gives the best fit."""
        if self.nonnegative and not level:  # then only a solve can tell what is in reach
            least = VANISHING * self.top_level(y)
            if not least:
                yield np.zeros((len(self.weights), y.shape[1])), True
            for x, done in self.within_range(y, tol, least, 0):
                if done and norm(y - self.design.matrix @ x) < radius:
                    break
                yield self.polished(x, y, radius) if done else x, done
            else:
                return
        for x, done in self.within_range(y, tol, level, radius):
            yield self.polished(x, y, radius) if done and not level else x, done

    def within_range(self, y: Array, tol: float, level: float, radius: float) -> Iterates:
        """Work within Phi's range; the rest of y is residual whatever x is."""
        U, s, Vh = self.range
        inside, weights = U.conj().T @ y, self.tamed(len(s), level / norm(y))[:, None]
        radius = np.sqrt(max(radius**2 - norm(y - U @ inside) ** 2, 0))
        damping = (level + radius) / norm(y) * 1e-3
        ridge_fit = Vh.conj().T @ (inside * (s / (s**2 + damping**2))[:, None])
        if norm(inside) <= max(radius, RANK * norm(y)):
            yield np.zeros_like(ridge_fit), True
        if len(s) == self.design.shape[1] and not (level or radius or self.nonnegative):
            yield ridge_fit, True  # least squares has only one solution
        size = self.norms(ridge_fit * weights).max()
        A = s[:, None] * Vh / weights.T
        search = InteriorPoint(A, inside, self.starts, size, level, radius, self.nonnegative)
        for z, done in search.iterates(tol):
            yield z / weights, done

    def polished(self, x: Array, y: Array, radius: float) -> Array:
        """Move x toward least squares on its support, until ||r|| is down to `radius`.

        The interior-point method's error is relative to ||y||, and can be large beside the radius.
        """
        Phi, move = self.design.matrix, np.zeros_like(x)
        r = y - Phi @ x
        excess = norm(r) ** 2 - radius**2
        if excess <= 0:
            return x
        for signal in range(y.shape[1]) if self.nonnegative else [slice(None)]:
            used = x[:, signal].reshape(len(x), -1).any(axis=1)
            if used.any():
                fit = lstsq(Phi[:, used], r[:, signal], RANK, lapack_driver="gelsy")
                move[used, signal] = fit[0]
        gain = float(norm(Phi @ move)) ** 2
        if gain < excess / 2:  # the radius is out of reach
            return x
        return self.allowed(x + (1 - np.sqrt(max(1 - excess / gain, 0))) * move)
