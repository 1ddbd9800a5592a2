"""The posterior of an image under fixed covariances, by conjugate gradients in the space of x."""

import numpy as np
import scipy

from divsbl._images import _blocks
from divsbl._images.prior import Prior
from divsbl._images.probe import Probe
from divsbl._typing import Array

STIFFNESS = 0.03  # a coarse mean's precision over its differences', for a wave of a dozen blocks


class System:
    """The posterior precision, Phi^H Phi / noise + W^T P W, and a preconditioner for it.

    Images are in the units of Phi, and planes in those of Phi / `norm`. `noise` is the variance
    of each real or imaginary part.
    """

    def __init__(self, probe: Probe, prior: Prior, noise: float) -> None:
        self.product, self.norm, self.prior, self.noise = probe.product, probe.norm, prior, noise
        frame = prior.frame
        planes = frame.to_planes(probe.centred(), 1 / probe.norm)
        # Phi^H Phi, as a gain for each band times a field that falls to zero in unobserved areas.
        self._gains = [
            np.tile(scale.power(frame.differences(planes, s)).mean(axis=0), (frame.C, 1))
            for s, scale in enumerate(frame.scales)
        ]
        means = frame.descend(planes)[-1] * frame.coarsest
        self._mean_gain = power(means) / (frame.C * frame.share * float(frame.coarsest.sum()))
        local = np.square(planes[:, : frame.N]).mean(axis=0).reshape(frame.shape)
        self._field = np.zeros(2 * frame.length, np.float32)
        local = scipy.ndimage.gaussian_filter(local, frame.window(16))
        self._field[: frame.N] = np.minimum(4 * local.ravel(), 1)
        self._mean_inverse = frame.zeros()
        self._unobserved = ~probe.observed
        self._unobserved_inverse: Array | None = None

    def pull(self, back: Array) -> Array:
        """Phi^H r / noise as planes, for `back` = Phi^H r."""
        return self.prior.frame.to_planes(back, 1 / (self.norm * self.noise))

    def prepare(self) -> None:
        """Make the preconditioner for the current prior and noise: invert block by block."""
        prior, frame = self.prior, self.prior.frame
        field: Array = self._field
        stiffness: Array = np.zeros(1, np.float32)
        for s, scale in enumerate(frame.scales):
            ridge, field = self._gains[s] / np.float32(self.noise), self._field[scale.centre :]
            _blocks.invert(prior.precisions[s], ridge, field, scale.inside, 1, prior.scratch[s])
        if frame.scales:
            # Where there are no data, a mean is held by the differences from its neighbours.
            stiffness = scale.trace(prior.precisions[-1]) * (STIFFNESS / scale.B)
        seen = field[: frame.n] * np.float32(self._mean_gain / self.noise)
        precision = stiffness + seen + np.float32(prior.mean_precision)
        self._mean_inverse[:, : frame.n] = frame.coarsest[: frame.n] / precision
        if self._unobserved.any():
            # A pixel that no measurement touches is far looser than the blocks around it say.
            self._unobserved_inverse = self._unobserved / prior.diagonal()

    def precondition(self, planes: Array) -> Array:
        """Roughly the posterior covariance times `planes`, in a buffer of the frame's."""
        frame = self.prior.frame
        wanted = frame.weigh(self.prior.scratch, self._mean_inverse, planes)
        if self._unobserved_inverse is not None:
            wanted[:, : frame.N] += self._unobserved_inverse * planes[:, : frame.N]
        return wanted


class Fit:
    """An x that is being fitted to some data, with what it leaves of them.

    It keeps r = data - Phi x and Phi^H r up to date, so that it can go on under a new prior or
    noise with no product spent on a restart.
    """

    def __init__(self, data: Array, back: Array) -> None:
        self.x, self.residual, self.back = np.zeros_like(back), data.copy(), back.copy()
        # How those three changed in the last `improve`: x, Phi x and Phi^H Phi x.
        self.move: tuple[Array, Array, Array] | None = None

    def planes(self, system: System) -> Array:
        return system.prior.frame.to_planes(self.x, system.norm)

    def improve(
        self, system: System, steps: Array, enough: float, force: Array | None = None
    ) -> Array:
        """Step toward the x at which Phi^H r / noise + force = W^T P W x.

        `steps` holds the least and the most. Between them it stops once (x - that)^T H (x - that)
        seems to be under `enough`, for the posterior precision H. It returns the move of x. The
        last call's move is searched first: its products are known, and it carries the slow modes,
        which a restart would lose.
        """
        prior, frame, (least, most) = system.prior, system.prior.frame, steps
        gradient = system.pull(self.back)
        if force is not None:
            gradient += force
        gradient -= prior.apply(self.planes(system))
        before = self.x.copy(), self.residual.copy(), self.back.copy()

        gains: list[float] = []  # by how much each search lowered x^T H x - 2 x^T b

        def search(direction: Array, x: Array, forward: Array, back: Array) -> tuple[Array, float]:
            """Go to the minimum along a direction d. Return H d and d^T H d."""
            bent = system.pull(back)
            bent += prior.apply(direction)
            curvature = float(np.vdot(direction, bent))
            if curvature > 0:
                length = float(np.vdot(direction, gradient)) / curvature
                gains.append(length * length * curvature)
                add(self.x, length, x)
                add(self.residual, -length, forward)
                add(self.back, -length, back)
                gradient[:] -= np.float32(length) * bent
            return bent, curvature

        direction, bent, curvature = frame.zeros(), gradient, 0.0
        if self.move is not None:
            direction = frame.to_planes(self.move[0], system.norm)
            bent, curvature = search(direction, *self.move)
        for _ in range(most):
            # The sum of the gains to come, if they go on falling by the last ratio.
            if len(gains) > least and gains[-1] ** 2 < (gains[-2] - gains[-1]) * enough:
                break
            wanted = system.precondition(gradient)
            direction *= -float(np.vdot(wanted, bent)) / curvature if curvature > 0 else 0
            direction += wanted
            x = frame.to_image(direction, 1 / system.norm)
            forward = system.product(x, False)
            bent, curvature = search(direction, x, forward, system.product(forward, True))
        self.move = self.x - before[0], before[1] - self.residual, before[2] - self.back
        return self.move[0]


def power(values: Array) -> float:
    """The sum of squares."""
    return float(np.vdot(values, values).real)


def add(out: Array, factor: float, values: Array) -> None:
    """out += factor * values, for contiguous vectors, without a temporary."""
    scipy.linalg.blas.daxpy(values.view(float), out.view(float), a=factor)
