"""Give each Dask worker one copy of a job, with the Phi inside it.

The copy travels in a worker plugin. Unlike scattered data, a plugin is kept by the scheduler, so
it outlives any worker and reaches those that join later.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from uuid import uuid4

from distributed import WorkerPlugin, get_worker

from divsbl._parallel.job import Job


class JobPlugin(WorkerPlugin):
    """Holds a job on a worker, and cancels it when removed."""

    def __init__(self, job: Job) -> None:
        self.job = job

    def teardown(self, worker: Any) -> None:
        self.job.cancelled = True


@contextmanager
def share_with_cluster(job: Job, client: Any) -> Iterator[Callable[[Any], Any]]:
    """Yield a small stand-in for `job`, which calls the copy on whichever worker runs it."""
    name = f"divsbl-{uuid4().hex}"
    try:
        client.register_plugin(JobPlugin(job), name=name)
        yield partial(_call_job, name)
    finally:
        client.unregister_worker_plugin(name)


def _call_job(name: str, item: Any) -> Any:
    plugin: Any = get_worker().plugins[name]
    return plugin.job(item)
