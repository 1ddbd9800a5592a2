import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import pytest
from jupyter_client.manager import start_new_kernel
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_limits

import divsbl
from divsbl._parallel.threads import _libraries
from divsbl._parallel.workers import count_workers
from divsbl.datasets import heteroscedastic

pytestmark = pytest.mark.usefixtures("alone")
PROBLEM = heteroscedastic(signals=16)


def blas_threads():
    return {library.num_threads for library, _ in _libraries()}


def threads_while_solving(**options):
    seen = set()
    divsbl.solve(
        PROBLEM.Phi, PROBLEM.y[:, 0], callback=lambda _: seen.update(blas_threads()), **options
    )
    return seen


process_wide = pytest.mark.skipif(
    any(library.threading_layer != "pthreads" for library, _ in _libraries()),
    reason="this BLAS has a limit for each thread",
)


def test_the_suite_runs_on_one_blas_thread():
    assert blas_threads() == {1}


@pytest.mark.parametrize("method", ["ep", "em", "em-authors"])
def test_concurrent_calls_agree(method):
    def work(y):
        return divsbl.solve(PROBLEM.Phi, y, 18, method=method, tol=0.15).x

    with threadpool_limits(1), ThreadPoolExecutor(4) as pool:
        together = list(pool.map(work, PROBLEM.y.T))
        assert_array_equal(together, [work(y) for y in PROBLEM.y.T])


@pytest.mark.parametrize(("setting", "expected"), [("1", {1}), ("0", {2})])
def test_small_problems_use_one_blas_thread_unless_told_not_to(monkeypatch, setting, expected):
    monkeypatch.setenv("DIVSBL_LIMIT_BLAS", setting)
    with threadpool_limits(2):
        assert threads_while_solving() == expected
        assert blas_threads() == {2}


@process_wide
def test_a_limit_that_another_thread_sets_during_a_solve_is_its_own():
    """The order of events that scikit-learn's KMeans meets, which limits BLAS as it fits."""
    solving, limited = threading.Event(), threading.Event()

    def solve():
        def pause(_):
            solving.set()
            limited.wait(30)

        divsbl.solve(PROBLEM.Phi, PROBLEM.y[:, 0], callback=pause)

    with threadpool_limits(2), ThreadPoolExecutor(1) as pool:
        done = pool.submit(solve)
        solving.wait(30)
        with threadpool_limits(1):
            limited.set()
            done.result(30)
            assert blas_threads() == {1}
        assert blas_threads() == {2}


@process_wide
def test_beside_another_thread_the_cores_are_left_to_blas():
    with threadpool_limits(2), ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        assert threads_while_solving() == {2}
        assert count_workers(None, 8) == 1


@process_wide
def test_another_thread_can_set_a_limit_after_a_solve(request):
    def set_limit(limit):
        """From a thread that ends: while a `with` is open here, no other thread may set one."""
        with ThreadPoolExecutor(1) as pool:
            pool.submit(threadpool_limits, limit, "blas").result()

    def limited():
        with threadpool_limits(1):
            return blas_threads()

    set_limit(2)
    request.addfinalizer(lambda: set_limit(1))
    assert threads_while_solving() == {1}
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(limited).result() == {1}
    assert blas_threads() == {2}


def test_our_own_workers_and_progress_bar_do_not_count_as_other_threads():
    with threadpool_limits(2):
        divsbl.solve(PROBLEM.Phi, PROBLEM.y, n_jobs=2, progress=True)
        assert threads_while_solving(progress=True) == {1}


