"""Time the default solver beside another build: python bench/shared_table.py BUILD [ROW ...].

BUILD is a directory that holds another installed divsbl. Each build runs in a process of its own,
on one thread and the same problems. The last column is our time in pairs of double-precision
products, Phi @ x and Phi^H @ y, of which a solve needs about 15. ROW picks rows by their start.
"""

import json
import os
import resource
import subprocess
import sys
import warnings
from dataclasses import replace
from functools import partial
from time import perf_counter

import numpy as np
import spgl1
from contenders import SIZES, problem, transform_problem
from scipy.fft import dct, fft
from scipy.linalg import hadamard, toeplitz
from scipy.signal import lfilter

import divsbl
from divsbl.datasets import heteroscedastic
from divsbl.metrics import nmse

M, N = 400, 1024


def conditioned(condition, rng):
    rows = dct(np.diag(rng.choice([-1.0, 1.0], N)), axis=0, norm="ortho")[rng.permutation(N)[:M]]
    return np.linalg.qr(rng.standard_normal((M, M)))[0] * np.geomspace(1, condition, M) @ rows


MATRICES = {
    "±1": lambda rng: rng.choice([-1.0, 1.0], (M, N)),
    "0/1": lambda rng: rng.choice([0.0, 1.0], (M, N)),
    "sparse binary": lambda rng: 1.0 * (rng.random((M, N)).argsort(axis=0) < 12),
    "partial Fourier": lambda rng: fft(np.eye(N)[rng.permutation(N)[:M]]),
    "partial Hadamard": lambda rng: 1.0 * hadamard(N)[rng.permutation(N)[:M]],
    "Toeplitz": lambda rng: toeplitz(rng.standard_normal(M), rng.standard_normal(N)),
    "correlated columns": lambda rng: lfilter([1], [1, -0.8], rng.standard_normal((M, N))),
    **{f"condition {c}": partial(conditioned, c) for c in (10, 100, 10000)},
}


def measured(p, Phi, x, rng):
    """Problem `p` with another Phi and x, at 20 dB."""
    y = Phi @ x
    noise = rng.standard_normal((*y.shape, y.itemsize // 8)).view(y.dtype)[..., 0]
    return replace(p, Phi=Phi, x=x, y=y + 0.1 * y.std() / noise.std() * noise)


def with_matrix(make, seed):
    p, rng = heteroscedastic(M, N, nonzeros=120, blocks=8, seed=seed), np.random.default_rng(seed)
    return measured(p, make(rng), p.x, rng)


def joint(seed):
    p, rng = heteroscedastic(700, 1700, seed=seed), np.random.default_rng(seed)
    return measured(p, p.Phi, p.x[:, None] * rng.standard_normal((1700, 8)), rng)


# Each row's problem for a seed, its number of seeds, and its options.
SEEDS = {"500x1500": 6, "1500x5000": 2}
ROWS = {
    **{size: (partial(problem, size), SEEDS.get(size, 30), {}) for size in SIZES},
    "complex": (lambda s: heteroscedastic(700, 1700, snr=20, is_complex=True, seed=s), 2, {}),
    "joint": (joint, 2, {"joint": True}),
    "batch": (lambda s: heteroscedastic(**SIZES["500x1500"], signals=200), 1, {"n_jobs": 1}),
    **{name: (partial(with_matrix, make), 6, {}) for name, make in MATRICES.items()},
    "DCT 2^17": (lambda s: transform_problem(2**17), 1, {}),
    "DCT 2^20": (lambda s: transform_problem(2**20), 1, {}),
}


def best_time(call, budget=0.1):
    """The result, and the least milliseconds of up to five calls that begin within the budget."""
    times = []
    while len(times) < 5 and sum(times) < budget:
        start = perf_counter()
        result = call()
        times.append(perf_counter() - start)
    return result, 1e3 * min(times)


def measure(name):
    make, seeds, options = ROWS[name]
    runs, remark = [], ""
    for p in map(make, range(seeds)):
        fit, ms = best_time(partial(divsbl.solve, p.Phi, p.y, p.L, **options))
        if name.startswith("DCT"):
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
            remark = f"{p.Phi.calls} products, {peak:.2f} GB for the process"
        pair = best_time(lambda p=p: (p.Phi @ p.x).conj().T @ p.Phi)[1]
        runs.append((nmse(fit.x, p.x), ms, ms / pair))
    errors, times, pairs = np.transpose(runs)
    return errors.mean(), np.median(times), np.median(pairs), remark


def run(names, build=None):
    """Measure these rows in a new process. Without `site`, no installed divsbl hides the build."""
    path = [build, *sys.path] if build else sys.path
    env = os.environ | {"PYTHONPATH": os.pathsep.join(path), "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, *["-S"] * bool(build), __file__, "--measure", *names]
    return json.loads(subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True).stdout)


def main(build, *wanted):
    names = [name for name in ROWS if not wanted or name.startswith(wanted)]
    print(
        "| Problem | Theirs, ms | Ours, ms | Speed | Error ratio | Pairs | |\n" + "|---" * 7 + "|"
    )
    # The peak of memory belongs to a process, so each transform has its own.
    transforms = [[name] for name in names if name.startswith("DCT")]
    for group in [[name for name in names if [name] not in transforms], *transforms]:
        for name, theirs, ours in zip(group, run(group, build), run(group), strict=True):
            print(
                f"| {name} | {theirs[1]:.3g} | {ours[1]:.3g} | {theirs[1] / ours[1]:.2f} "
                f"| {ours[0] / theirs[0]:.3f} | {ours[2]:.0f} | {ours[3]} |",
                flush=True,
            )
    if "DCT 2^17" in names:
        p = transform_problem(2**17)
        sigma = np.sqrt(len(p.y) * p.noise_var)
        x, theirs = best_time(lambda: spgl1.spg_bpdn(p.Phi, p.y, sigma)[0], 1)
        fit, ours = best_time(lambda: divsbl.solve(p.Phi, p.y), 1)
        print(
            f"| DCT 2^17, beside spgl1 | {theirs:.3g} | {ours:.3g} | {theirs / ours:.2f} "
            f"| {nmse(fit.x, p.x) / nmse(x, p.x):.3f} | | |"
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if sys.argv[1:2] == ["--measure"]:
        print(json.dumps([measure(name) for name in sys.argv[2:]]))
    elif len(sys.argv) > 1:
        main(*sys.argv[1:])
    else:
        sys.exit(__doc__)
