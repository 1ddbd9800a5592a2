import os
import signal
import threading

# More BLAS threads are far slower on small problems, and round differently. BLAS reads these as it
# is loaded, here and in the programs that tests start.
os.environ.update(OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import numpy as np
import pytest
from building import build_extension
from threadpoolctl import threadpool_limits

# A shell ignores Ctrl-C in its background jobs, where the tests that send it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def caller(tmp_path_factory):
    """An extension that calls the C API."""
    return build_extension(tmp_path_factory.mktemp("extension"))


@pytest.fixture(params=[False, True], ids=["real", "complex"])
def is_complex(request):
    return request.param


@pytest.fixture
def normal(is_complex):
    """Seeded standard normal arrays of a given shape: real in one run, complex in another."""
    rng = np.random.default_rng(0)

    def draw(*shape):
        a = rng.standard_normal(shape)
        return (a + 1j * rng.standard_normal(shape)) / np.sqrt(2) if is_complex else a

    return draw


@pytest.fixture
def two_blas_threads():
    """Raise the suite's limit, so that a test can see whether divsbl lowers it."""
    with threadpool_limits(2, "blas"):
        yield


@pytest.fixture
def alone(monkeypatch):
    """Count the threads that earlier tests left behind as divsbl's own, so that it limits BLAS."""
    others = set(threading.enumerate()) - {threading.main_thread()}
    monkeypatch.setattr("divsbl._parallel.threads._WORKERS", others)
