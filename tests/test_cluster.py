"""Batches on a real Dask cluster of two worker processes."""

import os
from contextlib import contextmanager
from dataclasses import replace

import joblib
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_limits

import divsbl
from divsbl.datasets import heteroscedastic

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.filterwarnings("ignore::divsbl.ConvergenceWarning")


@contextmanager
def connected(n_workers):
    # The scheduler's HTTP server would otherwise want a fixed port, dashboard or not.
    options = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(
            n_workers=n_workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs=options,
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def client():
    with connected(2) as client:
        yield client


@pytest.fixture
def rig(monkeypatch, tmp_path):
    """Add method="rigged": the default, which logs its copies and calls `hook` for each signal."""

    def install(hook):
        log = tmp_path / "copies"

        class Rigged(divsbl.methods.METHODS["ep"]):
            def __setstate__(self, state):
                self.__dict__.update(state)
                with log.open("a") as file:
                    print(os.getpid(), file=file)

            def fit(self, task):
                self.count = getattr(self, "count", 0) + 1
                hook(self.count)
                return super().fit(task)

        monkeypatch.setitem(divsbl.methods.METHODS, "rigged", Rigged)
        return log

    return install


def assert_cluster_agrees(problem, method, **options):
    with joblib.parallel_config(backend="dask"):
        remote = divsbl.solve(problem.Phi, problem.y, method=method, **options)
    with threadpool_limits(1):  # as on the workers; beside the client's threads divsbl sets none
        local = divsbl.solve(problem.Phi, problem.y, n_jobs=1, **options)
    for name in ("x", "std", "noise_var", "n_iter", "converged"):
        assert_array_equal(getattr(remote, name), getattr(local, name))


@pytest.mark.parametrize("patience", [0, 0.05])
def test_a_cluster_with_no_workers_is_named(patience):
    problem = heteroscedastic(30, 60, signals=4)
    with (
        connected(0),
        joblib.parallel_config(backend="dask", wait_for_workers_timeout=patience),
        pytest.raises(RuntimeError, match="has no workers"),
    ):
        divsbl.solve(problem.Phi, problem.y)


@pytest.mark.parametrize("shape", [(30, 60), (60, 30)])
def test_phi_goes_to_each_worker_once(client, rig, tmp_path, shape):
    log = rig(lambda _: (tmp_path / f"worked-{os.getpid()}").touch())
    assert_cluster_agrees(heteroscedastic(*shape, signals=200), "rigged")
    pids = sorted(map(str, client.run(os.getpid).values()))
    assert sorted(log.read_text().split()) == pids
    assert sorted(path.name for path in tmp_path.glob("worked-*")) == [f"worked-{p}" for p in pids]
    held = client.run(lambda dask_worker: [n for n in dask_worker.plugins if "divsbl" in n])
    assert not any(held.values())


def test_a_matrix_free_batch(client):
    problem = heteroscedastic(30, 60, signals=4)
    problem = replace(problem, Phi=sparse.csr_array(problem.Phi))
    assert_cluster_agrees(problem, "ep", linear_step="probed")


def test_a_workers_error_reaches_the_caller(client, rig):
    def fail(count):
        if count == 5:
            raise divsbl.TooLargeError("from a worker")

    rig(fail)
    with pytest.raises(divsbl.TooLargeError, match="from a worker"):
        assert_cluster_agrees(heteroscedastic(30, 60, signals=100), "rigged")


def test_a_lost_worker_loses_no_result(client, rig, tmp_path):
    victim = min(client.run(os.getpid).values())

    def die(count):
        if os.getpid() == victim and count == 20:
            (tmp_path / "died").touch()
            os._exit(1)

    rig(die)
    assert_cluster_agrees(heteroscedastic(30, 60, signals=300), "rigged")
    assert (tmp_path / "died").exists()
    client.wait_for_workers(2, timeout=60)
