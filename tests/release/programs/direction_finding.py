"""Direction finding: three sources, 16 antennas half a wavelength apart, and 8 snapshots.

The sources keep their bearings from one snapshot to the next, so the snapshots are solved jointly.
Two of them are closer together than the array's beam is wide.
"""

import numpy as np
from scipy.signal import find_peaks

import divsbl


def steering(degrees):
    return np.exp(1j * np.pi * np.outer(np.arange(16), np.sin(np.radians(degrees))))


rng = np.random.default_rng(0)
bearings = [-30, 4, 10]
sources = np.exp(2j * np.pi * rng.random((3, 8)))
noise = 0.1 * (rng.standard_normal((16, 8)) + 1j * rng.standard_normal((16, 8)))
snapshots = steering(bearings) @ sources + noise

grid = np.arange(-80, 81)
fit = divsbl.solve(steering(grid), snapshots, joint=True)

power = np.mean(np.abs(fit.x) ** 2, axis=1)
peaks, _ = find_peaks(power)
found = np.sort(grid[peaks[np.argsort(power[peaks])[-3:]]])

print("True bearings:", *bearings)
print("Found:", *found)
