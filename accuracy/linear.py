"""Outliers, signs, and matrices large enough for shared variances. Errors are NMSE."""

from functools import partial

import numpy as np
from scipy.fft import dct
from scipy.linalg import hadamard, toeplitz

import divsbl
from accuracy import Kind
from accuracy.ordinary import generated, measured, observe
from divsbl.datasets import heteroscedastic
from divsbl.metrics import nmse


def disturbed(noise, M, seed):
    """Noise in units of the clean y's RMS."""
    p = heteroscedastic(M, 180, nonzeros=24, snr=None, seed=seed)
    y = p.y + p.y.std() * noise(np.random.default_rng(seed), M)
    return nmse(divsbl.solve(p.Phi, y).x, p.x)


def gross(share, rng, M):
    return rng.normal(0, np.where(np.arange(M) < share * M, 8, 0.05))


def student(degrees, rng, M):
    return 0.05 * rng.standard_t(degrees, M)


def student_dense(seed):
    rng = np.random.default_rng(seed)
    Phi, x = rng.standard_normal((400, 10)), rng.standard_normal(10)
    return nmse(divsbl.solve(Phi, Phi @ x + 0.1 * rng.standard_t(1.5, 400)).x, x)


def one_bit(M, snr, seed):
    p = heteroscedastic(M, 180, nonzeros=24, snr=snr, seed=seed)
    x = divsbl.solve(p.Phi, p.y > 0, likelihood="binary").x
    return nmse(x / np.linalg.norm(x), p.x / np.linalg.norm(p.x))


def behind(matrix, seed):
    rng, x = np.random.default_rng(seed), heteroscedastic(200, 512, nonzeros=64, seed=seed).x
    Phi = matrix(rng, 200, 512)
    return nmse(divsbl.solve(Phi, observe(rng, Phi @ x, 22)).x, x)


MATRICES = {
    "gaussian": lambda rng, M, N: rng.standard_normal((M, N)),
    "cosine": lambda rng, M, N: dct(np.eye(N), axis=0)[rng.permutation(N)[:M]],
    "hadamard": lambda rng, M, N: hadamard(N)[rng.permutation(N)[:M]],
    "toeplitz": lambda rng, M, N: toeplitz(rng.standard_normal(M), rng.standard_normal(N)),
    "thin": lambda rng, M, N: rng.choice([-1, 0, 1], (M, N), p=[0.02, 0.96, 0.02]),
}


def scattered_signs(rng):
    return rng.permutation(np.r_[rng.choice([-1.0, 1.0], 42), np.zeros(758)])


KINDS = {
    **{f"gross-{s:.0%}": Kind(partial(disturbed, partial(gross, s), 110)) for s in (0.05, 0.2)},
    "gross-tall": Kind(partial(disturbed, partial(gross, 0.1), 300)),
    **{f"student-{d}": Kind(partial(disturbed, partial(student, d), 110)) for d in (1.5, 4)},
    "student-dense": Kind(student_dense),
    "one-bit": Kind(partial(one_bit, 360, 30)),
    "one-bit-wide-noisy": Kind(partial(one_bit, 160, 10)),
    **{f"large-{name}": Kind(partial(behind, matrix)) for name, matrix in MATRICES.items()},
    "large-noiseless": Kind(partial(generated, heteroscedastic, M=200, N=480, snr=None)),
    "large-complex": Kind(partial(generated, heteroscedastic, M=150, N=400, is_complex=True)),
    "large-scattered-signs": Kind(partial(measured, scattered_signs, 210, 35)),
}
