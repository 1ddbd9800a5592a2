"""DivSBL's prior on an image's differences: every block has a covariance of its own.

The prior precision of the image is W^T P W. W is the frame, and P holds the inverse of each
block's covariance V. Learning V is EM, but for three things. Neighbouring blocks pool their
second moments. The moments are reweighted, since a block that learns from its own noise never
becomes flat. And a block keeps a part of its parent's covariance where the data are too weak to
say otherwise. The constants were fitted to photographs and phantoms under many operators.
"""

import numpy as np
import scipy

from divsbl._images import _blocks
from divsbl._images.frame import Frame
from divsbl._typing import Array

# V = a mean mean^T + b covariance, of the block's posterior. EM has a = b = 1.
MEAN_WEIGHTS = (0.55, 1.4, 1.4)  # a, from the finest scale up
COVARIANCE_WEIGHT = 0.7  # b
# The part of a block's second moment that comes from each neighbour. A volume's blocks are larger.
POOLING, VOLUME_POOLING = 0.2, 0.28
SHRINKAGE = 0.003  # of V toward its diagonal, which keeps it invertible in single precision
INHERITED = 0.6  # of the covariance that a block would have if its parent were one even slope
INHERITED_AT_MOST = 0.2  # of tau, so that an edge that the data resolve stays sharp
LEAST_VARIANCE = 1e-14  # of a difference, for unit columns and unit data: single precision's limit
PHASE_WINDOW = 225  # blocks over which a complex image's differences share a direction
LEAST_ACROSS = 0.03  # of the variance along that direction; at zero the direction could not move
SAMPLE = 2048  # blocks from which tau is found


