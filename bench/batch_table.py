"""Print what a batch costs for each signal beside single calls, and how a joint problem grows.

Run as ``python bench/batch_table.py``.
"""

from functools import partial
from timeit import repeat

import numpy as np
from threadpoolctl import threadpool_limits

import divsbl
from divsbl.datasets import heteroscedastic


def milliseconds(function):
    return 1e3 * min(repeat(function, number=1, repeat=3))


def batch():
    p = heteroscedastic(500, 1500, nonzeros=200, blocks=12, snr=20, signals=200)
    single = milliseconds(lambda: [divsbl.solve(p.Phi, y) for y in p.y.T[:40]]) / 40
    print(f"500 x 1500, single calls: {single:.2f} ms a signal")
    for n_jobs in 1, 2:
        each = milliseconds(partial(divsbl.solve, p.Phi, p.y, n_jobs=n_jobs)) / 200
        print(f"  a batch of 200, {n_jobs=}: {each:.2f} ms a signal, {each / single:.2f} of that")


def joint():
    p, rng = heteroscedastic(100, 300, nonzeros=30), np.random.default_rng(0)
    for T in 100, 1000, 10000:
        Y = p.Phi @ (p.x[:, None] * rng.standard_normal((300, T)))
        Y += 0.1 * Y.std() * rng.standard_normal(Y.shape)
        whole = milliseconds(partial(divsbl.solve, p.Phi, Y, joint=True))
        floor = milliseconds(partial(np.matmul, p.Phi.T, Y))
        print(f"100 x 300, joint, {T=}: {whole:.1f} ms, or {whole / floor:.0f} products Phi.T @ y")


if __name__ == "__main__":
    with threadpool_limits(1):
        batch()
        joint()
