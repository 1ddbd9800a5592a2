"""Time each feature, and pairs of them, through each interface: python bench/features_table.py.

A feature that the installed divsbl lacks is left blank, so an older build can run this too.
"""

import warnings
from time import perf_counter

import numpy as np
from scipy import sparse
from scipy.fft import idct
from scipy.sparse.linalg import aslinearoperator
from threadpoolctl import threadpool_limits

import divsbl
from divsbl import solve
from divsbl.datasets import heteroscedastic

SIZES = (60, 140), (700, 1700)


def calls(M, N):
    """A function of no arguments for each feature, on a problem that suits it."""
    rng = np.random.default_rng(1)

    def draw(rows=M, columns=N, **changes):
        settings = {"nonzeros": M // 4, "blocks": max(M // 60, 2), "snr": 20, "seed": 11}
        return heteroscedastic(rows, columns, **settings | changes)

    def seen(x):
        clean = p.Phi @ x
        return clean + 0.1 * clean.std() * rng.standard_normal(clean.shape)

    p, c, tall, exact = draw(), draw(is_complex=True), draw(N, M), draw(snr=None)
    fit, groups, shape = solve(p.Phi, p.y), np.arange(N) // 10, (10, N // 10)
    Y, positive = seen(p.x[:, None] * rng.standard_normal((N, 8))), seen(abs(p.x))
    positives, next_frame = seen(abs(p.x[:, None] * rng.standard_normal((N, 8)))), seen(p.x)
    smooth, stairs = seen(idct(p.x)), seen(np.cumsum(p.x * (rng.random(N) < 0.2)))
    gross = p.y + 6 * p.y.std() * (np.arange(M) % 20 == 0)
    variances = p.noise_var * rng.uniform(0.5, 2, M)
    covariance = p.noise_var * 0.3 ** abs(np.subtract.outer(range(M), range(M)))
    thin = sparse.csr_array(p.Phi * (rng.random((M, N)) < 12 / M))
    thin_y = thin @ p.x + 0.1 * (thin @ p.x).std() * rng.standard_normal(M)
    real_y = c.Phi @ p.x + c.y - c.Phi @ c.x
    return {
        "Plain, 20 dB": lambda: solve(p.Phi, p.y),
        "Complex": lambda: solve(c.Phi, c.y),
        "No noise": lambda: solve(exact.Phi, exact.y),
        "Tall (transposed shape)": lambda: solve(tall.Phi, tall.y),
        "`groups`": lambda: solve(p.Phi, p.y, groups=groups),
        "`joint`, 8 signals": lambda: solve(p.Phi, Y, joint=True),
        "A batch of 8": lambda: solve(p.Phi, Y, n_jobs=1),
        "`init`": lambda: solve(p.Phi, next_frame, init=fit),
        "Sparse Φ": lambda: solve(thin, thin_y),
        "Φ as an operator": lambda: solve(aslinearoperator(p.Phi), p.y),
        "`covariance()`, whole": lambda: fit.covariance(p.Phi),
        "`DivSBLRegressor`": lambda: divsbl.sklearn.DivSBLRegressor().fit(p.Phi, p.y),
        "`DivSBLClassifier`": lambda: divsbl.sklearn.DivSBLClassifier().fit(p.Phi, p.y > 0),
        "`ordered=False`": lambda: solve(p.Phi, p.y, ordered=False),
        "`nonnegative`": lambda: solve(p.Phi, positive, nonnegative=True),
        "`shape`": lambda: solve(p.Phi, p.y, shape=shape),
        "`real`": lambda: solve(c.Phi, real_y, real=True),
        '`basis="dct"`': lambda: solve(p.Phi, smooth, basis="dct"),
        '`basis="wavelet"`': lambda: solve(p.Phi, stairs, basis="wavelet"),
        '`basis="edges"`': lambda: solve(p.Phi, stairs, basis="edges"),
        "`noise_var`, (M,)": lambda: solve(p.Phi, p.y, noise_var=variances),
        "`noise_var`, (M, M)": lambda: solve(p.Phi, p.y, noise_var=covariance),
        "Outliers, found unasked": lambda: solve(p.Phi, gross),
        '`likelihood="robust"`': lambda: solve(p.Phi, gross, likelihood="robust"),
        '`likelihood="binary"`': lambda: solve(p.Phi, p.y > 0, likelihood="binary"),
        "`nonnegative`, `joint`": lambda: solve(p.Phi, positives, nonnegative=True, joint=True),
        "`nonnegative`, `shape`": lambda: solve(p.Phi, positive, nonnegative=True, shape=shape),
        "`groups`, `joint`": lambda: solve(p.Phi, Y, groups=groups, joint=True),
        "`groups`, robust": lambda: solve(p.Phi, gross, groups=groups, likelihood="robust"),
        "`real`, wavelet": lambda: solve(c.Phi, real_y, real=True, basis="wavelet"),
    }


def milliseconds(call):
    """The least of five calls, or of as many as fit in half a second."""
    times = []
    while len(times) < 5 and (len(times) < 2 or sum(times) < 0.5):
        start = perf_counter()
        try:
            call()
        except (TypeError, AttributeError):
            return ""
        times.append(perf_counter() - start)
    return f"{1e3 * min(times):.3g} ms"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(f"| Feature | {' | '.join(f'{M} × {N}' for M, N in SIZES)} |\n|---|--:|--:|")  # noqa: RUF001
    with threadpool_limits(1):
        each = [calls(*size) for size in SIZES]
        for name in each[0]:
            print(
                f"| {name} | {' | '.join(milliseconds(size[name]) for size in each)} |", flush=True
            )