class Prior:
    """The blocks' precisions. A `mean` or an `error` is planes: the posterior's, and one draw.

    Every block of the fine scale starts with `variance` in each difference. The means of the
    coarsest blocks have the weak precision `mean_precision`, and keep it.
    """

    def __init__(
        self, frame: Frame, variance: float, mean_precision: float, rng: np.random.Generator
    ) -> None:
        self.frame, self.mean_precision = frame, mean_precision
        self.precisions: list[Array] = []  # P, (C, K, n) for each scale
        self._sampled: list[Array] = []  # the indices of some blocks
        self._variances: list[Array] = []  # diag V at those, (C, B, at most SAMPLE)
        for s, scale in enumerate(frame.scales):
            # A photograph's differences grow a little with the scale, where white noise's fall.
            start = variance * 1.5**s * frame.scales[0].share / scale.share
            precision = np.zeros((frame.C, scale.diagonal[-1] + 1, frame.n), np.float32)
            precision[:, scale.diagonal] = scale.inside / start
            self.precisions.append(precision)
            size = min(SAMPLE, scale.count)
            self._sampled.append(np.sort(rng.choice(np.flatnonzero(scale.inside), size, False)))
            self._variances.append(np.full((frame.C, scale.B, size), start))
        # The covariances while they are learned. At other times the preconditioner borrows it.
        self.scratch = [np.empty_like(precision) for precision in self.precisions]
        sizes = [(frame.C, scale.B, frame.n) for scale in frame.scales] + [(frame.C, frame.length)]
        self._signs = [2 * rng.integers(2, size=size, dtype=np.int8) - 1 for size in sizes]
        self._mean_precisions = frame.zeros() + frame.coarsest * np.float32(mean_precision)
        self._ones = np.ones(frame.n, np.float32)

    def apply(self, planes: Array) -> Array:
        """The prior precision times `planes`, in a buffer of the frame's."""
        return self.frame.weigh(self.precisions, self._mean_precisions, planes)

    def draw(self) -> Array:
        """Planes whose covariance is the prior precision, always from the same random signs."""
        return self.frame.colour(self.precisions, self._mean_precisions, self._signs)

    def rescale(self, factor: float) -> None:
        """Multiply every block's covariance by `factor`."""
        for precision, variance in zip(self.precisions, self._variances, strict=True):
            precision /= factor
            variance *= factor

    def learn(self, mean: Array, error: Array, reweighting: float, gain: float) -> None:
        """Update V, and multiply it by `gain`. `reweighting` runs from 0, which is EM, to 1."""
        frame, taus = self.frame, []
        if not frame.scales:
            return
        pooling = VOLUME_POOLING if frame.scales[0].B > 3 else POOLING
        if frame.C == 2:
            frame.turn = self._direction(frame.differences(mean, 0, turned=False))
        for s, scale in enumerate(frame.scales):
            a, b = (
                gain * (1 + reweighting * (w - 1)) for w in (MEAN_WEIGHTS[s], COVARIANCE_WEIGHT)
            )
            taus.append(self._tau(s, error))
            moments = self._posterior(s, taus[s], b)
            _blocks.add_outer(frame.differences(mean, s), a, moments)
            _blocks.diffuse(scale.neighbours, pooling, scale.inside, moments.reshape(-1, frame.n))
        if frame.C == 2:
            self._tie_parts()
        for s, (scale, V) in enumerate(zip(frame.scales, self.scratch, strict=True)):
            if s + 1 < len(frame.scales):
                self._inherit(s, taus[s])
            _blocks.regularise(scale.B, 1 - SHRINKAGE, LEAST_VARIANCE, V)
            self._variances[s] = V.take(self._sampled[s], axis=-1)[:, scale.diagonal]
            no_ridge = np.zeros((frame.C, scale.B), np.float32)
            _blocks.invert(V, no_ridge, self._ones, scale.inside, 1, self.precisions[s])

    def uncertainty(self, error: Array) -> Array:
        """For each pixel (N,), the mean posterior variance of the fine blocks that hold it."""
        frame = self.frame
        if not frame.scales:
            return np.ones(frame.N)
        scale = frame.scales[0]
        each = scale.trace(self._posterior(0, self._tau(0, error), 1)).sum(axis=0)
        return np.asarray(frame.spread(each, 0) / frame.spread(scale.inside, 0))

    def diagonal(self) -> Array:
        """Roughly the diagonal (N,) of the prior precision."""
        total = np.full(self.frame.N, self.mean_precision, np.float32)
        for s, (scale, P) in enumerate(zip(self.frame.scales, self.precisions, strict=True)):
            total += self.frame.spread(scale.trace(P).mean(axis=0), s) * scale.share**2
        return total

    def _tau(self, s: int, error: Array) -> Array:
        """The variance (C, B) of the white noise through which the data seem to see each band.

        It makes the blocks' posterior variances average to the draw's. Used block by block, one
        fixed draw would feed on itself. A band that the data do not see stops at a finite tau.
        """
        v = self._variances[s]
        spread = self.frame.scales[s].power(self.frame.differences(error, s)) + LEAST_VARIANCE
        tau, unseen = spread, 1e3 * v.mean(axis=-1)
        for _ in range(10):
            tau = np.minimum(tau * (spread / np.mean(v / (1 + v / tau[..., None]), -1)), unseen)
        return tau

    def _posterior(self, s: int, tau: Array, weight: float) -> Array:
        """`weight` times each block's posterior covariance, (P + 1 / tau)^-1, in `scratch`."""
        ridge, inside = (1 / tau).astype(np.float32), self.frame.scales[s].inside
        _blocks.invert(self.precisions[s], ridge, self._ones, inside, weight, self.scratch[s])
        return self.scratch[s]

    def _inherit(self, s: int, tau: Array) -> None:
        """Add a part of each parent's covariance. Without it, weak data give a staircase."""
        scale, parent = self.frame.scales[s : s + 2]
        shift = parent.centre - scale.centre
        growth = (parent.corners[1] / scale.corners[1]) ** 2 * scale.share / parent.share
        above = self.scratch[s + 1][..., : self.frame.n - shift]
        limit = (INHERITED_AT_MOST * tau.sum(axis=1, keepdims=True)).astype(np.float32)
        weight = 1 / (np.float32(growth / INHERITED) + parent.trace(above) / limit)
        for k in range(above.shape[1]):
            self.scratch[s][:, k, shift:] += weight * above[:, k]

    def _direction(self, details: Array) -> Array:
        """The cosine and sine of the angle along which the differences near each block lie."""
        real, imaginary = details
        cosine = self._widely((real**2 - imaginary**2).sum(axis=0))
        sine = self._widely(2 * (real * imaginary).sum(axis=0))
        angle = np.arctan2(sine, cosine) / 2
        return np.array([np.cos(angle), np.sin(angle)])

    def _tie_parts(self) -> None:
        """Give the parts along and across the direction one covariance, up to a smooth ratio.

        The ratio is small where the phase is smooth, as in MRI, and near 1 where it is random.
        """
        along, across = map(self._widely, self.frame.scales[0].trace(self.scratch[0]))
        ratio = np.clip(across / np.maximum(along, LEAST_VARIANCE), LEAST_ACROSS, 1)
        for first, second in self.scratch:
            second /= ratio
            first += second
            first /= 2
            np.multiply(first, ratio, out=second)

    def _widely(self, values: Array) -> Array:
        """Average `values` (n,) over about PHASE_WINDOW blocks, in place."""
        grid = values[: self.frame.N].reshape(self.frame.shape).squeeze()
        width = round(PHASE_WINDOW ** (1 / grid.ndim)) | 1
        scipy.ndimage.uniform_filter(grid, width, output=grid, mode="constant")
        return values
