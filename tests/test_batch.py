import multiprocessing
import pickle
import signal
import threading
import time
import tracemalloc

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse.linalg import aslinearoperator
from threadpoolctl import threadpool_info

import divsbl
from divsbl._result import PER_SIGNAL
from divsbl.datasets import heteroscedastic
from divsbl.methods import METHODS, Method

pytestmark = [
    pytest.mark.filterwarnings("ignore::divsbl.ConvergenceWarning"),
    pytest.mark.usefixtures("alone", "two_blas_threads"),
]
PROBLEM = heteroscedastic(20, 40, snr=25, signals=50)
Phi, Y = PROBLEM.Phi, PROBLEM.y


def assert_same(a, b):
    for name in PER_SIGNAL:
        # A zero y chooses no penalty, and in a batch an array cannot hold None.
        values = (0 if (value := getattr(fit, name)) is None else value for fit in (a, b))
        assert_array_equal(*values, name)


@pytest.fixture
def spy(monkeypatch):
    """Call a function at the start of each signal's solve."""

    def install(function):
        solve = Method.solve
        monkeypatch.setattr(Method, "solve", lambda *args: (function(), solve(*args))[1])

    return install


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("is_complex", [False, True])
def test_a_batch_equals_single_calls(method, is_complex):
    p = heteroscedastic(15, 24, is_complex=is_complex, signals=4)
    p.y[:, 0] = 0
    batch = divsbl.solve(p.Phi, p.y, 4, method=method, n_jobs=2)
    for t, y in enumerate(p.y.T):
        assert_same(batch.signal(t), divsbl.solve(p.Phi, y, 4, method=method))


@pytest.mark.parametrize("shape", [(20, 40), (45, 21), (300, 600)])
def test_results_do_not_depend_on_n_jobs(shape):
    p = heteroscedastic(*shape, signals=3 if shape[0] > 100 else 70)
    first, *others = (divsbl.solve(p.Phi, p.y, max_iter=4, n_jobs=n) for n in (1, None, 3, -1))
    for other in others:
        assert_same(first, other)


def test_nor_do_they_without_a_matrix():
    operator = aslinearoperator(Phi)
    assert_same(*(divsbl.solve(operator, Y[:, :4], linear_step="probed", n_jobs=n) for n in (1, 2)))


def test_each_signal_starts_from_its_own_init():
    rough = divsbl.solve(Phi, Y, max_iter=3)
    batch = divsbl.solve(Phi, Y, init=rough, n_jobs=2)
    assert_same(batch.signal(37), divsbl.solve(Phi, Y[:, 37], init=rough.signal(37)))


@pytest.mark.parametrize(
    ("shape", "config", "n_jobs", "threaded"),
    [
        ((20, 40), {}, None, False),
        ((20, 40), {}, 2, True),
        ((20, 40), {"n_jobs": 2}, None, True),
        ((300, 600), {}, None, joblib.cpu_count() > 1),
        ((300, 600), {"n_jobs": 1}, None, False),
    ],
)
def test_who_does_the_work(spy, shape, config, n_jobs, threaded):
    p, seen = heteroscedastic(*shape, signals=2), set()

    def look():
        blas = max(i["num_threads"] for i in threadpool_info() if i["user_api"] == "blas")
        seen.add((threading.current_thread() is not threading.main_thread(), blas))

    spy(look)
    with joblib.parallel_config(**config):
        divsbl.solve(p.Phi, p.y, max_iter=1, n_jobs=n_jobs)
    assert seen == {(threaded, 1)}


def test_a_callback_sees_the_signals_in_order():
    seen = []
    fit = divsbl.solve(Phi, Y, max_iter=1, callback=seen.append, n_jobs=2)
    assert_array_equal(np.column_stack([step.x for step in seen]), fit.x)


def test_nan_is_refused_before_any_work(spy):
    spy(lambda: pytest.fail("work began"))
    bad = np.tile(Y, 100)
    bad[3, 4321] = np.nan
    with pytest.raises(ValueError, match="column 4321"):
        divsbl.solve(Phi, bad)


def test_an_oversized_result_is_refused_before_any_work(spy):
    spy(lambda: pytest.fail("work began"))
    with pytest.raises(divsbl.TooLargeError, match="in parts"):
        divsbl.solve(Phi, np.broadcast_to(Y[:, :1], (20, 10**8)))


def test_one_warning_and_one_bar(capsys):
    with pytest.warns(divsbl.ConvergenceWarning, match="50 of 50") as caught:
        divsbl.solve(Phi, Y, max_iter=1, n_jobs=2, progress=True)
    assert len(caught) == 1
    assert "50/50" in capsys.readouterr().err


@pytest.mark.parametrize("cause", [KeyboardInterrupt, ZeroDivisionError])
def test_ctrl_c_or_an_error_stops_every_thread(monkeypatch, request, cause):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    both, stopped = threading.Barrier(2), []

    def endless(solver, y, init, callback, tick):
        try:
            if both.wait(30) == 0:
                if cause is not KeyboardInterrupt:
                    raise cause
                signal.raise_signal(signal.SIGINT)
            for _ in range(3000):
                time.sleep(0.01)
                tick(1)
        except Exception:
            stopped.append(True)
            raise

    monkeypatch.setattr(Method, "solve", endless)
    with pytest.raises(cause):
        divsbl.solve(Phi, Y[:, :2], n_jobs=2)
    assert len(stopped) == 2


def test_memory_beyond_the_outputs_does_not_grow():
    def overhead(T):
        signals = np.tile(Y, T // 50)
        tracemalloc.start()
        fit = divsbl.solve(Phi, signals, max_iter=1)
        kept, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert fit.x.shape == (40, T)
        return peak - kept

    assert overhead(3000) < 1.5 * overhead(500) + 2**16


def test_results_and_errors_pickle():
    fit = divsbl.solve(Phi, Y[:, :3])
    copy = pickle.loads(pickle.dumps(fit))
    assert_same(copy, fit)
    assert_array_equal(copy.covariance(Phi, [1, 2]), fit.covariance(Phi, [1, 2]))
    error = pickle.loads(pickle.dumps(divsbl.TooLargeError("too large")))
    assert (type(error), str(error)) == (divsbl.TooLargeError, "too large")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("backend", ["multiprocessing", "sequential"])
def test_other_backends_give_the_same_answer(backend):
    with joblib.parallel_config(backend=backend, n_jobs=2):
        fit = divsbl.solve(Phi, Y[:, :6])
    assert_same(fit, divsbl.solve(Phi, Y[:, :6]))


def threaded_solve():
    return divsbl.solve(Phi, Y, n_jobs=2)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_calls_work_after_fork():
    before = threaded_solve()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_same(pool.apply_async(threaded_solve).get(60), before)
