"""Near-parallel columns and many snapshots: arrays, spectra, EEG, genotypes and libraries.

Each generator returns Phi, y and the truth. bench/coherent_table.py times the same problems.
"""

from functools import cache, partial

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.distance import cdist

import divsbl
from accuracy import Kind
from divsbl.metrics import nmse

DEGREES = np.linspace(-75, 75, 501)


def circular(rng, *shape):
    return rng.normal(0, 0.5**0.5, (*shape, 2)) @ [1, 1j]


def power(x):
    return np.sum(abs(x.reshape(len(x), -1)) ** 2, axis=1)


def steering(degrees):
    return np.exp(1j * np.pi * np.outer(np.arange(16), np.sin(np.radians(degrees))))


def bearings(seed, snapshots=20, snr=10, gap=8):
    """Three sources of constant modulus at 16 antennas, two of them `gap` degrees apart."""
    rng = np.random.default_rng(seed)
    first, second = rng.uniform([-50, 0], [-20, 30])
    truth = np.array([first, second, second + gap])
    y = steering(truth) @ np.exp(2j * np.pi * rng.random((3, snapshots)))
    return steering(DEGREES), y + circular(rng, 16, snapshots) / 10 ** (snr / 20), truth


def bearing_error(seed, **settings):
    """RMS degrees, from the centre of the amplitude that lies nearest each source."""
    Phi, y, truth = bearings(seed, **settings)
    weights = np.sqrt(power(divsbl.solve(Phi, y, joint=True).x))
    weights = weights * (abs(DEGREES - truth[:, None]) < 1.5)
    return np.sqrt(np.mean((weights @ DEGREES / weights.sum(axis=1) - truth) ** 2))


def located_error(seed, **settings):
    """RMS degrees to the nearest source found, and 1 more for a wrong count."""
    _, y, truth = bearings(seed, **settings)
    found = divsbl.locate(steering, y, DEGREES).positions
    return np.sqrt(np.mean(abs(found - truth[:, None]).min(axis=1) ** 2)) + (len(found) != 3)


def activity(seed, active=80, antennas=128):
    """Of 360 devices with pilots of length 28, which are `active` at 0 dB."""
    rng = np.random.default_rng(seed)
    Phi, on = circular(rng, 28, 360), rng.permutation(360) < active
    return Phi, Phi[:, on] @ circular(rng, active, antennas) + circular(rng, 28, antennas), on


def missed(x, on):
    """The share of the active devices that are not among as many strongest rows of x."""
    return 1 - on[np.argsort(-power(x))[: on.sum()]].mean()


def activity_error(seed):
    Phi, y, on = activity(seed)
    return missed(divsbl.solve(Phi, y, joint=True).x, on)


@cache
def head():
    """60 electrodes on the upper half of a 90 mm sphere, and the places of a 12 mm grid within."""
    electrodes = np.random.default_rng(0).standard_normal((60, 3))
    electrodes[:, 2] = abs(electrodes[:, 2])
    places = np.mgrid[-66:67:12, -66:67:12, -6:67:12].reshape(3, -1).T
    electrodes *= 90 / np.linalg.norm(electrodes, axis=1, keepdims=True)
    return electrodes, places[np.linalg.norm(places, axis=1) < 72]


def dipole_fields(places):
    """(60, 3 places) potentials in a uniform conductor."""
    offsets = head()[0][:, None] - places
    return (offsets / np.linalg.norm(offsets, axis=2, keepdims=True) ** 3).reshape(60, -1)


