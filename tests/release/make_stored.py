"""Write the files in stored/. Run it with divsbl 0.1.0 installed, not with this version."""

import pickle
from pathlib import Path

import numpy as np
from scipy import sparse

import divsbl
from divsbl import _regression
from divsbl.cli import main
from divsbl.sklearn import DivSBLRegressor

STORED = Path(__file__).parent / "stored"
METHODS = ["ep", "em", "bsbl", "group-lasso"]


def store():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((45, 24)) * (rng.random((45, 24)) < 0.5)
    X[:, 20] = 0
    Y = 5 + X[:, 4:8] @ rng.standard_normal((4, 2)) + 0.1 * rng.standard_normal((45, 2))
    new, y = X[40:], Y[:, 0]
    models = {
        "dense": DivSBLRegressor().fit(X[:18], y[:18], rng.uniform(1, 2, 18)),
        "no-intercept": DivSBLRegressor(fit_intercept=False).fit(sparse.csr_array(X), y - 5),
        "targets": DivSBLRegressor().fit(X[:18], Y[:18]),
        "joint": DivSBLRegressor(joint=True).fit(X[:18], Y[:18]),
        "groups": DivSBLRegressor(groups=np.arange(24) % 6).fit(X[:18], y[:18]),
    }
    for method in METHODS[1:]:
        models[method] = DivSBLRegressor(4, method=method).fit(X[:18], y[:18])
    _regression.DENSE_ENTRIES = 0  # keep a small X sparse, as a large one is kept
    models["sparse-wide"] = DivSBLRegressor().fit(sparse.csr_array(X[:18]), y[:18])
    models["sparse-tall"] = DivSBLRegressor().fit(sparse.csr_array(X[:40]), Y[:40])

    predictions = {"X": new}
    for name, model in models.items():
        (STORED / f"{name}.pickle").write_bytes(pickle.dumps(model))
        predictions[name] = model.predict(new)
        if model.result_.std is not None:
            predictions[f"{name}-std"] = model.predict(new, return_std=True)[1]
    np.savez(STORED / "predictions.npz", **predictions)

    np.savez(STORED / "in.npz", Phi=X[:18], y=y[:18] - 5, Y=Y[:18] - 5)
    for method in METHODS:
        for name in "y", "Y":
            output = STORED / f"out-{method}-{'one' if name == 'y' else 'two'}.npz"
            arguments = [STORED / "in.npz", "--y", name, "--method", method, "-L", 4, "-o", output]
            main(["solve", *map(str, arguments)])


if __name__ == "__main__":
    assert divsbl.__version__ == "0.1.0"
    store()
