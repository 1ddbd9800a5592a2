"""Print the table of docs/noise.md: python bench/noise_table.py.

Each peer gets the best of its penalties for each problem, picked knowing x. The last line gives
what the check for outliers costs on Gaussian noise.
"""

import warnings
from time import perf_counter

import numpy as np
from sklearn.linear_model import HuberRegressor, QuantileRegressor
from threadpoolctl import threadpool_limits

import divsbl
from divsbl.datasets import heteroscedastic
from divsbl.metrics import nmse

SHAPES = {"120x200": (120, 200, 21), "200x40": (200, 40, 12), "200x10, dense": (200, 10, 10)}
NOISES = {
    **{f"t({df:g})": lambda rng, M, df=df: 0.05 * rng.standard_t(df, M) for df in (1.5, 3, 5)},
    "5% gross": lambda rng, M: rng.normal(0, np.where(np.arange(M) % 20, 0.05, 5)),
}


def errors(shape, noise, seed):
    (M, N, nonzeros), rng = shape, np.random.default_rng(seed)
    x = heteroscedastic(M, N, nonzeros=nonzeros, blocks=1 if nonzeros == N else 3, seed=seed).x
    Phi, x = rng.standard_normal((M, N)), x / np.linalg.norm(x)
    y = Phi @ x + noise(rng, M)
    huber = [HuberRegressor(alpha=a, fit_intercept=False) for a in (1e-4, 1, 30)]
    lad = [QuantileRegressor(alpha=a, fit_intercept=False) for a in (0, 0.02, 0.05)]
    return [
        *(nmse(divsbl.solve(Phi, y, likelihood=name).x, x) for name in (None, "gaussian")),
        *(min(nmse(peer.fit(Phi, y).coef_, x) for peer in peers) for peers in (huber, lad)),
    ]


def cost_of_the_check(n=600):
    times, switches = np.zeros(2), 0
    for seed in range(n):
        p = heteroscedastic(snr=5 + 10 * (seed % 3), seed=seed)
        for k in (0, 1) if seed % 2 else (1, 0):  # the second solve finds Phi in the cache
            start = perf_counter()
            fit = divsbl.solve(p.Phi, p.y, likelihood=(None, "gaussian")[k])
            times[k] += perf_counter() - start
            switches += fit.p_outlier is not None
    return f"{switches} switches in {n} problems, in {times[0] / times[1]:.3f} of the time"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print('| Φ | Noise | Default | `"gaussian"` | Huber | L1 loss |\n' + "|---" * 6 + "|")
    with threadpool_limits(1):
        for size, shape in SHAPES.items():
            for name, noise in NOISES.items():
                means = np.mean([errors(shape, noise, seed) for seed in range(10)], axis=0)
                print(f"| {size} | {name} | {' | '.join(f'{e:.2g}' for e in means)} |", flush=True)
        print("\nGaussian noise:", cost_of_the_check())
