"""Channel estimation: 128 complex taps from the pilots on 48 of 256 OFDM subcarriers.

Echoes arrive in clusters, so the taps that matter come in runs.
"""

import numpy as np
from scipy.linalg import dft

import divsbl

rng = np.random.default_rng(0)


def complex_normal(size):
    return (rng.standard_normal(size) + 1j * rng.standard_normal(size)) / np.sqrt(2)


taps = np.zeros(128, complex)
for delay, gain in [(5, 1.0), (41, 0.6), (90, 0.4)]:
    taps[delay : delay + 6] = gain * np.exp(-np.arange(6) / 3) * complex_normal(6)

subcarriers = rng.choice(256, 48, replace=False)
pilots = rng.choice([1, 1j, -1, -1j], 48)
Phi = pilots[:, None] * dft(256)[subcarriers, :128]
noise_var = np.mean(np.abs(Phi @ taps) ** 2) / 100  # 20 dB
received = Phi @ taps + np.sqrt(noise_var) * complex_normal(48)

fit = divsbl.solve(Phi, received, L=8)
least_norm = np.linalg.lstsq(Phi, received)[0]

print(f"NMSE of divsbl: {divsbl.metrics.nmse(fit.x, taps):.4f}")
print(f"NMSE of least squares: {divsbl.metrics.nmse(least_norm, taps):.4f}")
print(f"Learned noise variance over the true one: {fit.noise_var / noise_var:.2f}")
