"""Direction finding: three sources, 16 antennas half a wavelength apart, and 20 snapshots.

The sources lie between the points of the grid, and two of them share one beam. `locate` is not told
how many there are. Give a file name to save a plot: python direction_finding.py bearings.png
"""

import sys

import numpy as np

import divsbl


def steering(degrees):
    return np.exp(1j * np.pi * np.outer(np.arange(16), np.sin(np.radians(degrees))))


rng = np.random.default_rng(0)
bearings = [-30.37, 4.62, 8.45]
sources = np.array([[0.5], [1], [1]]) * np.exp(2j * np.pi * rng.random((3, 20)))
snapshots = steering(bearings) @ sources + rng.normal(0, 0.2, (16, 20, 2)) @ [1, 1j]

found = divsbl.locate(steering, snapshots, grid=np.arange(-60, 61))

print("True bearings:", *bearings)
print("Found:", *found.positions.round(2))

if len(sys.argv) > 1:
    from matplotlib import pyplot as plt

    def decibels(amplitudes):
        return 10 * np.log10(np.mean(abs(amplitudes) ** 2, axis=1))

    angles = np.linspace(-60, 60, 1201)
    beam = decibels(steering(angles).conj().T @ snapshots / 16)
    figure, axes = plt.subplots(1, 2, figsize=(9, 3.4), width_ratios=[2, 1], layout="constrained")
    for ax, limits in zip(axes, [(-60, 60), (2, 11)], strict=True):
        ax.plot(angles, beam, color="0.55", label="Delay-and-sum beam")
        ax.vlines(bearings, -26, 4, color="C1", linestyle=":", label="True bearings")
        ax.errorbar(
            found.positions,
            decibels(found.amplitudes),
            xerr=2 * found.std,
            fmt=".",
            capsize=4,
            label="locate, ±2 std",
        )
        ax.set(xlim=limits, ylim=(-26, 4), xlabel="Bearing, degrees")
    axes[0].set(ylabel="Power, dB", title="The whole field of view")
    axes[1].set(title="Two sources in one beam")
    axes[0].legend(loc="upper right", frameon=False)
    figure.savefig(sys.argv[1], dpi=110)
