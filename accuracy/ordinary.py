"""Sparse and compressible signals behind random and structured matrices. Errors are NMSE."""

from functools import partial

import numpy as np
import pywt
from scipy.fft import dct
from scipy.linalg import toeplitz

import divsbl
from accuracy import Kind
from divsbl.datasets import heteroscedastic, homoscedastic, measure
from divsbl.metrics import nmse


def observe(rng, clean, snr):
    """`clean` with white noise at `snr` dB."""
    return clean + np.sqrt(np.mean(clean**2) / 10 ** (snr / 10)) * rng.standard_normal(clean.shape)


def generated(generate, seed, **settings):
    p = generate(seed=seed, **settings)
    return nmse(divsbl.solve(p.Phi, p.y).x, p.x)


def measured(signal, M, snr, seed):
    """Gaussian measurements of `signal(rng)`."""
    rng = np.random.default_rng(seed)
    p = measure(signal(rng), M, snr=snr, seed=rng)
    return nmse(divsbl.solve(p.Phi, p.y).x, p.x)


def behind(matrix, snr, seed):
    """A heteroscedastic signal behind `matrix(rng, M, N)`."""
    rng, x = np.random.default_rng(seed), heteroscedastic(seed=seed).x
    Phi = matrix(rng, 80, len(x))
    return nmse(divsbl.solve(Phi, observe(rng, Phi @ x, snr)).x, x)


def spikes(rng, count=14, N=170):
    return rng.permutation(np.r_[rng.standard_normal(count), np.zeros(N - count)])


def heartbeat(rng):
    start = rng.integers(700)
    return dct(pywt.data.ecg()[start : start + 300].astype(float), norm="ortho")


def photograph_row(rng):
    row = pywt.data.camera()[rng.integers(512), ::4].astype(float)
    return np.concatenate(pywt.wavedec(row, "db2", "periodization"))


def bells(at, centres, width):
    return np.exp(-(np.subtract.outer(at, centres) ** 2) / (2 * width**2))


def kernel_regression(seed):
    """Judged on the curve, since wide kernels leave x open."""
    rng = np.random.default_rng(seed)
    t = np.sort(rng.uniform(0, 1, 90))
    Phi, curve = bells(t, t, 0.1), np.sin(9 * t) * np.exp(-2 * t)
    return nmse(Phi @ divsbl.solve(Phi, observe(rng, curve, 10)).x, curve)


def staircase(seed):
    rng, Phi = np.random.default_rng(seed), np.tri(120)
    stairs = Phi @ np.sign(spikes(rng, 5, 120))
    return nmse(Phi @ divsbl.solve(Phi, observe(rng, stairs, 20)).x, stairs)


def mixed_units(seed):
    p, units = heteroscedastic(snr=30, seed=seed), np.random.default_rng(seed).lognormal(0, 2, 162)
    return nmse(divsbl.solve(p.Phi * units, p.y).x * units, p.x)


def joint(seed):
    rng = np.random.default_rng(seed)
    Phi = rng.standard_normal((40, 162))
    X = (heteroscedastic(nonzeros=24, seed=seed).x != 0)[:, None] * rng.standard_normal((162, 6))
    return nmse(divsbl.solve(Phi, observe(rng, Phi @ X, 10), joint=True).x, X)


MATRICES = {
    "zero-one": lambda rng, M, N: rng.integers(2, size=(M, N)),
    "correlated": lambda rng, M, N: rng.standard_normal((M, N)) @ toeplitz(0.6 ** np.arange(N)),
    "convolution": lambda rng, M, N: toeplitz(rng.standard_normal(M), rng.standard_normal(N)),
    "blur": lambda rng, M, N: bells(np.arange(N), np.arange(N), 1.3),
}

KINDS = {
    **{
        f"heteroscedastic-{snr}dB": Kind(partial(generated, heteroscedastic, snr=snr), 40)
        for snr in (5, 15, 25, 40)
    },
    "noiseless": Kind(partial(generated, heteroscedastic, snr=None)),
    "homoscedastic": Kind(partial(generated, homoscedastic), 40),
    "complex": Kind(partial(generated, heteroscedastic, is_complex=True)),
    "tall": Kind(partial(generated, heteroscedastic, M=280)),
    "spikes": Kind(partial(measured, spikes, 75, 20), 40),
    "very-wide": Kind(partial(measured, partial(spikes, count=4, N=1200), 50, 25)),
    "heartbeat": Kind(partial(measured, heartbeat, 130, None)),
    "photograph-row": Kind(partial(measured, photograph_row, 60, 25), 40),
    **{name: Kind(partial(behind, matrix, 28)) for name, matrix in MATRICES.items()},
    "kernel-regression": Kind(kernel_regression),
    "staircase": Kind(staircase),
    "mixed-units": Kind(mixed_units),
    "joint": Kind(joint),
}
