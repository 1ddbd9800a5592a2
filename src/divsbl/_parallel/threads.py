"""Hold BLAS to one thread where more would be slower, and give the caller's setting back."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

# Flops of one linear step below which BLAS threads cost more than they save.
SMALL = 1e8


def is_small(shape: tuple[int, int]) -> bool:
    """Whether a dense problem of this shape is best solved on one thread."""
    return 2 * min(shape) ** 2 * max(shape) < SMALL


@cache
def _libraries() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _setter(library: Any) -> Callable[[int], object]:
    # From 3.8, threadpoolctl ignores every thread but the first that set OpenBLAS's limit. Here
    # the last thread out must restore it, and the lock below already keeps them in order.
    setter: Callable[[int], object] = library.set_num_threads
    return getattr(library, "_real_set_num_threads", setter)


def _is_shared(library: Any) -> bool:
    """Whether the limit is surely the whole process's. Others may keep one for each thread."""
    return bool(library.internal_api == "openblas" and library.threading_layer != "openmp")


def _restore(saved: list[tuple[Any, int]]) -> None:
    while saved:
        library, threads = saved.pop()
        _setter(library)(threads)


class _Limit:
    """The first caller in sets a shared limit, and the last one out lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.shared: list[tuple[Any, int]] = []

    def acquire(self, own: list[tuple[Any, int]]) -> None:
        with self.lock:
            self.holders += 1
            for library in _libraries():
                if (threads := library.num_threads) != 1:
                    (self.shared if _is_shared(library) else own).append((library, threads))
                    _setter(library)(1)

    def release(self, own: list[tuple[Any, int]]) -> None:
        with self.lock:
            _restore(own)
            self.holders = max(self.holders - 1, 0)
            if self.holders == 0:
                _restore(self.shared)

    def reset(self) -> None:
        """Forget the parent's threads, which a forked child does not have."""
        self.lock, self.holders = threading.Lock(), 0
        _restore(self.shared)


_LIMIT = _Limit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_LIMIT.reset)


@contextmanager
def one_blas_thread(wanted: bool = True) -> Iterator[None]:
    """Run the body on one BLAS thread if `wanted`, unless DIVSBL_LIMIT_BLAS=0 forbids it."""
    if not wanted or os.environ.get("DIVSBL_LIMIT_BLAS") == "0":
        yield
        return
    own: list[tuple[Any, int]] = []
    try:
        _LIMIT.acquire(own)
        yield
    finally:
        _LIMIT.release(own)
