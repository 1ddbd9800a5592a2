"""Map a function over joblib's workers, in such a way that an error or Ctrl-C stops them all."""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, contextmanager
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


def count_workers(n_jobs: int | None, default: int) -> int:
    """Resolve `n_jobs` as joblib does, but take up to `default` cores if nobody has chosen."""
    from joblib import cpu_count
    from joblib.parallel import get_active_backend

    backend, configured = get_active_backend()
    n_jobs = n_jobs or configured
    if n_jobs is None and backend.default_n_jobs == 1:
        # Inside another parallel loop the cores are already taken.
        return 1 if default == 1 or backend.nesting_level else min(default, int(cpu_count()))
    if n_jobs == 1:
        return 1
    backend, _ = get_active_backend(prefer="threads")
    return int(backend.effective_n_jobs(n_jobs or backend.default_n_jobs))


def spread(
    function: Callable[[Any, Tick], Any],
    items: Iterable[tuple[Any, ...]],
    collect: Callable[[Any], object],
    workers: int,
) -> None:
    """Call ``collect(function(item, tick))`` for each item, in any order.

    `function` runs on the workers, which are threads unless `joblib.parallel_config` says
    otherwise, and calls `tick` often. `collect` runs in this thread. Items are tuples because
    joblib would store a bare array on one Dask worker, and it would be lost with that worker.
    """
    job = Job(function)
    if workers == 1:
        for item in items:
            collect(job(item))
        return

    from joblib import Parallel, delayed
    from joblib.parallel import get_active_backend

    with _share(job, get_active_backend(prefer="threads")[0]) as call:
        parallel = Parallel(workers, prefer="threads", return_as="generator_unordered")
        outputs = parallel(delayed(call)(item) for item in items)
        for output in outputs:
            try:
                collect(output)
            except BaseException as error:
                outputs.throw(error)  # joblib drops the remaining items, and raises it again


def _share(job: Job, backend: Any) -> AbstractContextManager[Callable[[Any], Any]]:
    if type(backend).__name__ == "DaskDistributedBackend":
        from divsbl._parallel.cluster import share_with_cluster

        return share_with_cluster(job, backend.client)
    return _share_locally(job)


@contextmanager
def _share_locally(job: Job) -> Iterator[Job]:
    """Yield the job. Afterwards cancel it and wait for its threads, which joblib abandons."""
    try:
        with one_blas_thread():
            yield job
    finally:
        job.cancelled = True
        while job.running:
            time.sleep(0.001)
