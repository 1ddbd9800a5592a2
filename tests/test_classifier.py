import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import parametrize_with_checks

from divsbl.sklearn import DivSBLClassifier


def samples(n, features=36, threshold=1.0, noise=0.5):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, features))
    return X + 3, X[:, 7:11] @ [1, 2, 2, 1] + noise * rng.standard_normal(n) > threshold


@pytest.mark.filterwarnings("ignore::divsbl.ConvergenceWarning")
@parametrize_with_checks([DivSBLClassifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_on_block_sparse_weights_it_beats_logistic_regression_and_is_calibrated():
    X, y = samples(2120, 200)
    p = DivSBLClassifier().fit(X[:120], y[:120]).predict_proba(X[120:])[:, 1]
    rival = LogisticRegression().fit(X[:120] - 3, y[:120])
    assert log_loss(y[120:], p) < 0.5 * log_loss(y[120:], rival.predict_proba(X[120:] - 3))
    bins = np.minimum(10 * p, 9).astype(int)
    assert np.abs(np.bincount(bins, p - y[120:])).sum() / len(p) < 0.05


@pytest.mark.parametrize(
    ("load", "most"),
    [(datasets.load_breast_cancer, 0.095), (datasets.load_wine, 0.065)],
    ids=["cancer", "wine"],
)
def test_log_loss_on_real_data(load, most):
    X, y = load(return_X_y=True)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    p = cross_val_predict(DivSBLClassifier(), scale(X), y, cv=folds, method="predict_proba")
    assert log_loss(y, p) < most


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_useless_features_leave_the_base_rate(unit):
    X, _ = samples(400)
    y = np.arange(400) % 10 == 0
    p = DivSBLClassifier().fit(unit * X, y).predict_proba(unit * X)[:, 1]
    assert p.mean() == pytest.approx(0.1, abs=0.015)
    assert p.std() < 0.04


def test_separable_data_give_finite_weights():
    X, y = samples(100, 12, noise=0)
    model = DivSBLClassifier().fit(X, y)
    assert model.score(X, y) == 1
    assert np.abs(model.coef_).max() < 1e3
    assert np.isfinite(model.predict_log_proba(100 * X)).all()


def test_the_coefficients_are_the_probits_own():
    X, y = samples(4000, 12, noise=1)
    model = DivSBLClassifier().fit(X, y)
    assert_allclose(model.coef_[0, 6:], [0, 1, 2, 2, 1, 0], atol=0.15)
    assert model.intercept_ + 3 * model.coef_.sum() == pytest.approx(-1, abs=0.15)
    linear = X @ model.coef_[0] + model.intercept_
    assert_array_equal(model.decision_function(X) > 0, linear > 0)


def test_balanced_class_weights_move_the_threshold():
    X, y = samples(600, 12, threshold=5, noise=3)
    plain, balanced = (DivSBLClassifier(class_weight=w).fit(X, y) for w in (None, "balanced"))
    assert plain.predict(X[y]).mean() < 0.5 < 0.7 < balanced.predict(X[y]).mean()


@pytest.mark.parametrize("threshold", [-2, 2])
@pytest.mark.parametrize(
    "parameters",
    [
        {"positive": True},
        {"shape": (6, 6)},
        {"ordered": False},
        {"groups": [f"g{(j + 1) // 4}" for j in range(36)]},
        {"scale": np.ones(36)},
        {"scale": "same"},
        {"basis": "haar"},
        {"basis": np.eye(36)[:, 4:20]},
    ],
    ids=lambda parameters: next(iter(parameters)),
)
def test_each_option_works_beside_the_intercept(parameters, threshold):
    X, y = samples(700, threshold=threshold)
    model = pickle.loads(pickle.dumps(DivSBLClassifier(**parameters).fit(X[:200], y[:200])))
    assert log_loss(y[200:], model.predict_proba(X[200:])) < 0.2
    assert model.coef_.shape == (1, 36)
    assert model.coef_.min() >= 0 or not model.positive


@pytest.mark.parametrize("joint", [False, True])
def test_several_classes_with_any_labels(joint):
    X, _ = samples(700)
    y = np.array(["low", "mid", "top"])[X[:, 7:10].argmax(axis=1)]
    model = DivSBLClassifier(joint=joint, n_jobs=2).fit(X[:200], y[:200])
    assert model.score(X[200:], y[200:]) > 0.9
    assert_array_equal(model.coef_.argmax(axis=1), [7, 8, 9])


def test_a_sparse_x_gives_the_probabilities_of_its_dense_copy(monkeypatch):
    X, y = samples(160, 200)
    X = np.maximum(X - 3, 0)
    expected = DivSBLClassifier().fit(X[:120], y[:120]).predict_proba(X[120:])
    monkeypatch.setattr("divsbl._regression.intercept.DENSE_ENTRIES", 0)
    model = DivSBLClassifier().fit(sparse.csr_matrix(X[:120]), y[:120])
    assert_allclose(model.predict_proba(sparse.csr_matrix(X[120:])), expected, atol=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_a_band_of_years_is_found_from_a_year_and_its_square(seed):
    rng = np.random.default_rng(seed)
    t = rng.integers(1990, 2025, 100)
    X, labels = np.c_[t, t * t, rng.standard_normal((100, 3))], abs(t - 2007) > 8
    assert DivSBLClassifier().fit(X, labels).score(X, labels) > 0.9
