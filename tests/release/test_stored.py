"""What users stored with version 0.1.0 still opens, and `divsbl solve` still writes its keys."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone

from divsbl.cli import main

STORED = Path(__file__).parent / "stored"
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def arrays(path):
    with np.load(path) as content:
        return dict(content)


@pytest.mark.parametrize("name", sorted(path.stem for path in STORED.glob("*.pickle")))
def test_a_pickled_regressor_predicts_the_same(name):
    expected = arrays(STORED / "predictions.npz")
    loaded = pickle.loads((STORED / f"{name}.pickle").read_bytes())
    for model in loaded, pickle.loads(pickle.dumps(loaded)):
        for X in expected["X"], sparse.csr_array(expected["X"]):
            assert_allclose(model.predict(X), expected[name], rtol=1e-12)
            if f"{name}-std" in expected:
                assert_allclose(model.predict(X, return_std=True)[1], expected[f"{name}-std"])
    assert clone(loaded).get_params().keys() == type(loaded)().get_params().keys()
    assert f"method={loaded.method!r}" in repr(loaded.result_)


@pytest.mark.parametrize("name", sorted(path.stem for path in STORED.glob("out-*.npz")))
def test_the_output_keeps_its_keys_shapes_and_types(name, tmp_path):
    old = arrays(STORED / f"{name}.npz")
    flags = ["--method", str(old["method"]), "--y", "y" if name.endswith("one") else "Y", "-L", "4"]
    assert main(["solve", str(STORED / "in.npz"), *flags, "-o", str(tmp_path / "out.npz")]) == 0
    new = arrays(tmp_path / "out.npz")
    for key, value in old.items():
        assert (new[key].shape, new[key].dtype.kind) == (value.shape, value.dtype.kind), key
