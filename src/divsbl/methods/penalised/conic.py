"""An interior-point method for the convex problems that coordinate descent finds slow.

    minimise  sum_i ||z_i|| + ||r||^2 / (2 level)    or    sum_i ||z_i|| with ||r|| <= radius

where r = y - A z. A level or radius of zero gives Basis Pursuit. Each norm is a second-order cone
(t_i, z_i), t_i >= ||z_i||, and the steps are Mehrotra's, with Nesterov-Todd scaling. About twenty
reach nine digits whatever the conditioning, and nearly all their work is dense LAPACK.

To keep z from being negative, each of its entries is set equal to the head of a cone with no tail.
"""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.linalg import norm
from scipy.linalg import get_blas_funcs, get_lapack_funcs
from scipy.linalg.lapack import dpotrs

from divsbl._input import checks
from divsbl._typing import Array, Indices, Reals

# The share of the way to the cones' boundary that a step may go.
STEP = 0.99
# The error that rounding may leave: a search that stalls under it has converged.
ATTAINABLE = 1e-7


class Cones:
    """The algebra of n cones. A point is one real vector: the n heads t_i, then all the tails."""

    def __init__(self, lengths: Array) -> None:
        self.n = n = len(lengths)
        self.owner = np.concatenate([np.arange(n), np.repeat(np.arange(n), lengths)])
        self.unit = 1.0 * (np.arange(len(self.owner)) < n)
        self.sign = 2 * self.unit - 1

    def dot(self, a: Array, b: Array) -> Array:
        return np.bincount(self.owner, a * b)

    def det(self, a: Array) -> Array:
        """t^2 - ||z||^2, which is positive inside a cone."""
        return self.dot(a, self.sign * a)

    def product(self, a: Array, b: Array) -> Array:
        """The Jordan product."""
        out: Array = a[self.owner] * b + b[self.owner] * a
        out[: self.n] = self.dot(a, b)
        return out

    def quotient(self, b: Array, a: Array) -> Array:
        """The x with ``product(a, x) = b``."""
        head = self.dot(self.sign * a, b) / self.det(a)
        out: Array = (b - head[self.owner] * a) / a[self.owner]
        out[: self.n] = head
        return out

    def reflect(self, u: Array, a: Array) -> Array:
        """(2 u u^T - diag(sign)) a, cone by cone."""
        out: Array = 2 * self.dot(u, a)[self.owner] * u - self.sign * a
        return out

    def longest_step(self, a: Array, *moves: Array) -> float:
        """The longest step, up to 1 / STEP, along each of `moves` that keeps `a` in the cones."""
        inverse, size = STEP, self.det(a)
        for move in moves:
            slope = self.dot(self.sign * a, move)
            root = np.sqrt(np.maximum(slope**2 - size * self.det(move), 0))
            inverse = max(inverse, ((root - slope) / size).max())
        return 1 / inverse


