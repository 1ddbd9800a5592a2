"""What it costs that BLAS keeps its threads while a thread of the user's is alive.

Run as ``python bench/threads_table.py``, with no variable such as OPENBLAS_NUM_THREADS set.
"""

import os
import subprocess
import sys
import threading
from contextlib import contextmanager, nullcontext
from functools import partial
from statistics import median
from timeit import repeat

import divsbl
from divsbl.datasets import heteroscedastic

CASES = [(10, 20, None), (80, 162, None), (150, 480, None), (300, 600, 16)]


@contextmanager
def idle_thread():
    finished = threading.Event()
    thread = threading.Thread(target=finished.wait)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()


@contextmanager
def busy_cores():
    """Keep half of the cores busy with other programs."""
    spin = [sys.executable, "-c", "while True: pass"]
    programs = [subprocess.Popen(spin) for _ in range(max(os.cpu_count() // 2, 1))]
    try:
        yield
    finally:
        for program in programs:
            program.kill()
            program.wait()


def milliseconds(problem):
    solve = partial(divsbl.solve, problem.Phi, problem.y)
    return 1e3 * median(repeat(solve, number=1, repeat=25 if problem.y.ndim == 1 else 3))


def main():
    print("| Machine | Problem | Alone, ms | Beside a thread, ms | Ratio |\n|---|---|---|---|---|")
    for machine, load in {"idle": nullcontext, "half busy": busy_cores}.items():
        with load():
            for M, N, signals in CASES:
                problem = heteroscedastic(M, N, signals=signals)
                alone = milliseconds(problem)
                with idle_thread():
                    beside = milliseconds(problem)
                name = f"{M} x {N}" + (f", {signals} signals" if signals else "")
                print(f"| {machine} | {name} | {alone:.3g} | {beside:.3g} | {beside / alone:.2f} |")


if __name__ == "__main__":
    main()
