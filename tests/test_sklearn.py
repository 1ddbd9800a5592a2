import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import divsbl
from divsbl._regression import samples as regression
from divsbl.sklearn import DivSBLRegressor

pytestmark = pytest.mark.filterwarnings("ignore::divsbl.ConvergenceWarning")


def samples(n, features=30, noise=0.1):
    rng = np.random.default_rng(0)
    X = 3 + rng.standard_normal((n, features))
    return X, 5 + X[:, 4:7] @ [1, 2, -3] + noise * rng.standard_normal(n)


@parametrize_with_checks([DivSBLRegressor()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_without_an_intercept_it_is_solve():
    X, y = samples(20)
    model = DivSBLRegressor(5, method="em", fit_intercept=False, options={"correlation": "none"})
    assert_array_equal(
        model.fit(X, y).coef_, divsbl.solve(X, y, 5, method="em", correlation="none").x
    )
    assert model.intercept_ == 0


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_removing_the_intercept_keeps_the_weighted_gram_matrix(form, monkeypatch):
    monkeypatch.setattr(regression, "DENSE_ENTRIES", 0)
    X, _ = samples(9, 8)
    X[:, 2] = 0.1
    weights = np.linspace(0.2, 1.8, 9)
    Phi, mean = regression.remove_intercept(form(X), weights)
    rows, centred = Phi @ np.eye(8), X - np.average(X, axis=0, weights=weights)
    assert_allclose(X - mean, centred, atol=1e-12)
    assert_allclose(Phi.T @ rows, centred.T * weights @ centred, atol=1e-12)
    assert rows.shape == (8, 8)
    assert not rows[:, 2].any()


def test_a_large_sparse_x_stays_sparse():
    rng = np.random.default_rng(0)
    X = sparse.random_array((2000, 6000), density=0.01, format="csr", random_state=rng)
    coef = np.zeros(6000)
    coef[100:140] = rng.standard_normal(40)
    y = 5 + X @ coef + 0.01 * rng.standard_normal(2000)
    tracemalloc.start()
    model = DivSBLRegressor().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.25 * 8 * 2000 * 6000
    assert divsbl.metrics.nmse(model.coef_, coef) < 1e-3
    assert model.intercept_ == pytest.approx(5, abs=0.01)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))

    tracemalloc.start()
    std = model.predict(X, return_std=True)[1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.6 * 8 * 2000 * 6000  # the Gram matrix is a third of that
    assert_allclose(np.median(std), 0.01, rtol=0.2)


@pytest.mark.parametrize("n", [20, 60])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_the_std_for_a_sparse_x_is_that_of_the_whole_covariance(n, fit_intercept, monkeypatch):
    monkeypatch.setattr("divsbl._regression.samples.DENSE_ENTRIES", 0)
    monkeypatch.setattr("divsbl._regression.variance.SLAB", 200)
    X, _ = samples(n + 9)
    X = (X > 3) * X * np.logspace(-2, 2, 30)
    X[:, 0] = 0
    y = X[:, 14:17].sum(axis=1) + np.random.default_rng(1).normal(0, 0.1, n + 9)
    model = DivSBLRegressor(fit_intercept=fit_intercept).fit(sparse.csr_array(X[:n]), y[:n])
    rows = X[n:] - fit_intercept * X[:n].mean(axis=0)
    noise = model.noise_var_ * (1 + fit_intercept / n)
    expected = np.diag(rows @ model.result_.covariance(model._Phi) @ rows.T) + noise
    for new in X[n:], sparse.csr_matrix(X[n:]):
        assert_allclose(model.predict(new, return_std=True)[1] ** 2, expected, rtol=1e-6)

    monkeypatch.setattr("divsbl._regression.variance.LARGEST_SIDE", 5)
    independent = rows**2 @ model.result_.std**2 + noise
    assert_allclose(model.predict(sparse.csr_array(X[n:]), return_std=True)[1] ** 2, independent)


@pytest.mark.parametrize("form", ["float32", "float64", "printed", "sparse"])
def test_a_feature_that_is_constant_but_for_float32_rounding_gets_nothing(form):
    X, y = samples(25, 8)
    X[:, 7] = np.float32(0.7) + np.spacing(np.float32(0.7)) * np.sign(
        y - 5 - X[:, 4:7] @ [1, 2, -3]
    )
    X = X.astype(np.float32)
    forms = {"printed": X.astype(str).astype(float), "sparse": sparse.csr_array(X)}
    model = DivSBLRegressor().fit(forms[form] if form in forms else X.astype(form), y)
    assert model.coef_[7] == 0
    assert_allclose(model.coef_[4:7], [1, 2, -3], atol=0.1)


def test_a_narrow_range_alone_does_not_make_a_feature_constant():
    seconds = 1.7e9 + np.arange(60.0)
    y = 0.5 * np.arange(60) + np.random.default_rng(0).normal(0, 0.1, 60)
    assert DivSBLRegressor().fit(seconds[:, None], y).coef_ == pytest.approx(0.5, abs=0.01)


def test_a_failed_fit_leaves_no_model():
    X, y = samples(20)
    for model in DivSBLRegressor(), DivSBLRegressor().fit(X[:, :9], y):
        with pytest.raises(ValueError, match="L must"):
            model.set_params(L=0).fit(X, y)
        with pytest.raises(NotFittedError):
            model.predict(X)


@pytest.mark.parametrize("category", [ConvergenceWarning, divsbl.ConvergenceWarning])
def test_either_librarys_filter_catches_the_warning(category):
    with pytest.warns(category):
        DivSBLRegressor(max_iter=1).fit(*samples(20))


def test_a_variance_for_each_sample_is_whitening_by_hand():
    X, y = samples(40)
    variances = np.geomspace(1e-3, 0.1, 40)
    model = DivSBLRegressor(noise_var=variances, fit_intercept=False).fit(X, y - 5)
    by_hand = divsbl.solve(X / variances[:, None] ** 0.5, (y - 5) / variances**0.5, noise_var=1)
    assert_allclose(model.coef_, by_hand.x, atol=1e-4)


@pytest.mark.parametrize(
    ("parameters", "weights", "message"),
    [
        ({"noise_var": np.ones(20)}, np.ones(20), "not both"),
        ({"noise_var": np.ones(19)}, None, "one variance above 0"),
        ({"noise_var": np.eye(20)}, None, "fit_intercept=False"),
        ({"likelihood": "binary"}, None, "DivSBLClassifier"),
    ],
)
def test_what_the_regressor_cannot_do_is_refused_by_name(parameters, weights, message):
    with pytest.raises(ValueError, match=message):
        DivSBLRegressor(**parameters).fit(*samples(20), sample_weight=weights)


@pytest.mark.parametrize("likelihood", [None, "robust"])
@pytest.mark.parametrize("first", [0, 3])
def test_gross_errors_spoil_neither_coefficients_nor_intercept(likelihood, first):
    X, y = samples(150)
    is_gross = np.arange(150) % 15 == first
    Y = np.column_stack([y + 200 * is_gross, y - 50 * is_gross[::-1]])
    weights = np.arange(150) != 1
    model = DivSBLRegressor(likelihood=likelihood).fit(X, Y, weights)
    assert np.abs(model.predict(X) - y[:, None]).max() < 0.4
    assert_allclose(model.noise_var_, 0.01, rtol=0.4)
    assert_array_equal(model.p_outlier_.T > 0.5, [is_gross, is_gross[::-1]])
    assert np.isnan(model.p_outlier_[1]).all()


@pytest.mark.parametrize(
    "options",
    [
        {"ordered": False},
        {"scale": np.geomspace(1, 9, 30)},
        {"basis": "dct"},
        {"shape": (5, 6)},
        {"noise_var": 0.01 * 0.5 ** np.abs(np.subtract.outer(range(20), range(20)))},
    ],
    ids=lambda options: next(iter(options)),
)
def test_each_option_reaches_solve(options):
    X, y = samples(20)
    X, y = X - 3, y - 5
    model = DivSBLRegressor(fit_intercept=False, **options).fit(X, y)
    assert_array_equal(model.coef_, divsbl.solve(X, y, **options).x)
    assert (model.coef_ != divsbl.solve(X, y).x).any()
    assert (model.predict(X, return_std=True)[1] > 0).all()


def test_positive_binds_the_coefficients_and_not_the_intercept():
    X, y = samples(60)
    y += 3 * X[:, 6] - 20
    model = DivSBLRegressor(positive=True).fit(X, y)
    assert model.coef_.min() >= 0
    assert_allclose(model.coef_[4:7], [1, 2, 0], atol=0.1)
    assert model.intercept_ == pytest.approx(-15, abs=1)


def test_a_weight_is_not_a_count_of_repeats():
    X, y = samples(200, 8)
    once, weighted = DivSBLRegressor().fit(X, y), DivSBLRegressor().fit(X, y, np.full(200, 4))
    repeated = DivSBLRegressor().fit(np.tile(X, (4, 1)), np.tile(y, 4))
    assert_array_equal(weighted.result_.std, once.result_.std)
    assert_allclose(repeated.result_.std[4:7], once.result_.std[4:7] / 2, rtol=0.1)


def test_weights_are_relative_precisions():
    X, y = samples(300, 8, noise=0.01)
    y[:100] += np.random.default_rng(1).normal(0, 10, 100)
    weights = np.where(np.arange(300) < 100, 1e-2, 1e4)
    model = DivSBLRegressor().fit(X, y, weights)
    assert_allclose(model.coef_, LinearRegression().fit(X, y, weights).coef_, atol=5e-3)
    assert_allclose(DivSBLRegressor().fit(X, y, 1e-9 * weights).coef_, model.coef_, atol=1e-8)


def test_copies_count_as_samples_only_where_they_cannot_mislead():
    X, y = samples(20)
    twice = DivSBLRegressor().fit(np.tile(X, (2, 1)), np.tile(y, 2))
    assert_allclose(twice.coef_, DivSBLRegressor().fit(X, y).coef_, atol=1e-5)
    rng = np.random.default_rng(0)
    flags = rng.integers(0, 2, (2000, 2))
    model = DivSBLRegressor().fit(flags, flags[:, 0] + rng.integers(0, 2, 2000))
    assert model.noise_var_ == pytest.approx(0.25, rel=0.05)
    assert model.result_.std[0] < 0.03


def test_predicted_std_is_calibrated_and_survives_a_pickle():
    X, y = samples(2100, 10)
    model = pickle.loads(pickle.dumps(DivSBLRegressor().fit(X[:100], y[:100])))
    mean, std = model.predict(X[100:], return_std=True)
    assert np.std((y[100:] - mean) / std) == pytest.approx(1, abs=0.2)
    assert model.predict(100 * X[:1], return_std=True)[1] > 10 * std.max()


@pytest.mark.parametrize("joint", [False, True])
def test_several_targets(joint):
    X, y = samples(60)
    model = DivSBLRegressor(joint=joint).fit(X, np.column_stack([y, -2 * y]))
    assert_allclose(model.coef_[:, 4:7], [[1, 2, -3], [-2, -4, 6]], atol=0.1)
    mean, std = model.predict(sparse.csr_array(X[:5]), return_std=True)
    assert mean.shape == std.shape == (5, 2)
    assert_allclose(std[:, 1], std[:, 0] * (1 if joint else 2))


def test_in_a_pipeline_a_search_and_a_selector():
    X, y = samples(60)
    frame = pd.DataFrame(X).add_prefix("f")
    pipeline = make_pipeline(StandardScaler(), DivSBLRegressor())
    assert GridSearchCV(pipeline, {"divsblregressor__L": [2, 8]}, cv=3).fit(X, y).best_score_ > 0.99
    selector = SelectFromModel(DivSBLRegressor(groups=[f"g{(j + 2) // 3}" for j in range(30)]))
    assert list(selector.fit(frame, y).get_feature_names_out()) == ["f4", "f5", "f6"]


@pytest.mark.parametrize("weights", [[1, -1, 1], [0, 0, 0], [1, 2], [1, np.nan, 1]])
def test_bad_weights(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        DivSBLRegressor().fit(*samples(3), sample_weight=weights)


def parabola_in_years(seed):
    rng = np.random.default_rng(seed)
    t = rng.integers(1990, 2025, 100)
    return rng, np.c_[t, t * t, rng.standard_normal((100, 3))], 0.1 * (t - 2007) ** 2


@pytest.mark.parametrize("seed", range(4))
def test_features_that_cancel_are_found_among_outliers(seed):
    rng, X, f = parabola_in_years(seed)
    y = f + 0.3 * rng.standard_normal(100) + 100 * (np.arange(100) % 25 == 0)
    assert DivSBLRegressor().fit(X, y).score(X, f) > 0.999


@pytest.mark.parametrize("seed", range(4))
def test_a_gross_error_in_the_first_sample_is_like_any_other(seed):
    rng, X, _ = parabola_in_years(seed)
    f = X[:, 2:] @ [1, 2, 3]
    y = f + 0.1 * rng.standard_normal(100) + 1e4 * (np.arange(100) % 25 == 0)
    model = DivSBLRegressor().fit(X[:, 2:], y)
    assert model.score(X[:, 2:], f) > 0.999
    assert list(np.flatnonzero(model.p_outlier_ > 0.999)) == [0, 25, 50, 75]


@pytest.mark.parametrize("count", [3, 10, 20, 30])
def test_fill_values_in_y_are_set_aside(count):
    for rng in map(np.random.default_rng, range(5)):
        X = rng.standard_normal((100, 3))
        y = np.where(np.arange(100) < count, -999, X @ [3, -2, 1] + rng.normal(20, 0.5, 100))
        model = DivSBLRegressor().fit(X, y)
        assert_allclose([*model.coef_, model.intercept_], [3, -2, 1, 20], atol=0.25)
        assert_array_equal(model.p_outlier_ > 0.999, y == -999)


def test_a_skewed_y_keeps_its_mean():
    for rng in map(np.random.default_rng, range(5)):
        X = rng.standard_normal((1000, 5))
        y = np.exp(X[:, :3] @ [0.5, -0.4, 0.3] + rng.normal(0, 0.5, 1000))
        assert_allclose(DivSBLRegressor().fit(X, y).predict(X).mean(), y.mean())
