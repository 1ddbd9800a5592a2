import numpy as np
import pytest
from numpy.testing import assert_allclose

from divsbl._kernels import twins


@pytest.mark.parametrize("n", [1, 2, 3, 10, 101])
def test_median(n):
    rng = np.random.default_rng(n)
    for a in rng.random(n), rng.integers(0, 3, n).astype(float), np.arange(n, dtype=float):
        assert twins.median(a.copy()) == np.sort(a)[n // 2]


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
@pytest.mark.parametrize("T", [1, 3])
def test_blas_wrappers_solve_least_squares(dtype, T):
    rng = np.random.default_rng(0)
    parts = rng.standard_normal((2, 30, 11 + T))
    both = np.asfortranarray(parts[0] + 1j * parts[1] if "c" in dtype else parts[0], dtype)
    A, b = both[:, :11], both[:, 11:]
    x = np.zeros((11, T), dtype, order="F")
    energy = twins.solve_normal(A, b, np.zeros((11, 11), dtype, order="F"), x)
    expected, tol = np.linalg.lstsq(A, b)[0], 100 * np.finfo(dtype).eps
    assert_allclose(x, expected, atol=tol)
    assert_allclose(energy, np.linalg.norm(expected) ** 2, rtol=tol)
