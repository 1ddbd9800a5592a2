"""``divsbl demo``: compress a real ECG as a wearable sensor might, and recover it."""

from pathlib import Path
from time import perf_counter

import numpy as np
from scipy.fft import dct, idct

from divsbl import solve
from divsbl._errors import needs_extra
from divsbl.cli.files import replacing
from divsbl.metrics import corr, nmse

with needs_extra("demo"):
    import pywt
    from matplotlib.figure import Figure

    from divsbl import plot


def run(output: Path) -> None:
    """Print the error and the time of the recovery, and draw it in the PNG file `output`."""
    if output.suffix.lower() != ".png":
        raise ValueError(f"{output}: the figure's name must end in .png.")
    ecg = pywt.data.ecg().astype(float)
    ecg -= ecg.mean()
    N = len(ecg)
    M = N // 3

    # Each sample is added to 12 of the M running sums. The decoder looks for DCT coefficients.
    sensor = np.random.default_rng(0).permuted(np.tile(np.arange(M) < 12, (N, 1)), axis=1).T
    Phi, y = dct(sensor.astype(float), norm="ortho"), sensor @ ecg
    start = perf_counter()
    fit = solve(Phi, y)
    seconds = perf_counter() - start
    recovered = idct(fit.x, norm="ortho")

    print(f"Recovered the {N} samples of PyWavelets' ECG from {M} measurements.")
    print(f"method  {fit.method} (divsbl's own solver for the DivSBL prior, not the paper's)")
    print(f"NMSE    {nmse(recovered, ecg):.4f}")
    print(f"Corr    {corr(recovered, ecg):.4f}")
    print(f"time    {seconds:.3f} s, {fit.n_iter} iterations")

    figure = Figure(figsize=(9, 5.5), layout="constrained")
    figure.suptitle(f"An ECG from {M} measurements of {N} samples, by divsbl's own default solver")
    above, below = figure.subplots(2)
    above.plot(ecg, color="black", linewidth=2, alpha=0.35, label="recorded")
    above.plot(recovered, linewidth=1, label=f"recovered, NMSE {nmse(recovered, ecg):.4f}")
    above.set(xlabel="sample", ylabel="amplitude", xlim=(0, N))
    above.legend(loc="upper center", bbox_to_anchor=(0.67, 1), frameon=False, fontsize="small")
    plot.estimate(fit, dct(ecg, norm="ortho"), ax=below)
    below.set(xlabel="DCT coefficient (the lower half)", xlim=(0, N // 2))
    with replacing(output) as file:
        figure.savefig(file, format="png", dpi=110)
    print(f"Saved {output}")
