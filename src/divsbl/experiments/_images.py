"""Pictures, recovered column by column in a wavelet basis as in the paper, and then whole."""

from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from divsbl._errors import needs_extra
from divsbl._typing import Array
from divsbl.datasets import Problem, measure
from divsbl.experiments._figures import panels
from divsbl.experiments._pictures import read_picture, resize
from divsbl.experiments._study import NAMES, Outcome, Study, Trial, contest, summarise

with needs_extra("demo"):
    import pywt

SNR, L = 25, 8
PRUNE = 2.2e-5  # the authors' threshold for images
WHOLE = {"method": "edges", "name": "divsbl's own, whole image"}


def run(study: Study) -> None:
    """Write the table, and a figure for each picture."""
    N = 32 if study.quick else 128
    shipped = ("camera",) if study.quick else ("camera", "ascent", "aero")
    pictures = study.load(partial(read_picture, height=N)) or {
        f"PyWavelets' {name}": resize(getattr(pywt.data, name)(), N) for name in shipped
    }
    figures = [f"images-{i}.png" for i in range(1, len(pictures) + 1)]
    study.prepare("images.csv", *figures)
    W = _wavelet_matrix(N)

    trials = []
    for name, seed in product(pictures, study.seeds(2)):
        picture, labels = pictures[name], {"image": name}
        trials += contest(labels, partial(_measure, W @ picture, seed), prune=PRUNE)
        options = {"L": None, "shape": picture.shape, "basis": "edges"}
        trials.append(Trial(labels | WHOLE, partial(_measure_whole, picture, W, seed), options))
    outcomes = study.run(trials)
    pooled = summarise(outcomes, image="all images") if len(pictures) > 1 else []
    study.save_table("images.csv", summarise(outcomes) + pooled)

    for (name, picture), file in zip(pictures.items(), figures, strict=True):
        own = [outcome for outcome in outcomes if outcome.labels["image"] == name]
        study.save_figure(file, _side_by_side(name, picture, W, own[: len(NAMES) + 1]))


def _wavelet_matrix(N: int) -> Array:
    """Three levels of the orthogonal Symlet 8 transform, coarsest first."""
    coarse, details = np.eye(N), []
    for _ in range(3):
        coarse, detail = pywt.dwt(coarse, "sym8", "periodization", axis=0)
        details.append(detail)
    return np.vstack([coarse, *reversed(details)])


def _measure(coefficients: Array, seed: int) -> Problem:
    """Sample at half rate. The authors' threshold is for a Phi whose entries have variance 1."""
    M = len(coefficients) // 2
    p = measure(coefficients, M, snr=SNR, L=L, seed=seed)
    return replace(p, Phi=p.Phi * M**0.5, y=p.y * M**0.5, noise_var=p.noise_var * M)


def _measure_whole(picture: Array, W: Array, seed: int) -> Problem:
    """The same measurements as one problem, whose x is the picture's pixels."""
    p = _measure(W @ picture, seed)
    rows = p.Phi @ W
    Phi: Any = LinearOperator(
        (p.y.size, picture.size),
        lambda x: rows @ x.reshape(picture.shape),
        lambda y: rows.T @ y.reshape(p.y.shape),
        dtype=float,
    )
    return replace(p, Phi=Phi, y=p.y.ravel(), x=picture.ravel())


def _side_by_side(name: str, picture: Array, W: Array, outcomes: list[Outcome]) -> Any:
    title = f"{name}: each column from {len(W) // 2} measurements of {len(W)} pixels at {SNR} dB"
    figure, axes = panels(title, 2, 5, (12, 5.9))
    shown = {"original": picture}
    for outcome in outcomes:
        pixels = outcome.x.reshape(picture.shape) if outcome.x.ndim == 1 else W.T @ outcome.x
        shown[f"{outcome.labels['name']}\nNMSE {outcome.scores['nmse']:.3g}"] = pixels
    for ax, (label, pixels) in zip(axes, shown.items(), strict=True):
        ax.imshow(pixels, cmap="gray", vmin=min(picture.min(), 0), vmax=picture.max())
        ax.set_title(label, size="medium")
        ax.set_axis_off()
    return figure
