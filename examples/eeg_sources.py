"""EEG source imaging: two dipoles, 64 electrodes, 100 samples, and a 10 mm grid of places.

Each place has three columns, one for each orientation, which form a group. The samples share their
sources, so they are solved jointly. With real data, take the lead field from a head model, such as
MNE's forward["sol"]["data"], and pass the noise covariance as noise_var.
"""

import numpy as np

import divsbl

rng = np.random.default_rng(0)
electrodes = rng.standard_normal((64, 3))
electrodes[:, 2] = abs(electrodes[:, 2])
electrodes *= 90 / np.linalg.norm(electrodes, axis=1, keepdims=True)  # mm
places = np.mgrid[-70:71:10, -70:71:10, 0:71:10].reshape(3, -1).T
places = places[np.linalg.norm(places, axis=1) <= 70]


def lead_field(at):
    """(64, 3 len(at)) potentials of unit dipoles in a uniform conductor, average-referenced."""
    offsets = electrodes[:, None] - at
    field = (offsets / np.linalg.norm(offsets, axis=2, keepdims=True) ** 3).reshape(64, -1)
    return field - field.mean(axis=0)


dipoles = np.array([[-42, 11, 38], [31, -18, 49]])
t = np.arange(100) / 250  # seconds
moments = np.r_[
    np.outer([0.2, 0.9, 0.4], np.sin(2 * np.pi * 10 * t)),
    np.outer([0.8, 0.0, 0.6], np.exp(-(((t - 0.2) / 0.06) ** 2))),
]
clean = lead_field(dipoles) @ moments
noise = rng.normal(0, clean.std(), clean.shape)  # 0 dB
recording = clean + noise - noise.mean(axis=0)

groups = np.repeat(np.arange(len(places)), 3)
fit = divsbl.solve(lead_field(places), recording, groups=groups, joint=True)

# Each credible set holds the places where one source may be.
strength = np.bincount(groups, np.sum(fit.x**2, axis=1))
sets = [np.unique(groups[columns]) for columns in fit.credible_sets(0.9)]
found = [places[candidates[strength[candidates].argmax()]] for candidates in sets]

print("True places, mm:", *dipoles.ravel())
print("Found:", *np.ravel(found))
print("Places in each 90% set:", *map(len, sets))
