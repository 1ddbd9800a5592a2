"""Time the priors: python bench/priors_table.py [BUILD].

The first table gives each option's time over that of the same solve without it. The second gives
the time of a large solve, outside the operator, on one core over that on two. BUILD is a directory
that holds another installed divsbl, as from another compiler; the third table gives its time over
ours.
"""

import json
import os
import subprocess
import sys
from functools import partial
from time import perf_counter
from timeit import repeat

from contenders import problem, transform_problem
from scipy.sparse.linalg import LinearOperator
from threadpoolctl import threadpool_limits

import divsbl
from divsbl.datasets import measure

OPTIONS = [{"ordered": False}, {"nonnegative": True}, {"shape": (30, 50)}, {"shape": (10, 10, 15)}]


def best_time(p, **options):
    return min(repeat(partial(divsbl.solve, p.Phi, p.y, **options), number=1, repeat=7))


def outside_the_operator(p, threads):
    inside = 0.0

    def timed(product, x):
        nonlocal inside
        start = perf_counter()
        result = product(x)
        inside += perf_counter() - start
        return result

    Phi = LinearOperator(
        p.Phi.shape, partial(timed, p.Phi.matvec), partial(timed, p.Phi.rmatvec), dtype=float
    )
    with threadpool_limits(threads):
        start = perf_counter()
        divsbl.solve(Phi, p.y)
        return perf_counter() - start - inside


def times():
    problems = {size: problem(size, 0) for size in ("80x162", "150x480", "500x1500")}
    problems["DCT 2^15"] = transform_problem(2**15)
    with threadpool_limits(1):
        return {name: best_time(p) for name, p in problems.items()}


def main(build=None):
    p = measure(abs(problem("500x1500", 0).x), 500, snr=20)
    print("| At 500 x 1500 | Time over the default's |\n|---|---|")
    with threadpool_limits(1):
        for options in OPTIONS:
            print(f"| {options} | {best_time(p, **options) / best_time(p):.2f} |")
    p = transform_problem(2**20)
    one, two = (min(outside_the_operator(p, n) for _ in range(2)) for n in (1, 2))
    print("\n| Problem | One core, s | Two, s | Ratio |\n|---|---|---|---|")
    print(f"| DCT 2^20 | {one:.2f} | {two:.2f} | {one / two:.2f} |")
    if build:  # without `site`, no installed divsbl hides the build
        env = os.environ | {"PYTHONPATH": os.pathsep.join([build, *sys.path])}
        command = [sys.executable, "-S", __file__, "--times"]
        theirs = json.loads(subprocess.check_output(command, env=env))
        print("\n| Problem | The build's time over ours |\n|---|---|")
        for name, ours in times().items():
            print(f"| {name} | {theirs[name] / ours:.2f} |")


if __name__ == "__main__":
    if sys.argv[1:] == ["--times"]:
        print(json.dumps(times()))
    else:
        main(*sys.argv[1:])
