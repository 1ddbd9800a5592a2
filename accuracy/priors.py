"""Scenes on a grid, pictures in wavelets, and x that cannot be negative. Errors are NMSE."""

from functools import partial

import numpy as np
import pywt
from scipy.ndimage import gaussian_filter

import divsbl
from accuracy import Kind
from divsbl.datasets import heteroscedastic, measure
from divsbl.metrics import nmse


def patches(rng, shape):
    field = gaussian_filter(rng.standard_normal(shape), 1.8)
    return field > np.quantile(field, 0.85)


def speckled(rng, shape=(24, 28)):
    return patches(rng, shape) * rng.laplace(size=shape)


def even(rng, shape=(24, 28)):
    return patches(rng, shape) * np.exp(gaussian_filter(rng.standard_normal(shape), 4) * 4)


def points(rng, shape=(24, 28)):
    return (rng.random(shape) < 0.05) * rng.standard_normal(shape)


def photograph(rng):
    top, left = rng.integers(256, size=2)
    return pywt.data.camera()[top : top + 256, left : left + 256].reshape(32, 8, 32, 8).mean((1, 3))


def blocks(rng):
    return heteroscedastic(seed=rng).x


def error(signal, M, snr, seed, *, positive=False, **options):
    """`positive` takes the signal's magnitude. An array's shape is passed on, unless it is None."""
    rng = np.random.default_rng(seed)
    x = abs(signal(rng)) if positive else signal(rng)
    p = measure(x.ravel(), M, snr=snr, seed=rng)
    return nmse(divsbl.solve(p.Phi, p.y, **{"shape": x.shape} | options).x, p.x)


def kind(signal, M, snr=20, seeds=10, **options):
    return Kind(partial(error, signal, M, snr, **options), seeds)


KINDS = {
    "speckled-patches-shape": kind(speckled, 190),
    "speckled-patches-no-shape": kind(speckled, 190, shape=None),
    "even-patches-shape": kind(even, 150),
    "even-patches-no-shape": kind(even, 150, shape=None),
    "points-shape": kind(points, 170),
    "points-no-shape": kind(points, 170, shape=None),
    "volume-shape": kind(partial(speckled, shape=(9, 8, 10)), 200),
    "photograph-in-wavelets": kind(photograph, 350, 35, 4, basis="haar"),
    "positive-blocks-nonnegative": kind(blocks, 60, seeds=30, positive=True, nonnegative=True),
    "positive-blocks-not-told": kind(blocks, 60, seeds=30, positive=True),
    "positive-patches-nonnegative": kind(speckled, 150, positive=True, nonnegative=True),
    "positive-patches-not-told": kind(speckled, 150, positive=True),
}
