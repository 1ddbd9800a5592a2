import numpy as np
from numpy.testing import assert_allclose

from divsbl._default.priors import twins


def test_exp2():
    x = np.linspace(-59.9, 100, 5001, dtype="f4").astype(float)
    assert_allclose([twins.exp2(v) for v in x], 2**x, rtol=1e-5)
    assert twins.exp2(-61) == twins.exp2(-np.inf) == 0


def test_log2():
    x = np.geomspace(1e-37, 1e37, 5001, dtype="f4").astype(float)
    assert_allclose([twins.log2(v) for v in x], np.log2(x), rtol=0, atol=3e-5)