# For a fresh process, which has no threads that other tests left behind.
PRELUDE = """
import threading
from threadpoolctl import threadpool_limits
import divsbl.datasets
from divsbl._parallel.threads import _libraries

def is_limited():
    p, seen = divsbl.datasets.heteroscedastic(), set()
    look = lambda _: seen.update(library.num_threads for library, _ in _libraries())
    with threadpool_limits(2):
        divsbl.solve(p.Phi, p.y, callback=look)
    return seen == {1}
"""
SCRIPTS = {
    "tqdm": """
from tqdm import tqdm
list(tqdm(range(3)))
assert threading.active_count() == 2 and is_limited()
""",
    "cross_val_score": """
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import cross_val_score
cross_val_score(DummyRegressor(), [[0]] * 10, range(10), n_jobs=2)
assert threading.active_count() == 3 and is_limited()
""",
    "a process pool at work": """
from joblib import Parallel, delayed
drawing, finished = threading.Event(), threading.Event()

def tasks():
    for _ in range(1000):
        if threading.current_thread() is not threading.main_thread():
            drawing.set()
            finished.wait(30)
        yield delayed(int)()

outputs = Parallel(2, return_as="generator")(tasks())
assert drawing.wait(30) and not is_limited()
finished.set()
list(outputs)
assert is_limited()
""",
}


@process_wide
@pytest.mark.parametrize("name", SCRIPTS)
def test_service_threads_count_only_while_they_run_a_users_code(name):
    subprocess.run([sys.executable, "-c", PRELUDE + SCRIPTS[name]], check=True, timeout=120)


@process_wide
@pytest.mark.parametrize("name", ["IOPub", "QueueFeederThread", "tqdm_monitor"])
def test_a_users_thread_counts_whatever_its_name(name):
    finished = threading.Event()
    thread = threading.Thread(target=finished.wait, args=[30], name=name, daemon=True)
    thread.start()
    with threadpool_limits(2):
        seen = threads_while_solving()
    finished.set()
    thread.join()
    assert seen == {2}


@process_wide
def test_joblibs_threads_count_when_they_are_not_ours():
    with threadpool_limits(2), joblib.Parallel(2, backend="threading") as parallel:
        parallel(joblib.delayed(int)() for _ in range(2))
        assert threads_while_solving() == {2}


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    """A client of a real Jupyter kernel."""
    for name in "IPYTHONDIR", "JUPYTER_DATA_DIR":
        monkeypatch.setenv(name, str(tmp_path))
    manager, client = start_new_kernel()
    yield client
    client.stop_channels()
    manager.shutdown_kernel(now=True)


@process_wide
@pytest.mark.parametrize("debugged", [False, True], ids=["plain", "debugged"])
def test_in_a_notebook_only_a_users_threads_count(kernel, debugged):
    def run(cell):
        reply = kernel.execute_interactive(cell, timeout=120)["content"]
        assert reply["status"] == "ok", reply

    def control(kind, **content):
        kernel.control_channel.send(kernel.session.msg(kind, content))
        return kernel.get_control_msg(timeout=120)["content"]

    run(PRELUDE)
    for seq, command in enumerate(["initialize", "attach"] if debugged else []):
        request = {"type": "request", "seq": seq, "arguments": {"adapterID": "python"}}
        assert control("debug_request", command=command, **request)["success"]
    run("assert is_limited()")
    run(f"%%script {sys.executable}\npass")
    run("assert is_limited()")

    run("from IPython.lib.backgroundjobs import BackgroundJobManager")
    run("finished = threading.Event(); job = BackgroundJobManager().new(finished.wait)")
    run("assert not is_limited()")
    run("finished.set(); job.join(); assert is_limited()")

    control("create_subshell_request")
    run("assert not is_limited()")


def test_large_problems_keep_their_threads():
    p, seen = heteroscedastic(300, 700), set()
    with threadpool_limits(2):
        divsbl.solve(p.Phi, p.y, callback=lambda _: seen.update(blas_threads()))
    assert seen == {2}


@pytest.mark.usefixtures("two_blas_threads")
def test_mkl_follows_its_global_limit_after_a_solve():
    mkl = next((library for library, _ in _libraries() if library.internal_api == "mkl"), None)
    if mkl is None:
        pytest.skip("needs MKL")
    mkl.set_num_threads(0)  # no limit for this thread
    assert threads_while_solving() == {1}
    assert mkl.set_num_threads(0) == 0
