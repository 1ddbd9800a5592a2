"""Many independent problems on one prepared Phi."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeAlias

import numpy as np

from divsbl._core import MEMORY_LIMIT, Design
from divsbl._input import checks
from divsbl._parallel.progress import progress_bar
from divsbl._parallel.threads import is_small
from divsbl._parallel.workers import Tick, count_workers, spread
from divsbl._result import Result, Stack
from divsbl._typing import Array
from divsbl.methods import Method

# The index of a chunk's first signal, its signals as columns, and the `init` of each.
Chunk: TypeAlias = tuple[int, Array, list[Result | None]]
# That index again, and what `Method.solve` returned for each signal.
Solved: TypeAlias = tuple[int, list[tuple[Result, bool]]]


def solve_batch(
    solver: Method,
    Y: Array,
    init: Result | None,
    callback: Callable[[Result], object] | None,
    progress: bool,
    n_jobs: int | None,
) -> tuple[Result, int]:
    """Solve each column of Y. Return the stacked result, and how many reached `max_iter`."""
    T = Y.shape[1]
    # Each signal has an x, and about one real vector for each other thing that is estimated.
    per_entry = np.dtype(solver.design.dtype).itemsize + 8.0 * len(solver.estimates)
    size = T * solver.design.n_given * per_entry
    checks.memory(f"The result for {T} signals", size, "Solve the columns of y in parts.")
    _check_finite(Y)
    # A callback may keep state, so it sees the signals in order, in the caller's thread.
    alone = callback is not None or T == 1
    workers = 1 if alone else min(count_workers(n_jobs, _default_workers(solver.design)), T)
    chunks = _cut(Y, init, _chunk_size(solver.design, T, workers))
    stack = Stack(T)
    unfinished = 0

    with progress_bar(progress, "signal", T) as advance:

        def collect(solved: Solved) -> None:
            nonlocal unfinished
            first, fits = solved
            for t, (fit, failed) in enumerate(fits, first):
                unfinished += failed
                stack.put(t, fit)
            if advance:
                advance(len(fits))

        spread(partial(_solve_chunk, solver, callback), chunks, collect, workers)
    return stack.result(), unfinished


def _check_finite(Y: Array) -> None:
    """Refuse NaN and inf, looking at a slab of Y at a time so as to take little memory."""
    width = max(2**16 // len(Y), 1)
    for first in range(0, Y.shape[1], width):
        finite = np.isfinite(Y[:, first : first + width]).all(axis=0)
        if not finite.all():
            raise ValueError(
                f"y holds NaN or inf, first in column {first + finite.argmin()} (counting from 0); "
                "it must be finite. Drop or fill the measurements that are missing."
            )


def _default_workers(design: Design) -> int:
    """The most threads to use unasked. Each has one BLAS thread, so a large Phi wants many."""
    if is_small(design.shape):
        return 1
    workspace = 2 * sys.getsizeof(design) + 1500 * design.shape[1]  # bytes, at about the most
    return max(MEMORY_LIMIT // workspace, 1)


def _chunk_size(design: Design, T: int, workers: int) -> int:
    """Enough signals to hide the cost of dispatch, but few enough to share out evenly."""
    M, N = design.shape
    affordable = int(1e8 / (M * N * min(M, N) + 1e3 * N + 1))
    return max(min(32, affordable, T // (8 * workers)), 1)


def _cut(Y: Array, init: Result | None, size: int) -> Iterator[Chunk]:
    def start(t: int) -> Result | None:
        return init.signal(t) if init is not None and np.ndim(init.n_iter) else init

    for first in range(0, Y.shape[1], size):
        signals = Y[:, first : first + size]
        yield first, signals, [start(first + t) for t in range(signals.shape[1])]


def _solve_chunk(
    solver: Method, callback: Callable[[Result], object] | None, chunk: Chunk, tick: Tick
) -> Solved:
    first, signals, starts = chunk
    fits = []
    for y, init in zip(signals.T, starts, strict=True):
        tick(0)
        fits.append(solver.solve(y, init, callback, tick))
    return first, fits
