"""Map a function over joblib's workers, in such a way that an error or Ctrl-C stops them all."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

from divsbl._parallel.job import Job, Tick
from divsbl._parallel.threads import blas_can_be_limited, one_blas_thread_each

__all__ = ["Tick", "count_workers", "spread"]


def count_workers(n_jobs: int | None, default: int) -> int:
    """Resolve `n_jobs` as joblib does, but take up to `default` cores if nobody has chosen."""
    from joblib import cpu_count
    from joblib.parallel import get_active_backend

    backend, configured = get_active_backend()
    n_jobs = n_jobs or configured
    if n_jobs is None and backend.default_n_jobs == 1:
        # The cores may be taken already, by another parallel loop or by BLAS's own threads.
        if default == 1 or backend.nesting_level or not blas_can_be_limited():
            return 1
        return min(default, int(cpu_count()))
    if n_jobs == 1:
        return 1
    backend, _ = get_active_backend(prefer="threads")
    with suppress(TimeoutError):  # Dask's backend has waited for a worker in vain
        if workers := backend.effective_n_jobs(n_jobs or backend.default_n_jobs):
            return int(workers)
    raise RuntimeError(
        "The cluster has no workers. Start some, or wait longer for them with "
        'joblib.parallel_config(backend="dask", wait_for_workers_timeout=SECONDS).'
    )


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

    backend, _ = get_active_backend(prefer="threads")
    with _share(job, backend) as call:
        if not backend.supports_return_generator:  # "multiprocessing" returns all at its end
            for output in Parallel(workers)(delayed(call)(item) for item in items):
                collect(output)
            return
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
        with one_blas_thread_each():
            yield job
    finally:
        job.cancelled = True
        while job.running:
            time.sleep(0.001)
