"""One problem as a method sees it: scaled data in, a `Result` in the caller's units out."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import Protocol

import numpy as np

from divsbl._core import Design, Gaussian, Iteration
from divsbl._result import Layout, Result, State
from divsbl._typing import Array, Reals

# Seconds that a solver may run between looks at Ctrl-C and the progress bar.
SLICE = 0.05
# An `init` with an entry this large, for unit columns and a y of unit RMS, is from other data.
FAR_OFF = 1e8


class Stepper(Protocol):
    """What `Task.run` drives: a `_core.Iteration`, or a Python class that acts like one."""

    @property
    def n_iter(self) -> int: ...
    def advance(self, steps: int) -> bool: ...


@dataclass(frozen=True)
class Start:
    """The caller's `init`, in this problem's units and order."""

    mean: Array  # (N, T), of y's dtype
    variance: Reals | None  # (N,), if the earlier method gave one
    state: State  # as that method saved it: test its type before you use more than `State` has
    growth: float  # turns a variance in `state` into this problem's units


@dataclass
class Task:
    """A `Design`, and a y (M, T) of unit RMS that was divided by `scale`."""

    design: Design
    layout: Layout
    method: str
    y: Array
    scale: float
    is_vector: bool  # the caller's y had shape (M,)
    stated_noise: float | None = None  # in the caller's units
    init: Result | None = None
    callback: Callable[[Result], object] | None = None
    tick: Callable[[int], object] | None = None  # told of iterations done; may raise to cancel
    stopped: bool = False  # by the callback

    @property
    def noise_var(self) -> float | None:
        """The stated noise variance in the solver's units, or None to learn it."""
        if self.stated_noise is None:
            return None
        return self.design.normalise_noise(self.stated_noise, self.scale)

    def to_solver(self, values: Array) -> Array:
        """Turn `values`, (N,) or (N, T) in the units and order of the caller's x, into ours."""
        picked: Array = values[self.design.columns]
        return (picked.T * (self.design.norms / self.scale)).T

    def start(self) -> Start | None:
        """Convert `init`. None if there is none, or it is zero, or too far off to be of use."""
        init = self.init
        if init is None:
            return None
        assert isinstance(init._state, State)
        with np.errstate(over="ignore", invalid="ignore"):
            mean = self.to_solver(init.x).reshape(self.design.shape[1], -1)
            mean = mean.astype(complex) if np.iscomplexobj(self.y) else mean.real
            if not 0 < np.abs(mean).max() < FAR_OFF:
                return None
            variance = None
            if init.std is not None:
                std = self.to_solver(init.std.reshape(len(init.x), -1)[:, 0])
                variance = np.minimum(std, FAR_OFF) ** 2
            return Start(mean, variance, init._state, np.square(init._state.scale / self.scale))

    def run(
        self, stepper: Stepper, max_iter: int, report: Callable[[], Result] | None = None
    ) -> None:
        """Advance `stepper` until it converges or has done `max_iter` iterations.

        `report` builds the current result for the callback. Leave it out of inner runs, such as
        those of cross-validation, which the callback should not see.
        """
        M, N = self.design.shape
        watched = self.callback is not None and report is not None
        steps = 1 if watched else max(1, int(2e8 / (M * N * min(M, N) + 1e3 * N * self.y.shape[1])))
        converged = False
        while not converged and stepper.n_iter < max_iter:
            done, start = stepper.n_iter, perf_counter()
            converged = stepper.advance(min(steps, max_iter - done))
            if self.tick:
                self.tick(stepper.n_iter - done)
            if self.callback and report:
                try:
                    self.callback(report())
                except StopIteration:
                    self.stopped = True
                    return
            elif not converged:
                pace = SLICE / max(perf_counter() - start, 1e-6)
                steps = max(1, min(int(steps * min(pace, 4)), 1 << 20))

    def posterior_result(
        self, posterior: Gaussian, iteration: Iteration, state: State | None = None
    ) -> Result:
        """Build the `Result` of a method that ends on a Gaussian posterior."""
        return self.result(
            posterior.mean,
            iteration.n_iter,
            iteration.converged,
            variance=posterior.variance(),
            gamma=posterior.deviation**2,
            noise=posterior.noise,
            state=state,
        )

    def result(
        self,
        x: Array,
        n_iter: int,
        converged: bool,
        *,
        variance: Reals | None = None,
        p_nonzero: Reals | None = None,
        gamma: Reals | None = None,
        noise: float | None = None,
        p_outlier: Reals | None = None,
        model: str | None = None,
        state: State | None = None,
        penalty: float | None = None,
        epsilon: float | None = None,
        sparsity: int | None = None,
    ) -> Result:
        """Build the `Result` from x (N, T) and vectors (N,) in the solver's units and order.

        `p_outlier` is (M,) or (M, T). `model` is the method's name by default. `state` is a new
        object, which the result keeps. `penalty`, `epsilon` and `sparsity` are recorded as they
        are, so they are in the caller's units.
        """

        T, state = x.shape[1], state or State()
        x, std, p, prior, noise_var = self.design.answer(
            self.scale, self.stated_noise, T, x, variance, p_nonzero, gamma, noise
        )
        state.scale, state.noise = self.scale, float(noise or 0)
        if gamma is not None and state.prior_var is None:
            state.gamma = np.array(gamma)

        def per_signal(values: Array) -> Array:
            if self.is_vector:
                return values.ravel()
            return np.repeat(values[:, None], T, axis=1) if values.ndim == 1 else values

        return Result(
            x=per_signal(x),
            std=None if variance is None else per_signal(std),
            p_nonzero=None if p_nonzero is None else per_signal(p),
            gamma=None if gamma is None else prior,
            noise_var=None if noise is None else noise_var,
            p_outlier=None if p_outlier is None else per_signal(np.array(p_outlier)),
            n_iter=n_iter,
            converged=converged,
            method=self.method,
            model=model or self.method,
            penalty=penalty,
            epsilon=epsilon,
            sparsity=sparsity,
            _layout=self.layout,
            _state=state,
        )
