"""Ordinary inputs that a solver with one fixed model gets wrong.

Each case returns the default's error, and that of a plain answer which is known to be right.
"""

import numpy as np
from scipy.linalg import dft, lstsq, toeplitz
from scipy.sparse.linalg import aslinearoperator

import divsbl
from accuracy import Kind
from accuracy.ordinary import bells, observe, spikes
from divsbl.datasets import heteroscedastic
from divsbl.metrics import nmse

SMALL = 1e-3  # the error that counts as right where there is no plain answer


def error(Phi, y, x, **options):
    return nmse(divsbl.solve(Phi, y, **options).x, x)


def beside_least_squares(Phi, y, x):
    norms = np.linalg.norm(Phi, axis=0)
    return error(Phi, y, x), nmse(lstsq(Phi / norms, y)[0] / norms, x)


def blocks(rng, N=162):
    return heteroscedastic(N // 2, N, nonzeros=N // 7, seed=rng).x


def trend(rng):
    """A parabola through calendar years."""
    Phi, x = np.vander(np.arange(1990.0, 2025), 3), rng.uniform(1, 2) * np.poly([2001, 2015])
    return beside_least_squares(Phi, observe(rng, Phi @ x, 50), x)


def polynomial(rng):
    """Judged on the curve, whose coefficients of degree ten cancel."""
    t = np.linspace(0, 1, 70)
    Phi, curve = np.vander(t, 11), np.polynomial.chebyshev.chebval(2 * t - 1, rng.normal(size=11))
    y = observe(rng, curve, 40)
    return nmse(Phi @ divsbl.solve(Phi, y).x, curve), nmse(Phi @ lstsq(Phi, y)[0], curve)


def close_features(rng):
    """y depends on the small difference between two features."""
    Phi, x = rng.standard_normal((150, 12)), np.r_[3e3, -3e3, 0, 0, 2, 1, np.zeros(6)]
    Phi[:, 1] = Phi[:, 0] + 1e-3 * Phi[:, 1]
    return beside_least_squares(Phi, observe(rng, Phi @ x, 30), x)


def square(rng):
    Phi, x = rng.standard_normal((30, 30)), rng.standard_normal(30)
    return error(Phi, Phi @ x, x), 0


def square_and_banded(rng):
    Phi, x = toeplitz(np.r_[1, 0.35, np.zeros(78)]), rng.standard_normal(80)
    return error(Phi, Phi @ x, x), 0


def smooth_on_an_offset(rng):
    """Judged without the offset."""
    Phi, wave = rng.standard_normal((64, 160)), np.sin(np.arange(160) / rng.uniform(8, 20))
    return nmse(divsbl.solve(Phi, Phi @ (1000 + wave)).x - 1000, wave), SMALL


def large_mean(rng):
    Phi, x = rng.normal(300, 1, (70, 162)), spikes(rng, 8, 162)
    x[x != 0] -= x[x != 0].mean()
    y = Phi @ x + 0.02 * rng.standard_normal(70)
    return error(Phi, y, x), error(Phi - Phi.mean(axis=0), y - y.mean(), x)


def scattered_signs(rng):
    Phi, x = rng.standard_normal((300, 1000)), np.sign(spikes(rng, 70, 1000))
    return error(Phi, Phi @ x, x), 0


def decaying_norms(rng):
    Phi, x = rng.standard_normal((80, 162)) * np.geomspace(1, 1e-5, 162), blocks(rng)
    y = observe(rng, Phi @ x, 35)
    return error(Phi, y, x), error(Phi * (np.arange(162) < 50), y, x)


def heavy_tails(rng):
    Phi, x = rng.standard_cauchy((80, 162)), blocks(rng)
    y = observe(rng, Phi @ x, 40)
    return error(Phi, y, x), error(Phi, y, x, scale="same")


def kernels_outside_the_data(rng):
    """Judged on the curve, a little beyond the data."""
    t, centres, wider = rng.uniform(0, 1, 60), np.linspace(-1, 2, 46), np.linspace(-0.2, 1.2, 99)
    y, curve = observe(rng, np.sin(6 * t), 20), np.sin(6 * wider)
    return nmse(bells(wider, centres, 0.1) @ divsbl.solve(bells(t, centres, 0.1), y).x, curve), 0.3


def rounding_without_noise(rng):
    Phi, x = rng.standard_normal((50, 100)), np.r_[spikes(rng, 6, 99), 0]
    Phi[:, -1] *= 1e-16
    return error(Phi, Phi @ x, x), 0


def rounding_among_mixed_units(rng):
    units = np.r_[10 ** rng.uniform(-2, 2, 29), 1e-15]
    Phi, x = rng.standard_normal((60, 30)) * units, np.r_[spikes(rng, 10, 29), 0] / units
    y = observe(rng, Phi @ x, 30)
    return error(Phi, y, x), error(Phi[:, :-1], y, x[:-1])


def masked_fourier(rng, form=np.asarray):
    mask, x = rng.random(162) < 0.45, blocks(rng)
    Phi = mask[:, None] * dft(162)
    y = Phi @ x + mask * (rng.normal(0, 3, (162, 2)) @ [1, 1j])
    return error(form(Phi), y, x), error(Phi[mask], y[mask], x)


def masked_fourier_operator(rng):
    return masked_fourier(rng, aslinearoperator)


def rows_drawn_twice(rng):
    Phi, x, rows = rng.standard_normal((100, 162)), blocks(rng), rng.integers(100, size=110)
    y, once = observe(rng, Phi @ x, 15), np.unique(rows)
    return error(Phi[rows], y[rows], x), error(Phi[once], y[once], x)


def average_reference(rng):
    Phi, x = rng.standard_normal((24, 162)), spikes(rng, 2, 162)
    y = observe(rng, Phi @ x, 15)
    return error(Phi - Phi.mean(axis=0), y - y.mean(), x), error(Phi[1:], y[1:], x)


def identical_signals(rng):
    Phi, x = rng.standard_normal((70, 162)), blocks(rng)
    y = observe(rng, Phi @ x, 20)
    return error(Phi, np.outer(y, [1] * 9), np.outer(x, [1] * 9), joint=True), error(Phi, y, x)


def signals_that_are_alike(rng):
    Phi, X = rng.standard_normal((70, 162)), np.outer(blocks(rng), rng.uniform(0.5, 1.5, 12))
    Y = observe(rng, Phi @ X, 25)
    return error(Phi, Y, X, joint=True), error(Phi, Y, X)


CASES = [
    trend, polynomial, close_features, square, square_and_banded, smooth_on_an_offset, large_mean,
    scattered_signs, decaying_norms, heavy_tails, kernels_outside_the_data, rounding_without_noise,
    rounding_among_mixed_units, masked_fourier, masked_fourier_operator, rows_drawn_twice,
    average_reference, identical_signals, signals_that_are_alike,
]  # fmt: skip
KINDS = {
    case.__name__.replace("_", "-"): Kind(
        lambda seed, case=case: case(np.random.default_rng(seed))[0], 10
    )
    for case in CASES
}
