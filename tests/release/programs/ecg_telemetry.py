"""ECG telemetry: a sensor sends half as many numbers, and spends only additions on them.

Every frame goes through the same sparse matrix of ones, so the receiver decodes them all in one
call. The recording is the one that PyWavelets ships.
"""

import numpy as np
import pywt
from scipy.fft import dct, idct

import divsbl

N, M = 256, 128
frames = pywt.data.ecg().astype(float).reshape(-1, N).T  # one frame in each column

# The sensor adds each sample to 12 of its M running sums.
rng = np.random.default_rng(0)
sensor = np.zeros((M, N))
for column in sensor.T:
    column[rng.choice(M, 12, replace=False)] = 1
packets = sensor @ frames

# The receiver looks for each frame's DCT coefficients, whose large ones lie together.
fit = divsbl.solve(dct(sensor, norm="ortho"), packets)
recovered = idct(fit.x, norm="ortho", axis=0)
least_norm = np.linalg.lstsq(sensor, packets)[0]

print(f"NMSE of divsbl: {divsbl.metrics.nmse(recovered, frames):.4f}")
print(f"NMSE of least squares: {divsbl.metrics.nmse(least_norm, frames):.4f}")
