"""An image as blocks of local differences at several scales: an undecimated Haar frame.

The kernels in `_blocks` work on planes, (C, length) in single precision: the flat image's real
part, and its imaginary part if it has one, followed by zeros. No block crosses a border.
"""

import math
from collections.abc import Sequence

import numpy as np

from divsbl._images import _blocks
from divsbl._typing import Array


class Scale:
    """The blocks of one size. Each is made of 2^k means of the scale below, for k `halves`.

    A half is an axis and a distance along it, in pixels. `share` is the part of a white image's
    variance that each difference holds, and `reach` the pixels that a block covers on each axis.
    """

    def __init__(
        self, shape: tuple[int, ...], halves: list[tuple[int, int]], reach: list[int], n: int
    ) -> None:
        strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        self.corners = np.zeros(1, np.intp)
        for axis, distance in halves:
            self.corners = np.r_[self.corners, self.corners + distance * strides[axis]]
        # An axis that one block fills has no neighbours, so the longest axis stands in for it.
        along = [a if shape[a] > reach[a] else halves[0][0] for a, _ in halves]
        self.neighbours = np.array([strides[axis] for axis in along], np.intp)
        self.B = len(self.corners) - 1
        self.diagonal = [a * (a + 3) // 2 for a in range(self.B)]  # of a packed matrix
        self.share = 1 / math.prod(reach)
        self.centre = sum(s * (r // 2) for s, r in zip(strides, reach, strict=True))
        self.inside = np.zeros(n, np.float32)
        fitting = tuple(slice(size - r + 1) for size, r in zip(shape, reach, strict=True))
        self.inside[: math.prod(shape)].reshape(shape)[fitting] = 1
        self.count = int(np.count_nonzero(self.inside))

    def power(self, details: Array) -> Array:
        """The mean square (C, B) of `details` (C, B, n), which are zero outside."""
        return np.asarray(np.vecdot(details, details) / self.count)

    def trace(self, matrices: Array) -> Array:
        """The traces (C, n) of packed `matrices` (C, K, n)."""
        return np.asarray(sum(matrices[:, k] for k in self.diagonal))


class Frame:
    """The scales of one shape, with the buffers of one solve."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> None:
        self.shape, self.dtype, self.N = shape, dtype, math.prod(shape)
        self.C = 2 if dtype.kind == "c" else 1
        # Always a tile more than N, so that the planes' strides are not powers of two.
        self.n = (self.N // _blocks.TILE + 1) * _blocks.TILE
        self.scales = [Scale(shape, *layout, self.n) for layout in plan(shape)]
        self.length = self.n + sum(int(scale.corners[-1]) for scale in self.scales)
        self.share = self.scales[-1].share if self.scales else 1.0  # of the coarsest means
        self.coarsest = np.zeros(self.length, np.float32)  # one for each mean that is inside
        self.coarsest[: self.n] = self.scales[-1].inside if self.scales else np.arange(self.n) == 0
        self.turn: Array | None = None  # see `_blocks`; the prior learns it
        if self.C == 2:
            self.turn = np.eye(2, 1, dtype=np.float32).repeat(self.n, axis=1)
        self._means = [self.zeros() for _ in self.scales]
        self._sums = [self.zeros() for _ in self.scales]

    def zeros(self) -> Array:
        return np.zeros((self.C, self.length), np.float32)

    def window(self, pixels: float) -> float:
        """The deviation of a Gaussian window that spans about this many pixels in all."""
        return float(pixels ** (1 / max(sum(size > 1 for size in self.shape), 1)) / 4)

    def to_planes(self, x: Array, factor: float) -> Array:
        """A flat image (N,), times `factor`, as planes."""
        planes = np.empty((self.C, self.length), np.float32)
        np.multiply(x.view(float).reshape(-1, self.C).T, factor, out=planes[:, : self.N])
        planes[:, self.N :] = 0
        return planes

    def to_image(self, planes: Array, factor: float) -> Array:
        """Planes, times `factor`, as a flat image (N,) in double precision."""
        parts = np.empty((self.N, self.C))
        for part, plane in zip(parts.T, planes, strict=True):
            np.multiply(plane[: self.N], np.float64(factor), out=part)
        return parts.view(self.dtype)[:, 0]

    def descend(self, planes: Array, depth: int | None = None) -> list[Array]:
        """`planes`, then `depth` scales' means of the one before, in buffers that are reused."""
        levels = [planes]
        for scale, means in zip(self.scales[:depth], self._means, strict=False):
            _blocks.average(self.n, scale.corners, levels[-1], means)
            levels.append(means)
        return levels

    def differences(self, planes: Array, s: int, *, turned: bool = True) -> Array:
        """The differences (C, B, n) at scale s, in units in which a white image's are white."""
        scale = self.scales[s]
        details = np.empty((self.C, scale.B, self.n), np.float32)
        level = self.descend(planes, s)[s]
        turn = self.turn if turned else None
        _blocks.analyse(scale.corners, turn, scale.inside, level, scale.share**-0.5, details)
        return details

    def spread(self, values: Array, s: int) -> Array:
        """For each pixel (N,), the sum of `values` (n,) over the blocks of scale s that hold it."""
        for scale in self.scales[s::-1]:
            sums = np.zeros(self.length, np.float32)
            for corner in scale.corners:
                sums[corner : corner + self.n] += values[: self.n]
            values = sums
        return values[: self.N]

    def weigh(self, matrices: Sequence[Array], weights: Array, planes: Array) -> Array:
        """W^T D W planes, where D holds `matrices` for each scale and `weights` for the means.

        The result is in a buffer that the next call overwrites.
        """
        last = len(self.scales) - 1
        levels, total = self.descend(planes, last), weights if self.scales else weights * planes
        for s in range(last, -1, -1):
            corners, out = self.scales[s].corners, self._sums[s]
            _blocks.weigh(corners, self.turn, matrices[s], levels[s], total, s == last, out)
            total = out
        return total

    def colour(self, matrices: Sequence[Array], weights: Array, signs: Sequence[Array]) -> Array:
        """W^T D^(1/2) signs, whose covariance is the W^T D W of `weigh`, in the same buffer."""
        total = signs[-1] * np.sqrt(weights)
        for s in reversed(range(len(self.scales))):
            corners = self.scales[s].corners
            _blocks.colour(corners, self.turn, matrices[s], signs[s], total, self._sums[s])
            total = self._sums[s]
        return np.asarray(total)


def plan(shape: tuple[int, ...]) -> list[tuple[list[tuple[int, int]], list[int]]]:
    """Each scale's halves and reach: a block doubles along every axis that has room for it.

    The longest axes come first, so that a scale's differences are the first of the scale below.
    A signal doubles twice, since its smoothness lies in how neighbouring differences correlate.
    It also has a third scale, which gains nothing on photographs.
    """
    axes = sorted((a for a, size in enumerate(shape) if size > 1), key=lambda a: -shape[a])
    reach, layouts, is_signal = [1] * len(shape), [], len(axes) == 1
    for _ in range(3 if is_signal else 2):
        halves = []
        for axis in axes * (2 if is_signal else 1):
            if 2 * reach[axis] <= shape[axis]:
                halves.append((axis, reach[axis]))
                reach[axis] *= 2
        if halves:
            layouts.append((halves, list(reach)))
    return layouts


def workspace(shape: tuple[int, ...], M: int) -> int:
    """About the bytes that a solve takes for a real image. A complex one takes twice that."""
    sizes = (2 ** len(halves) - 1 for halves, _ in plan(shape))
    return math.prod(shape) * (200 + sum(4 * B * (B + 2) for B in sizes)) + 100 * M
