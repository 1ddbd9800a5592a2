"""The loop: a few steps toward the posterior, then an update of the prior and the noise.

Two fits run side by side. One is the posterior mean. The other fits made-up noise under a random
pull of the prior's, and so is one draw of the posterior's error. Every trace comes from that draw.
"""

import numpy as np

from divsbl._images.error_bars import hole_variances, pixel_variances
from divsbl._images.frame import Frame
from divsbl._images.posterior import Fit, System, add, power
from divsbl._images.prior import Prior
from divsbl._images.probe import Probe
from divsbl._typing import Array, Reals

# For each fit, the least and most steps of conjugate gradients in an iteration, and the squared
# distance from its solution, in posterior deviations for each unknown, that is close enough.
MEAN_STEPS, MEAN_SLACK = (2, 7), 5e-4
ERROR_STEPS, ERROR_SLACK = (1, 4), 0.03
START = 0.3  # the variance of the fine differences over that of the noise, for unit columns
WARM_UP = 3  # iterations over which the prior moves from EM's weights to its own
STRAIN = 1.5  # x^T W^T P W x over the degrees of freedom at which the prior's scale rests
FASTEST_FALL = 3  # of the noise in an iteration, so that the prior can follow
LEAST_NOISE = 1e-12  # of the data's variance: the planes are in single precision
SETTLED = 1.06  # the most by which the error's variance may still fall in the last iteration


