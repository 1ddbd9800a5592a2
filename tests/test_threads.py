import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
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
