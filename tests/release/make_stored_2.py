"""Write the files in stored_2/. Run it with a release that stores format 2, not this version."""

import pickle
from pathlib import Path

import numpy as np

import divsbl
from divsbl.sklearn import DivSBLClassifier, DivSBLRegressor

STORED = Path(__file__).parent / "stored_2"


def store(name, value, **expected):
    (STORED / f"{name}.pickle").write_bytes(pickle.dumps(value))
    np.savez_compressed(STORED / f"{name}.npz", **expected)


def store_estimators(rng):
    X = rng.standard_normal((65, 16))
    scores = X[:, 4:8] @ rng.standard_normal((4, 3)) + 0.1 * rng.standard_normal((65, 3))
    X, new, scores = X[:60], X[60:], scores[:60]

    model = DivSBLRegressor().fit(X, 5 + scores[:, 0])
    mean, std = model.predict(new, return_std=True)
    store("regressor", model, X=new, predict=mean, std=std)

    for name, count in ("two-classes", 2), ("three-classes", 3):
        labels = np.array(["a", "b", "c"])[scores[:, :count].argmax(axis=1)]
        model = DivSBLClassifier().fit(X, labels)
        assert len(model.classes_) == count
        store(name, model, X=new, predict=model.predict(new), proba=model.predict_proba(new))


def store_result(name, Phi, y):
    fit = divsbl.solve(Phi, y)
    expected = {key: getattr(fit, key) for key in ("x", "std", "p_nonzero", "noise_var", "model")}
    if fit.p_outlier is not None:
        expected["p_outlier"] = fit.p_outlier
    signals = [fit] if y.ndim == 1 else [fit.signal(t) for t in range(y.shape[1])]
    for t, signal in enumerate(signals):
        expected[f"covariance-{t}"] = signal.covariance(Phi, np.arange(12))
        # One row for each set, true at its columns.
        expected[f"sets-{t}"] = [np.isin(range(len(fit.x)), s) for s in signal.credible_sets()]
    store(name, fit, Phi=Phi, y=y, **expected)
    return fit


def store_results(rng):
    Phi, noise = rng.standard_normal((30, 40)), 0.05 * rng.standard_normal((30, 3))
    Y = Phi[:, 4:9] @ rng.uniform(1, 2, (5, 3)) + noise
    assert store_result("plain", Phi, Y[:, 0]).model == "runs"
    store_result("batch", Phi, Y)

    y = Y[:, 0].copy()
    y[[3, 17]] += 30
    assert store_result("robust", Phi, y).p_outlier[[3, 17]].min() > 0.9

    bumps = np.exp(-(((np.linspace(0, 39, 30)[:, None] - np.arange(40)) / 5) ** 2))
    assert store_result("few", bumps, bumps[:, [8, 30]] @ [2, -3] + noise[:, 0]).model == "few"

    y = Phi @ rng.standard_normal(40) + noise[:, 0]
    assert store_result("dense", Phi, y).model == "dense"


if __name__ == "__main__":
    assert not hasattr(divsbl.solve(np.eye(2), np.ones(2)), "trials"), "this version is too new"
    STORED.mkdir(exist_ok=True)
    store_estimators(np.random.default_rng(0))
    store_results(np.random.default_rng(0))