class EdgeIteration:
    """One solve, as a `Stepper`, for a y (M,) of unit RMS and a Phi that is not zero."""

    def __init__(
        self, probe: Probe, y: Array, shape: tuple[int, ...], noise_var: float | None, tol: float
    ) -> None:
        self.n_iter, self.converged, self.tol, self.probe = 0, False, tol, probe
        self.frame = frame = Frame(shape, y.dtype)
        self.M = int(np.count_nonzero(probe.live)) * frame.C  # real numbers measured
        rows = self.M / frame.C

        # Take out the best constant image, unless Phi barely sees one, and scale what is left.
        is_seen = power(probe.flat) > 0.01 * frame.N / rows
        level = np.vdot(probe.flat, y) / power(probe.flat) if is_seen else 0.0
        y, self.offset = y - level * probe.flat, level / probe.norm
        self.unit = ((power(y) / rows + (noise_var or 0)) / frame.C + 1e-30) ** 0.5
        self.stated = None if noise_var is None else noise_var / (self.unit**2 * frame.C)
        y /= self.unit

        # The means may vary a hundred times more than a white image that explained y would.
        noise, mean_precision = 0.03, 0.01 * frame.share * frame.N / rows
        prior = Prior(frame, START * noise, mean_precision, np.random.default_rng(1))
        self.system = System(probe, prior, noise)
        self.mean = Fit(y, probe.product(y, True))
        self.error = Fit(probe.white * noise**0.5, probe.response * noise**0.5)
        self._spread = np.inf  # the error's sum of squares
        self._is_behind = False  # whether the fits' lag holds the noise up: then they get no slack

    @property
    def x(self) -> Array:
        return np.asarray(self.mean.x * self.unit + self.offset)

    @property
    def noise_var(self) -> float:
        return float(self.system.noise * self.unit**2 * self.frame.C)

    def std(self) -> Reals:
        """The standard deviation of each pixel (N,)."""
        system, shape = self.system, self.frame.shape
        observed = self.probe.observed.reshape(shape)
        squares = np.abs(self.error.x * system.norm).reshape(shape) ** 2
        pattern = system.prior.uncertainty(self.error.planes(system)).reshape(shape)
        # A prior under strain is that much too sure. A complex image's draw is too wide across
        # its phase, where the prior's variance has a floor.
        factor = np.clip(self._strain(self.mean.planes(system)), 0.7, 3) / self.frame.C**0.5
        variances = factor * pixel_variances(squares, pattern, observed, self.frame.window(150))
        if not observed.all():
            variances += hole_variances(self.mean.x.reshape(shape) * system.norm, observed)
        return np.asarray(np.sqrt(variances).ravel() * (self.unit / system.norm))

    def advance(self, steps: int) -> bool:
        """Run up to `steps` iterations, and return `converged`."""
        for _ in range(steps):
            move = self._step()
            self.n_iter += 1
            self.converged = self._has_settled(move) and self.n_iter > WARM_UP + 1
            if self.converged:
                break
        return self.converged

    def _step(self) -> Array:
        """Run one iteration, and return the move of x. The first, from zero, takes more steps."""
        system, size = self.system, min(self.M, self.frame.N * self.frame.C)
        if self.n_iter:
            self._learn()
        system.prepare()
        size *= not self._is_behind
        mean_steps, error_steps = np.multiply([MEAN_STEPS, ERROR_STEPS], 1 if self.n_iter else 2)
        move = self.mean.improve(system, mean_steps, MEAN_SLACK * size)
        self.error.improve(system, error_steps, ERROR_SLACK * size, system.prior.draw())
        if not self.n_iter:
            self._rescale()
        return move

    def _has_settled(self, move: Array) -> bool:
        """Whether x moved by under `tol` of its error, and that error has stopped falling.

        With no noise it falls for ever, so a move of tol / 1000 of x ends the loop as well.
        """
        moved, spread, size = (
            power(image * self.system.norm) for image in (move, self.error.x, self.mean.x)
        )
        is_steady, self._spread = SETTLED * spread > self._spread, spread
        return moved <= self.tol**2 * max(spread * is_steady, 1e-6 * size)

    def _rescale(self) -> None:
        """Scale the noise and the prior together, which leaves the mean as it is, to fit y."""
        system, error = self.system, self.error
        factor = power(self.mean.residual) / power(error.residual)
        factor = min(max(factor, LEAST_NOISE / system.noise), 1 / system.noise)
        system.noise *= factor
        system.prior.rescale(factor)
        for values in (error.x, error.residual, error.back):
            values *= factor**0.5

    def _learn(self) -> None:
        """Update the prior, whose scale is steered to a fixed strain, and then the noise.

        Left alone, the prior of a sparse image shrinks too slowly, and that of a faint one too far.
        """
        system, mean = self.system, self.mean.planes(self.system)
        gain = np.clip((self._strain(mean) / STRAIN) ** 0.5, 0.5, 1.5) if self.n_iter > 1 else 1
        reweighting = min((self.n_iter - 1) / WARM_UP, 1)
        system.prior.learn(mean, self.error.planes(system), reweighting, gain)
        noise = self._next_noise()
        change = noise**0.5 - system.noise**0.5
        add(self.error.residual, change, self.probe.white)
        add(self.error.back, change, self.probe.response)
        system.noise = noise

    def _unfitted(self) -> float:
        """The part of the M degrees of freedom that the fit leaves in the residual."""
        overlap = float(np.vdot(self.probe.white, self.error.residual).real)
        return float(overlap / (self.M * self.system.noise**0.5))

    def _strain(self, planes: Array) -> float:
        """x^T W^T P W x over the fit's degrees of freedom. The evidence peaks where it is 1."""
        energy = max(float(np.vdot(planes, self.system.prior.apply(planes))), 0)
        return energy / max((1 - self._unfitted()) * self.M, 1)

    def _next_noise(self) -> float:
        """The stated noise, or MacKay's update of it, as far as the fits can follow."""
        noise, M = self.system.noise, self.M
        # Both estimate the unfitted part. They differ by chance, and while the draw lags behind.
        unfitted, misfit = self._unfitted(), power(self.error.residual) / (noise * M)
        lag = misfit - unfitted - 1.5 / M**0.5
        unfitted = min(max(unfitted, misfit / 2, 1e-12), 1)
        wanted = self.stated
        if wanted is None:
            wanted = power(self.mean.residual) / (M * unfitted * (1 - self._absorbed(unfitted)))
        # Once the fit is nine tenths exact, a noise far below the error of x changes nothing but
        # the conditioning.
        spread = power(self.error.x * self.system.norm) / M
        useful = min(0.05 * spread, noise * 0.1 / max(unfitted, 0.02))
        wanted = max(wanted, useful, noise / FASTEST_FALL, LEAST_NOISE)
        # A noise that falls faster than conjugate gradients can follow stalls them for good.
        reachable = noise * min(15 * lag, 1)
        self._is_behind = reachable > wanted
        return max(wanted, reachable)

    def _absorbed(self, unfitted: float) -> float:
        """The part of the residual's degrees of freedom that went into learning the covariances.

        It grows with the part of the data, and of the pixels, that the fit determines. Without
        this fitted allowance the noise collapses. Rows beyond the N-th cannot be absorbed.
        """
        M, N = self.M, self.frame.N * self.frame.C
        fitted = min(M * (1 - unfitted), N)
        within_reach = 1 - min(max(M - N, 0) / (M * unfitted), 1)
        return min(0.3 * fitted / M + 0.7 * fitted / N, 0.85) * within_reach
