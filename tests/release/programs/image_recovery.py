"""A whole 512 x 512 photograph from a quarter of its randomly signed DCT coefficients.

Phi would take 137 GB as a matrix. Here it is two fast transforms, and is never stored. The
photograph is the one that PyWavelets ships. Give a file name to save the result as a picture.
"""

import sys

import numpy as np
import pywt
from matplotlib.image import imsave
from scipy.fft import dctn, idctn
from scipy.sparse.linalg import LinearOperator

import divsbl

image = pywt.data.camera().astype(float)
rng, N = np.random.default_rng(0), image.size
signs, kept = rng.choice([-1, 1], image.shape), rng.permutation(N)[: N // 4]

# x holds the wavelet coefficients band by band, so that large ones tend to be neighbours.
wavelet = {"wavelet": "sym6", "mode": "periodization"}
_, places, shapes = pywt.ravel_coeffs(pywt.wavedec2(image, level=5, **wavelet))


def synthesise(x):
    return pywt.waverec2(pywt.unravel_coeffs(x, places, shapes, "wavedec2"), **wavelet)


def sense(picture):
    return dctn(signs * picture, norm="ortho").ravel()[kept]


def adjoint(y):
    picture = signs * idctn(np.bincount(kept, y, N).reshape(image.shape), norm="ortho")
    return pywt.ravel_coeffs(pywt.wavedec2(picture, level=5, **wavelet))[0]


Phi = LinearOperator((len(kept), N), lambda x: sense(synthesise(x)), adjoint, dtype=float)
y = sense(image) + rng.standard_normal(len(kept))
recovered, least_norm = synthesise(divsbl.solve(Phi, y).x), synthesise(adjoint(y))

print(f"NMSE of divsbl: {divsbl.metrics.nmse(recovered, image):.4f}")
print(f"NMSE of least squares: {divsbl.metrics.nmse(least_norm, image):.4f}")
if len(sys.argv) > 1:
    imsave(sys.argv[1], np.hstack([image, recovered]), cmap="gray", vmin=0, vmax=255)
