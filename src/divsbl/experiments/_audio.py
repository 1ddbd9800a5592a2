"""A frame of sound in the DCT domain, and the phase diagram over SNR and M/N."""

from functools import partial
from itertools import product
from typing import Any

import numpy as np
from scipy.fft import dct

from divsbl._typing import Array
from divsbl.datasets import measure
from divsbl.experiments._figures import panels
from divsbl.experiments._sounds import read_frame
from divsbl.experiments._study import NAMES, Outcome, Row, Study, contest, select, summarise

N, L = 480, 16
M, SNR = 150, 15  # of the frame that is drawn
PRUNE = 6e-3  # the authors' threshold for audio
SNRS, RATES = (10, 15, 20, 25, 30, 50), (0.25, 0.35, 0.45, 0.55)
QUICK_SNRS, QUICK_RATES = (10, 30), (0.2, 0.25)


def run(study: Study) -> None:
    """Write two tables, and two figures for each sound."""
    frames = study.load(partial(read_frame, length=N)) or {"synthesised sound": _synthesise()}
    figures = [(f"audio-{i}.png", f"phase-{i}.png") for i in range(1, len(frames) + 1)]
    study.prepare("audio.csv", "phase.csv", *(name for pair in figures for name in pair))
    snrs, rates = (QUICK_SNRS, QUICK_RATES) if study.quick else (SNRS, RATES)
    spectra = {name: dct(frame, norm="ortho") for name, frame in frames.items()}
    settings = [(SNR, M / N), *product(snrs, rates)]

    trials = []
    for name, (snr, rate), seed in product(spectra, settings, study.seeds(5)):
        draw = partial(measure, spectra[name], round(rate * N), snr=snr, L=L, seed=seed)
        trials += contest({"signal": name, "snr_db": snr, "m_over_n": rate}, draw, prune=PRUNE)
    outcomes = study.run(trials)
    rows = summarise(outcomes)
    phase = [row for row in rows if row["m_over_n"] in rates]
    study.save_table("audio.csv", select(rows, m_over_n=M / N))
    study.save_table("phase.csv", phase)

    for (name, x), (frame_file, phase_file) in zip(spectra.items(), figures, strict=True):
        first = [outcome for outcome in outcomes if outcome.labels["signal"] == name][: len(NAMES)]
        study.save_figure(frame_file, _recoveries(name, x, first))
        study.save_figure(phase_file, _phase(name, select(phase, signal=name), snrs, rates))


def _synthesise() -> Array:
    """30 ms of a vowel at 16 kHz: the harmonics of a gliding pitch, under two formants."""
    t, k = np.arange(N)[:, None] / 16000, np.arange(1, 25)
    hertz = 130 * k
    formants = np.exp(-(((hertz - 400) / 200) ** 2)) + 0.4 * np.exp(-(((hertz - 2000) / 150) ** 2))
    sound: Array = 0.2 * np.sin(2 * np.pi * hertz * (t + t**2 / 2) + k**2) @ formants
    return sound


def _recoveries(name: str, x: Array, outcomes: list[Outcome]) -> Any:
    title = f"{name}: DCT coefficients (grey) from {M} measurements at {SNR} dB"
    figure, axes = panels(title, 4, 2, (10, 7), sharex=True, sharey=True)
    for ax, outcome in zip(axes, outcomes, strict=True):
        ax.plot(x, color="0.7", linewidth=2)
        ax.plot(outcome.x, linewidth=0.7)
        ax.set_title(f"{outcome.labels['name']}: NMSE {outcome.scores['nmse']:.3g}", size="medium")
        ax.margins(x=0.01)
    return figure


def _phase(name: str, rows: list[Row], snrs: tuple[int, ...], rates: tuple[float, ...]) -> Any:
    figure, axes = panels(f"{name}: mean NMSE", 2, 4, (11, 5), sharex=True, sharey=True)
    errors = [row["nmse"] for row in rows]
    scale = {"norm": "log", "vmin": min(errors), "vmax": max(errors), "cmap": "viridis_r"}
    for ax, method in zip(axes, NAMES, strict=True):
        grid = np.reshape([row["nmse"] for row in select(rows, method=method)], (len(snrs), -1))
        image = ax.imshow(grid, origin="lower", aspect="auto", **scale)
        for (i, j), error in np.ndenumerate(grid):
            ink = "white" if image.norm(error) > 0.5 else "black"
            ax.text(j, i, f"{error:.2g}", color=ink, size="small", ha="center", va="center")
        ax.set_xticks(range(len(rates)), rates)
        ax.set_yticks(range(len(snrs)), snrs)
        ax.set_title(NAMES[method], size="medium")
    figure.supxlabel("M / N", size="medium")
    figure.supylabel("SNR (dB)", size="medium")
    return figure
