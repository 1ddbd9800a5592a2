from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import divsbl
from divsbl._parallel.threads import _libraries
from divsbl.datasets import heteroscedastic

PROBLEM = heteroscedastic(signals=16)


def blas_threads():
    return {library.num_threads for library in _libraries()}


@pytest.mark.parametrize("method", ["ep", "em", "em-authors"])
def test_concurrent_calls_agree_and_give_the_threads_back(method):
    def work(y):
        return divsbl.solve(PROBLEM.Phi, y, 18, method=method, tol=0.15).x

    with threadpool_limits(2), ThreadPoolExecutor(4) as pool:
        before = threadpool_info()
        together = list(pool.map(work, PROBLEM.y.T))
        assert threadpool_info() == before
    assert_array_equal(together, [work(y) for y in PROBLEM.y.T])


@pytest.mark.parametrize(("setting", "expected"), [("1", {1}), ("0", {2})])
def test_small_problems_use_one_blas_thread_unless_told_not_to(monkeypatch, setting, expected):
    monkeypatch.setenv("DIVSBL_LIMIT_BLAS", setting)
    seen = set()
    with threadpool_limits(2):
        divsbl.solve(PROBLEM.Phi, PROBLEM.y[:, 0], callback=lambda _: seen.update(blas_threads()))
    assert seen == expected


def test_large_problems_keep_their_threads():
    p, seen = heteroscedastic(300, 700), set()
    with threadpool_limits(2):
        divsbl.solve(p.Phi, p.y, callback=lambda _: seen.update(blas_threads()))
    assert seen == {2}
