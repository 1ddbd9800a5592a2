"""Results and estimators that users pickled in format 2 still open, and mean the same."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import divsbl
from divsbl.metrics import nmse

STORED = Path(__file__).parent / "stored_2"
ESTIMATORS = ["regressor", "two-classes", "three-classes"]
RESULTS = ["plain", "batch", "few", "dense", "robust"]
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


@pytest.fixture(params=["as stored", "stored again"])
def load(request):
    def load(name):
        value = pickle.loads((STORED / f"{name}.pickle").read_bytes())
        if request.param == "stored again":
            value = pickle.loads(pickle.dumps(value))
        with np.load(STORED / f"{name}.npz") as expected:
            return value, dict(expected)

    return load


def signals(fit):
    return [fit] if fit.x.ndim == 1 else [fit.signal(t) for t in range(fit.x.shape[1])]


def test_a_regressor_predicts_the_same(load):
    model, expected = load("regressor")
    assert_allclose(model.predict(expected["X"]), expected["predict"], rtol=1e-12)
    assert_allclose(model.predict(expected["X"], return_std=True)[1], expected["std"])


@pytest.mark.parametrize("name", ["two-classes", "three-classes"])
def test_a_classifier_predicts_the_same(load, name):
    model, expected = load(name)
    assert_array_equal(model.predict(expected["X"]), expected["predict"])
    assert_allclose(model.predict_proba(expected["X"]), expected["proba"], atol=1e-12)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_estimator_loads_whole(load, name):
    model, _ = load(name)
    assert clone(model).get_params() == type(model)().get_params()
    expected = {"regressor": [], "two-classes": [[]], "three-classes": [[], [], []]}
    assert model.result_.trials == expected[name]


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_loads_whole(load, name):
    fit, expected = load(name)
    for key in "x", "std", "p_nonzero", "noise_var", "model", "p_outlier":
        assert_array_equal(getattr(fit, key), expected.get(key), err_msg=key)
    for key in dir(divsbl.solve(expected["Phi"], expected["y"])):
        if not key.startswith("_"):
            getattr(fit, key)
    assert "method='ep'" in repr(fit)


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_has_no_trials(load, name):
    fit, _ = load(name)
    assert fit.trials == ([[], [], []] if name == "batch" else [])
    assert all(signal.trials == [] for signal in signals(fit))


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_gives_the_same_credible_sets(load, name):
    fit, expected = load(name)
    for t, signal in enumerate(signals(fit)):
        sets = [np.flatnonzero(row).tolist() for row in expected[f"sets-{t}"]]
        assert [sorted(columns) for columns in signal.credible_sets()] == sets


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_gives_the_same_covariance(load, name):
    fit, expected = load(name)
    for t, signal in enumerate(signals(fit)):
        old = expected[f"covariance-{t}"]
        new = signal.covariance(expected["Phi"], np.arange(len(old)))
        assert_allclose(new, old, rtol=1e-6, atol=1e-9 * old.max())


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_serves_as_a_start(load, name):
    fit, expected = load(name)
    Phi, y = expected["Phi"], expected["y"]
    warm = divsbl.solve(Phi, y, init=fit)
    assert np.all(warm.converged)
    assert nmse(Phi @ warm.x, Phi @ fit.x) < 0.05
    assert_array_equal(fit.x, expected["x"])