class InteriorPoint:
    """The problem above for A (m, N) of full row rank and y (m, T), with blocks cut at `starts`.

    A positive `radius` makes r the tail of one more cone, whose head is fixed. `size` is a guess
    at the largest ||z_i||, best made too high.
    """

    def __init__(
        self,
        A: Array,
        y: Array,
        starts: Indices,
        size: float,
        level: float,
        radius: float,
        nonnegative: bool,
    ) -> None:
        checks.memory(
            "The interior-point method's workspace",
            3.0 * A.nbytes * y.shape[1],
            "Use fewer joint signals, or a larger penalty or epsilon.",
        )
        self.A, self.y = np.asfortranarray(A), np.ascontiguousarray(y)
        self.column_norms = np.linalg.norm(A, axis=0)[:, None]
        self.starts, self.sizes, self.level, self.radius = starts, np.diff(starts), level, radius
        self.N, self.n = A.shape[1], len(self.sizes)
        self.depth = y.shape[1] * y.itemsize // 8  # real numbers in a row of z
        ball, signs = [len(A)] if radius else [], [0] * (self.N * self.depth * nonnegative)
        self.cones = Cones(self.depth * np.concatenate([self.sizes, ball, signs]).astype(int))
        self.signs = slice(self.n + len(ball), self.cones.n) if nonnegative else None
        self.primal, self.dual = size * self.cones.unit, self.cones.unit.copy()
        if self.signs:  # the dual starts feasible, and every step keeps it so
            self.dual[self.signs] = 0.5 / np.sqrt(self.depth * self.sizes.max())
            self.tails(self.dual)[: self.N] = -self.dual[self.signs.start]
        self.theta = np.zeros_like(self.y)  # the multipliers of the equations
        if radius:
            self.primal[self.n], self.dual[self.n] = radius, size / radius

    def iterates(self, tol: float) -> Iterator[tuple[Array, bool]]:
        """Yield each z (N, T), and whether it is the answer. If rounding stalls it, the best."""
        least, best = np.inf, self.solution()
        while True:
            with np.errstate(all="ignore"):  # a step that rounding spoils has no finite error
                self.step()
                error = self.error()
            if not np.isfinite(error) or least < min(error, ATTAINABLE):
                yield best, least <= max(tol, ATTAINABLE)
                return
            z = self.solution()
            if error < least:
                least, best = error, z
            yield z, error <= 1e-3 * tol  # the spare digits tell zeros from small entries

    def tails(self, point: Array) -> Array:
        """A view of z (N, T), with r (m, T) below it if there is a radius."""
        return point[self.cones.n :].view(self.y.dtype).reshape(-1, self.y.shape[1])

    def copies(self, point: Array) -> Array:
        """A view (N, T) of the heads that keep z from being negative."""
        return point[self.signs].reshape(self.N, -1)

    def estimate(self) -> Array:
        """z (N, T). Its copies are never negative, though they equal it only in the end."""
        return self.copies(self.primal) if self.signs else self.tails(self.primal)[: self.N]

    def residual(self, primal: Array, theta: Array) -> Array:
        """What the equations miss by. Without a radius, r = level * theta."""
        tails = self.tails(primal)
        r = tails[self.N :] if self.radius else self.level * theta
        out: Array = self.y - self.A @ tails[: self.N] - r
        return out

    def error(self) -> float:
        """The larger of the relative duality gap and infeasibility; NaN outside the cones."""
        if not np.all((self.cones.det(self.primal) > 0) & (self.cones.det(self.dual) > 0)):
            return np.nan
        objective = self.primal[: self.n].sum() + self.level * norm(self.theta) ** 2 / 2
        terms = norm(self.y) + norm(self.column_norms * self.tails(self.primal)[: self.N])
        miss = norm(self.residual(self.primal, self.theta))
        miss += norm(self.column_norms * (self.estimate() - self.tails(self.primal)[: self.N]))
        return float(np.max([self.primal @ self.dual / objective, miss / terms]))

    def solution(self) -> Array:
        """z, with zeros for the blocks that are negligible and whose dual is clear of its bound."""
        z, least = self.estimate(), norm(self.y) * ATTAINABLE
        if self.signs:
            z = z * (
                self.column_norms * z > np.minimum(norm(self.y) * self.copies(self.dual), least)
            )
        effect = np.maximum.reduceat((self.column_norms * np.abs(z)).max(axis=1), self.starts[:-1])
        slack = self.cones.det(self.dual)[: self.n]
        kept = effect > np.minimum(norm(self.y) * slack, least)
        out: Array = z * np.repeat(kept, self.sizes)[:, None]
        return out

    def step(self) -> None:
        cones, owner = self.cones, self.cones.owner
        primal_size, dual_size = np.sqrt(cones.det(self.primal)), np.sqrt(cones.det(self.dual))
        # The scaling W = eta * reflect(root) has W^2 dual = primal, and W^2 = eta^2 * reflect(w).
        w = self.primal / primal_size[owner] + cones.sign * self.dual / dual_size[owner]
        w /= np.sqrt(2 + 2 * cones.dot(self.primal, self.dual) / (primal_size * dual_size))[owner]
        root = (w + cones.unit) / np.sqrt(2 + 2 * w[owner])
        eta = np.sqrt(primal_size / dual_size)[owner]

        def scale(a: Array) -> Array:
            out: Array = eta * cones.reflect(root, a)
            return out

        middle, newton = scale(self.dual), self.newton(np.sqrt(2) * eta * w, eta[: cones.n] ** 2)

        def direction(target: Array, passes: int) -> tuple[Array, Array, Array, Array]:
            """Moves of theta, the dual, and both scaled points, which add up to `target`."""
            d_theta, d_dual = np.zeros_like(self.y), np.zeros_like(self.dual)
            scaled_dual = d_dual
            for _ in range(passes):  # each refines the last
                newton(self.primal + scale(target - scaled_dual), d_theta, d_dual)
                scaled_dual = scale(d_dual)
            return d_theta, d_dual, scaled_dual, target - scaled_dual

        moves = direction(-middle, 1)[2:]
        centre = (1 - min(cones.longest_step(middle, *moves), 1)) ** 3 * (middle @ middle) / cones.n
        target = cones.quotient(centre * cones.unit - cones.product(*moves), middle) - middle
        d_theta, d_dual, scaled_dual, scaled_primal = direction(target, 2)
        length = STEP * cones.longest_step(middle, scaled_dual, scaled_primal)
        self.primal = self.primal + length * scale(scaled_primal)
        self.dual, self.theta = self.dual + length * d_dual, self.theta + length * d_theta

    def newton(self, v: Reals, variance: Reals) -> Callable[[Array, Array, Array], None]:
        """Factor the normal equations, where cone i has W^2 = v_i v_i^T - variance_i * diag(sign).

        Returns a function of a trial primal, which adds to the moves of theta and the dual what
        would make that trial feasible.
        """
        N, n, tails = self.N, self.n, self.tails(v)
        shift = variance[n] if self.radius else self.level
        spread, lean = np.repeat(variance[:n], self.sizes)[:, None], tails[:N]
        if self.signs:  # in series with its copy, z has the covariance (K^-1 + P^-1)^-1
            P = self.copies(variance)
            total, share = spread + P, P / (spread + P)
            pull = lean / total
            stretch = 1 + self.per_block(lean * pull)
            spread, lean = spread * share, lean * share / np.sqrt(stretch)
        solve = self.normal_solver(lean, spread, shift)

        def tie(gap: Array) -> Array:
            """(K + P)^-1 gap, where K = variance + v v^T is the part of W^2 for z."""
            out: Array = gap / total - pull * self.per_block(pull * gap) / stretch
            return out

        if self.radius:  # eliminating the dual's head takes one rank off them
            border, corner = v[n] * tails[N:], v[n] ** 2 - shift
            response = solve(border) * (shift / v[n] ** 2)
            pivot = corner - np.vdot(border, response).real

        def correct(primal: Array, d_theta: Array, d_dual: Array) -> None:
            miss = self.residual(primal, self.theta + d_theta)
            if self.signs:
                gap = self.copies(primal) - self.tails(primal)[:N]
                miss -= self.A @ (gap - P * tie(gap))
            if self.radius:
                excess = primal[n] - self.radius
                more = solve(miss + border * (excess / corner))
                more += response * (np.vdot(border, more).real / pivot)
                d_dual[n] += (excess + np.vdot(border, more).real) / corner
                self.tails(d_dual)[N:] -= more
            else:
                more = solve(miss)
            d_theta += more
            push = (more.conj().T @ self.A).conj().T
            if self.signs:
                net = tie(gap + P * push)
                self.copies(d_dual)[:] += net - push
                push = net
            self.tails(d_dual)[:N] -= push

        return correct

    def per_block(self, values: Array) -> Array:
        """The sum of `values` (N, T) over each block, repeated for its rows as (N, 1)."""
        sums = np.add.reduceat(values.sum(axis=1), self.starts[:-1])
        return np.repeat(sums, self.sizes)[:, None]

    def normal_solver(self, v: Array, variance: Reals, shift: float) -> Callable[[Array], Array]:
        """The map b -> (shift + sum_i A_i (variance_i + v_i v_i^T) A_i^H)^-1 b, for b (m, T).

        `variance` is (N, 1), or (N, T) if each signal has its own.
        The terms in v are linear over the reals only. So the rest is factored first, and whitening
        by that factor leaves I + B^T B, with one real row of B for each block.
        """
        A, (m, T), n = self.A, self.y.shape, self.n
        if self.depth == 1 and n == self.N:  # real scalars, so all of it is diagonal
            return _inverse(A * np.sqrt(variance + v**2).T, shift)
        factors = [_factor(A * np.sqrt(column), shift) for column in variance.T]
        (trtrs,) = get_lapack_funcs(["trtrs"], factors)

        def whiten(b: Array, trans: int = 0) -> Array:
            """R^-1 b or R^-H b, for a b whose last axis counts the signals."""
            parts = zip(factors, np.split(b, len(factors), axis=-1), strict=True)
            white = [trtrs(R, a.reshape(m, -1), True, trans)[0].reshape(a.shape) for R, a in parts]
            return np.concatenate(white, axis=-1)

        terms = A[:, :, None] * v
        if n < self.N:
            terms = np.add.reduceat(terms, self.starts[:-1], axis=1)
        B = np.ascontiguousarray(whiten(terms).transpose(1, 0, 2)).view(float).reshape(n, -1)
        inverse = _inverse(B if n < B.shape[1] else B.T, 1)

        def solve(b: Array) -> Array:
            u = np.ascontiguousarray(whiten(b)).view(float).ravel()
            u = u - inverse(B @ u) @ B if n < B.shape[1] else inverse(u)
            return whiten(u.view(b.dtype).reshape(m, T), trans=2)

        return solve


def _factor(A: Array, shift: float) -> Array:
    """The lower Cholesky factor of shift + A A^H, with no more extra ridge than rounding needs."""
    (herk,) = get_blas_funcs(["herk" if np.iscomplexobj(A) else "syrk"], [A])
    (potrf,) = get_lapack_funcs(["potrf"], [A])
    gram = herk(1, A, lower=True) if A.flags.f_contiguous else herk(1, A.T, trans=2, lower=True)
    diagonal = gram.diagonal() + shift
    for ridge in (0, 1e-14, 1e-11, 1e-8):
        np.fill_diagonal(gram, diagonal * (1 + ridge))
        R, failed = potrf(gram, lower=True)
        if not failed:
            break
    return np.asarray(R)


def _inverse(A: Array, shift: float) -> Callable[[Array], Array]:
    """The map b -> (shift + A A^T)^-1 b, for a real A."""
    R = _factor(A, shift)
    return lambda b: dpotrs(R, b, lower=True)[0]
