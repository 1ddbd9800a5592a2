"""Images, volumes and signals under `basis="edges"`. Errors are NMSE."""

from typing import NamedTuple

import numpy as np
import pywt
from scipy import fft, ndimage, sparse
from scipy.sparse.linalg import LinearOperator

import divsbl
from accuracy import Kind
from accuracy.ordinary import observe
from divsbl.metrics import nmse


class Scene(NamedTuple):
    Phi: object
    y: np.ndarray
    image: np.ndarray


def photograph(name, n):
    """One of PyWavelets' pictures, averaged down to n x n, for an n that divides 512."""
    return getattr(pywt.data, name)().reshape(n, 512 // n, n, -1).mean(axis=(1, 3)) / 255


def patches(rng, shape):
    """Flat regions with curved outlines."""
    field = ndimage.gaussian_filter(rng.standard_normal(shape), max(shape) / 12, mode="wrap")
    return rng.uniform(0.2, 1, 4)[np.digitize(field / field.std(), [-0.8, 0, 0.8])]


def staircase(rng, n=256):
    jumps = np.zeros(n)
    jumps[rng.permutation(n)[:7]] = rng.choice([-1, 1], 7) * rng.uniform(1, 2, 7)
    return jumps.cumsum() - jumps.cumsum().mean()


def waves(rng, n=256):
    return np.sin(np.outer(np.arange(n), rng.uniform(0.02, 0.1, 3)) + rng.uniform(0, 7, 3)).sum(1)


# Each of these makes a Phi for an image of the given shape.


def pixels(rng, shape, part=0.5):
    N = np.prod(shape)
    return sparse.eye_array(N, format="csr")[np.sort(rng.permutation(N)[: round(part * N)])]


def identity(rng, shape):
    return pixels(rng, shape, 1)


def gaussian(rng, shape):
    return rng.standard_normal((shape[0] // 3, shape[0]))


def blur(rng, shape):
    def apply(x):
        return ndimage.gaussian_filter(x.reshape(shape), 1.3).ravel()

    return LinearOperator((np.prod(shape),) * 2, apply, apply, dtype=float)


def sampled(transform, inverse, kept, dtype):
    """The entries of a unitary transform at which `kept` is true."""
    places = np.flatnonzero(kept)

    def adjoint(y):
        full = np.zeros(kept.size, dtype)
        full[places] = y.ravel()
        return inverse(full.reshape(kept.shape), norm="ortho").ravel()

    def forward(x):
        return transform(x.reshape(kept.shape), norm="ortho").ravel()[places]

    return LinearOperator((len(places), kept.size), forward, adjoint, dtype=dtype)


def k_space(rng, shape):
    """About a third of the spectrum, most densely near its centre."""
    radius = np.hypot(*np.meshgrid(*map(fft.fftfreq, shape), indexing="ij"))
    return sampled(fft.fft2, fft.ifft2, rng.random(shape) < 0.11 / (radius + 0.02), complex)


def scrambled(rng, shape):
    """A single-pixel camera: three tenths of the DCT of the pixels with random signs."""
    signs = rng.choice([-1.0, 1.0], shape)
    return sampled(
        lambda x, norm: fft.dctn(signs * x, norm=norm),
        lambda c, norm: signs * fft.idctn(c, norm=norm),
        rng.random(shape) < 0.3,
        float,
    )


def views(rng, shape):
    """Parallel-beam CT, with a view for every four rows and detectors one pixel wide."""
    n, (row, column) = shape[0], np.indices(shape).reshape(2, -1) - shape[0] / 2
    angles = np.linspace(0, np.pi, n // 4, endpoint=False)[:, None] + rng.random()
    hit = np.rint(row * np.cos(angles) + column * np.sin(angles)).astype(int)
    rays = np.unique(hit + 2 * n * np.arange(len(angles))[:, None], return_inverse=True)[1].ravel()
    return sparse.csr_array((np.ones(len(rays)), (rays, np.arange(len(rays)) % n**2)))


def scene(rng, image, make, snr):
    """Measure `image`, which gets a smooth phase if Phi is complex."""
    Phi = make(rng, image.shape)
    if Phi.dtype.kind == "c":
        image = image * np.exp(3j * np.add.outer(*(np.linspace(0, 1, n) ** 2 for n in image.shape)))
    clean = Phi @ image.ravel()
    return Scene(Phi, observe(rng, clean.view(float), snr).view(clean.dtype), image)


def kind(draw, make, snr, seeds=2):
    def error(seed):
        rng = np.random.default_rng(seed)
        Phi, y, image = scene(rng, draw(rng), make, snr)
        fit = divsbl.solve(Phi, y, shape=image.shape, basis="edges")
        return max(nmse(fit.x, image.ravel()), 1e-7)  # below that, only the stopping rule shows

    return Kind(error, seeds)


def shipped(name):
    return lambda rng: photograph(name, 64)


def flat(*shape):
    return lambda rng: patches(rng, shape)


KINDS = {
    "mri-photograph": kind(shipped("camera"), k_space, 30),
    "mri-patches": kind(flat(64, 64), k_space, 20),
    "deblurring": kind(shipped("ascent"), blur, 40),
    "deblurring-without-noise": kind(shipped("camera"), blur, 200, 1),
    "inpainting": kind(shipped("ascent"), pixels, 35),
    "denoising": kind(shipped("camera"), identity, 15),
    "tomography": kind(flat(64, 64), views, 45),
    "single-pixel": kind(shipped("camera"), scrambled, 35),
    "single-pixel-texture": kind(shipped("aero"), scrambled, 50),
    "volume": kind(flat(20, 20, 20), pixels, 30, 1),
    "staircase": kind(staircase, gaussian, 25, 10),
    "staircase-without-noise": kind(staircase, gaussian, 200, 10),
    "staircase-denoising": kind(staircase, identity, 15, 10),
    "smooth-signal": kind(waves, gaussian, 25, 10),
    "smooth-signal-denoising": kind(waves, identity, 15, 10),
}
