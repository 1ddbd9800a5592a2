"""The piece of work that each worker holds, here or on a cluster."""

from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any, TypeAlias

from divsbl._parallel.threads import one_blas_thread

Tick: TypeAlias = Callable[[int], object]


class Job:
    """A function of one item and a tick. Once the job is cancelled, the tick raises."""

    def __init__(self, function: Callable[[Any, Tick], Any]) -> None:
        self.function = function
        self.cancelled = False
        self.running: list[None] = []  # one entry per call in progress; append and pop are atomic

    def __call__(self, item: Any) -> Any:
        self.running.append(None)
        try:
            self.tick(0)
            # The number of BLAS threads affects rounding, so it must not vary with the workers.
            with one_blas_thread():
                return self.function(item, self.tick)
        finally:
            self.running.pop()

    def tick(self, _: int) -> None:
        if self.cancelled:
            raise CancelledError