def eeg(seed, times=40, snr=5):
    """Three dipoles off the grid, each a third of a turn from the next, in noise of variance 1."""
    rng = np.random.default_rng(seed)
    turn = 2 * np.pi * (np.arange(3) / 3 + rng.random())
    truth = np.c_[40 * np.cos(turn), 40 * np.sin(turn), [35] * 3] + rng.uniform(-8, 8, (3, 3))
    moments = rng.standard_normal((3, 3, 1))
    moments = (
        moments / np.linalg.norm(moments, axis=1, keepdims=True) * rng.normal(size=(3, 1, times))
    )
    clean = dipole_fields(truth) @ moments.reshape(9, times)
    y = clean * 10 ** (snr / 20) / np.sqrt(np.mean(clean**2)) + rng.standard_normal(clean.shape)
    return dipole_fields(head()[1]), y, truth


def millimetres(x, truth):
    """The mean distance from each dipole to the strongest place that is nearer it than the rest."""
    distances, strength = cdist(truth, head()[1]), power(x).reshape(-1, 3).sum(axis=1)
    own = distances == distances.min(axis=0)
    return distances[np.arange(3), np.where(own, strength, -1).argmax(axis=1)].mean()


def solve_eeg(Phi, y):
    return divsbl.solve(Phi, y, joint=True, groups=np.arange(Phi.shape[1]) // 3)


def eeg_error(seed):
    Phi, y, truth = eeg(seed)
    return millimetres(solve_eeg(Phi, y).x, truth)


def genotypes(seed, people=500, variants=700, heritability=0.2):
    """Three causal variants. Each variant copies one of the five before it, in most haplotypes."""
    rng = np.random.default_rng(seed)
    alleles = rng.random((variants, 2 * people)) < 0.3
    for j in range(5, variants):
        copied = rng.random(2 * people) > 10 ** rng.uniform(-2.5, 0)
        alleles[j, copied] = alleles[j - rng.integers(1, 6), copied]
    X = alleles.reshape(variants, 2, people).sum(axis=1).T.astype(float)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    x = rng.permutation(np.r_[rng.choice([-1.0, 1.0], 3), np.zeros(variants - 3)])
    x *= np.sqrt(heritability) / np.std(X @ x)
    return X, X @ x + rng.normal(0, np.sqrt(1 - heritability), people), x


def genetic_error(seed):
    """NMSE of the genetic values."""
    X, y, x = genotypes(seed)
    return nmse(X @ divsbl.solve(X, y).x, X @ x)


def polygenic(seed):
    """Three large effects beside 400 small ones. Also gives the variances of x and the noise."""
    X, _, x = genotypes(seed, 300, 400, 0.3)
    rng, small = np.random.default_rng([seed, 1]), 0.4 / 400
    gamma, x = x * x + small, x + rng.normal(0, np.sqrt(small), 400)
    return X, X @ x + rng.normal(0, np.sqrt(0.3), 300), x, gamma, 0.3


def polygenic_error(seed):
    X, y, x, *_ = polygenic(seed)
    return nmse(X @ divsbl.solve(X, y).x, X @ x)


def library_error(seed):
    """NMSE of four abundances among 80 smooth spectra in no order, at 40 dB."""
    rng = np.random.default_rng(seed)
    Phi = np.exp(2 * gaussian_filter1d(rng.standard_normal((160, 80)), 6, axis=0))
    x = rng.permutation(np.r_[rng.uniform(0.1, 0.4, 4), np.zeros(76)])
    return nmse(divsbl.solve(Phi, Phi @ x + rng.normal(0, 0.01, 160)).x, x)


KINDS = {
    "bearings-one-snapshot": Kind(partial(bearing_error, snapshots=1, snr=20)),
    "bearings-close": Kind(partial(bearing_error, snapshots=100, snr=0, gap=3.5)),
    "locate-one-snapshot": Kind(partial(located_error, snapshots=1, snr=20)),
    "locate-close": Kind(partial(located_error, snapshots=100, snr=0, gap=3.5)),
    "activity": Kind(activity_error),
    "eeg-dipoles": Kind(eeg_error),
    "fine-mapping": Kind(genetic_error),
    "polygenic": Kind(polygenic_error, 10),
    "spectral-library": Kind(library_error),
}
