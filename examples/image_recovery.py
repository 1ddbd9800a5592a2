"""A 256 x 256 photograph from a fifth of its pixels, from a quarter of k-space, and from a blur.

The call is the same each time, and is told neither the noise nor a penalty. The photograph is the
one that PyWavelets ships. Give a file name to save the results as a picture.
"""

import sys

import numpy as np
import pywt
from matplotlib.figure import Figure
from scipy import fft, ndimage
from scipy.sparse.linalg import LinearOperator

import divsbl

image = pywt.data.camera().reshape(256, 2, 256, 2).mean(axis=(1, 3))
rng, shape, N = np.random.default_rng(0), image.shape, image.size


def operator(forward, adjoint, dtype=float):
    """Phi, from two functions of an image."""
    return LinearOperator(
        (N, N),
        lambda x: forward(x.reshape(shape)),
        lambda y: adjoint(y.reshape(shape)),
        dtype=dtype,
    )


def blur(picture):
    return ndimage.uniform_filter(picture, 7)


# MRI keeps whole lines of k-space, and most of them near its centre.
lines = rng.random((256, 1)) < 0.04 / (np.abs(fft.fftfreq(256))[:, None] + 0.01)
mri = operator(
    lambda x: lines * fft.fft2(x, norm="ortho"),
    lambda k: fft.ifft2(lines * k, norm="ortho"),
    complex,
)
kept = rng.random(shape) < 0.2
inpainting = operator(lambda x: kept * x, lambda x: kept * x)
noisy = image.ravel() + rng.standard_normal(N)
problems = {
    "inpainting": (inpainting, inpainting @ noisy),
    "MRI": (mri, mri @ noisy),
    "deblurring": (operator(blur, blur), blur(image).ravel() + 0.3 * rng.standard_normal(N)),
}

figure = Figure(figsize=(8.4, 7), layout="constrained")
for axes, (name, (Phi, y)) in zip(figure.subplots(3, 3), problems.items(), strict=True):
    fit = divsbl.solve(Phi, y, shape=shape, basis="edges")

    plain = y if name == "deblurring" else Phi.H @ y
    print(f"{name}, NMSE of divsbl: {divsbl.metrics.nmse(fit.x, image.ravel()):.4f}")
    print(f"{name}, NMSE as measured: {divsbl.metrics.nmse(plain, image.ravel()):.4f}")
    axes[0].imshow(np.abs(plain).reshape(shape), cmap="gray")
    axes[0].set(title=f"{name}, as measured", xticks=[], yticks=[])
    divsbl.plot.image(fit, shape, ax=axes[1:])
if len(sys.argv) > 1:
    figure.savefig(sys.argv[1])
