"""Hold BLAS to one thread where more would be slower, and give the caller's setting back.

Most builds of BLAS have one limit for the whole process. Two threads that each save, set and
restore it can leave it at the value that the other had set, and no lock of ours binds the other
thread. So that limit is left alone while another thread that could run a user's code is alive.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any
from weakref import WeakSet

from threadpoolctl import ThreadpoolController

from divsbl._parallel.services import has_subshell, is_service

# Flops of one linear step below which BLAS threads cost more than they save.
SMALL = 1e8

# The threads that joblib started for our batches. They take a moment to end.
_WORKERS: WeakSet[threading.Thread] = WeakSet()


def is_small(shape: tuple[int, int]) -> bool:
    """Whether a dense problem of this shape is best solved on one thread."""
    return 2 * min(shape) ** 2 * max(shape) < SMALL


@cache
def _libraries() -> list[tuple[Any, Any]]:
    """Each BLAS that is loaded, and a controller of that one alone."""
    blas = ThreadpoolController().select(user_api="blas")
    return [(library, blas.select(filepath=library.filepath)) for library in blas.lib_controllers]


def _strangers() -> list[threading.Thread]:
    """The other threads that could run a user's code."""
    others = set(threading.enumerate()) - {threading.current_thread()}
    return [thread for thread in others if not (thread in _WORKERS or is_service(thread))]


def _is_alone() -> bool:
    return not (_strangers() or has_subshell())


def _may_limit(library: Any) -> bool:
    layer = getattr(library, "threading_layer", None)
    per_thread = library.internal_api == "mkl" or (layer == "openmp" and os.name != "nt")
    return os.environ.get("DIVSBL_LIMIT_BLAS") != "0" and (per_thread or _is_alone())


def blas_threads() -> int:
    """How many threads BLAS may use now, which is the caller's word on how many cores to take.

    A limit binds every BLAS that is loaded, so one that was built without threads has no say.
    """
    return max((library.num_threads for library, _ in _libraries()), default=1)


def blas_can_be_limited() -> bool:
    """Whether workers started from this thread would have one BLAS thread each."""
    return all(library.num_threads == 1 or _may_limit(library) for library, _ in _libraries())


@contextmanager
def one_blas_thread(wanted: bool = True) -> Iterator[None]:
    """Run the body on one BLAS thread, if that is `wanted` and can disturb no other thread."""
    with ExitStack() as limits:
        for library, controller in _libraries() if wanted else ():
            if library.num_threads == 1 or not _may_limit(library):
                continue
            if library.internal_api == "mkl":
                # MKL returns this thread's own limit, or 0 for none. threadpoolctl would restore
                # the count instead, and the thread would then ignore `mkl_set_num_threads`.
                limits.callback(library.set_num_threads, library.set_num_threads(1))
            else:
                limits.enter_context(controller.limit(limits=1))
        yield


@contextmanager
def one_blas_thread_each() -> Iterator[None]:
    """As `one_blas_thread`, for a body that starts workers."""
    was_alone = _is_alone()
    try:
        with one_blas_thread():
            yield
    finally:
        if was_alone and not has_subshell():  # so nobody else can have started a thread
            _WORKERS.update(_strangers())
