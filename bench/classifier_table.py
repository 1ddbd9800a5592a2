"""Print, as Markdown, the classifier's held-out scores beside cross-validated logistic regression.

Every model sees the same standardised features and the same splits. Run
``python bench/classifier_table.py``.
"""

import warnings
from time import perf_counter

import numpy as np
from sklearn import datasets
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from divsbl.datasets import heteroscedastic
from divsbl.sklearn import DivSBLClassifier


def logistic(l1_ratio, n_classes):
    solver = "lbfgs" if l1_ratio == 0 else "liblinear" if n_classes == 2 else "saga"
    return LogisticRegressionCV(
        l1_ratios=[l1_ratio], solver=solver, scoring="neg_log_loss", cv=3, random_state=0
    )


def block_sparse(first_seed=0):
    """200 samples of 400 features, with 40 weights in runs, and 2,000 samples held out."""
    for seed in range(first_seed, first_seed + 6):
        p = heteroscedastic(2200, 400, nonzeros=40, blocks=4, snr=15, seed=seed)
        yield p.Phi[:200], p.y[:200] > 0, p.Phi[200:], p.y[200:] > 0


def folds(load, count, seed=0):
    """The first `count` of five folds of one of scikit-learn's data sets."""
    X, y = load(return_X_y=True)
    splits = StratifiedKFold(5, shuffle=True, random_state=seed).split(X, y)
    for train, test in list(splits)[:count]:
        yield X[train], y[train], X[test], y[test]


def calibration_error(truth, probabilities):
    """The mean gap between confidence and accuracy, in ten bins of the confidence."""
    confidence, is_right = probabilities.max(axis=1), probabilities.argmax(axis=1) == truth
    bins = np.minimum(confidence * 10, 9).astype(int)
    return np.abs(np.bincount(bins, confidence - is_right)).sum() / len(truth)


def score(make, splits):
    """Return the log loss, the calibration error and the milliseconds of one fit."""
    truth, probabilities, seconds = [], [], []
    for X, y, X_new, y_new in splits:
        scaler, model = StandardScaler().fit(X), make(len(np.unique(y)))
        X, start = scaler.transform(X), perf_counter()
        model.fit(X, y)
        seconds.append(perf_counter() - start)
        truth.append(y_new)
        probabilities.append(model.predict_proba(scaler.transform(X_new)))
    pooled = np.concatenate(truth), np.concatenate(probabilities)
    return log_loss(*pooled), calibration_error(*pooled), 1e3 * np.median(seconds)


def main():
    sets = {
        "block-sparse": block_sparse(),
        "breast cancer": folds(datasets.load_breast_cancer, 5),
        "wine": folds(datasets.load_wine, 5),
        "digits": folds(datasets.load_digits, 2),
    }
    models = [lambda _: DivSBLClassifier(), lambda n: logistic(1, n), lambda n: logistic(0, n)]
    print("Log loss and the time of one fit. The ratios are to the rival of lower loss.\n")
    print("| Data | DivSBL | L1 logistic | L2 logistic | Loss ratio | Time ratio | Calibration |")
    print("|---" * 7 + "|")
    for name, splits in sets.items():
        splits = list(splits)
        ours, *rivals = scores = [score(make, splits) for make in models]
        cells = [f"{loss:.3f} ({ms:.0f} ms)" for loss, _, ms in scores]
        loss, _, time = np.divide(ours, min(rivals))
        print("|", " | ".join([name, *cells, f"{loss:.2f}", f"{time:.2f}", f"{ours[1]:.3f}"]), "|")


if __name__ == "__main__":
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="sklearn")  # the rivals' weakest penalties
        main()
