"""Print the first table of docs/results.md: python bench/default_table.py [SIZE ...]."""

import sys
import warnings
from time import perf_counter

import numpy as np
from contenders import SIZES, SOLVERS, problem
from threadpoolctl import threadpool_limits

from divsbl.metrics import nmse

SEEDS = {"500x1500": 3, "1500x5000": 1}  # and 20 for the smaller sizes


def best_time(call, *arguments):
    """The result, and the least milliseconds of three calls, or of as many as fit in a second."""
    times = []
    while len(times) < 3 and sum(times) < 1:
        start = perf_counter()
        result = call(*arguments)
        times.append(perf_counter() - start)
    return result, 1e3 * min(times)


def row(size):
    errors, times = [], []
    for p in (problem(size, seed) for seed in range(SEEDS.get(size, 20))):
        runs = [best_time(solver, p) for solver in SOLVERS.values()]
        errors.append([nmse(x, p.x) for x, _ in runs])
        times.append([ms for _, ms in runs])
    medians = [float(f"{ms:.3g}") for ms in np.median(times, axis=0)]
    cells = (f"{e:.2g}, {ms:g} ms" for e, ms in zip(np.mean(errors, axis=0), medians, strict=True))
    return f"| {size} | {' | '.join(cells)} |"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(f"| Size | {' | '.join(SOLVERS)} |\n|---|{'---|' * len(SOLVERS)}")
    with threadpool_limits(1):
        for size in sys.argv[1:] or SIZES:
            print(row(size), flush=True)
