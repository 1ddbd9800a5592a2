"""The classifier."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_ndtr, log_softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from divsbl._input import checks
from divsbl._regression.base import Estimator
from divsbl._regression.intercept import pad, with_intercept
from divsbl._regression.samples import check_weights, counted_samples
from divsbl._regression.variance import predicted_variance, through_covariance
from divsbl._typing import Array


class DivSBLClassifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    """Sparse Bayesian probit regression, for features that tend to matter in runs or groups.

    The features may be in any units, and there is no penalty to tune. With more than two classes,
    each is fitted against the rest.

    Parameters
    ----------
    L : int, optional
        The preset block length.
    groups : array_like of shape (n_features,), optional
        One label per feature, in place of `L`, where the partition is known.
    fit_intercept : bool
        Fit an intercept.
    positive : bool
        Allow no negative coefficient. This is `nonnegative` in `divsbl.solve`.
    class_weight : dict or "balanced", optional
        A weight for the samples of each class, which multiplies `sample_weight`.
    scale, ordered, shape, basis : optional
        What is known of the coefficients, as in `divsbl.solve`.
    joint : bool
        Let more than two classes share their variances, and so select the same features.
    max_iter, tol, n_jobs : optional
        As in `divsbl.solve`. The workers share the classes.
    options : dict, optional
        The default method's own options.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels of the samples of positive weight, sorted.
    coef_ : ndarray of shape (n_classes, n_features), or (1, n_features) for two classes
        The coefficients, in units in which the probit's noise has variance 1.
    intercept_ : ndarray of shape (n_classes,), or (1,)
        The intercept, or zero without `fit_intercept`.
    n_iter_ : int
        The most iterations that any class took.
    result_ : divsbl.Result
        The whole result, with a column for each row of `coef_`. Its first `n_features` rows are
        the features', and any others are the intercept's.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The features' names, if X had any.

    Notes
    -----
    The probabilities allow for the uncertainty of the coefficients. For that, a model keeps their
    covariance or a centred copy of X, whichever is smaller, and is pickled with it.

    Examples
    --------
    >>> import numpy as np
    >>> from divsbl.sklearn import DivSBLClassifier
    >>> X = np.random.default_rng(0).standard_normal((200, 60))
    >>> y = np.where(X[:, 10:13] @ [1, 2, 1] > 1, "high", "low")
    >>> model = DivSBLClassifier().fit(X[:100], y[:100])
    >>> model.score(X[100:], y[100:]) > 0.9
    True
    """

    __module__ = "divsbl.sklearn"

    def __init__(
        self,
        L: int | None = None,
        *,
        groups: ArrayLike | None = None,
        fit_intercept: bool = True,
        positive: bool = False,
        class_weight: dict[Any, float] | str | None = None,
        scale: str | ArrayLike | None = None,
        ordered: bool = True,
        shape: tuple[int, ...] | None = None,
        basis: Any = None,
        joint: bool = False,
        max_iter: int | None = None,
        tol: float | None = None,
        n_jobs: int | None = None,
        options: dict[str, Any] | None = None,
    ) -> None:
        self.L = L
        self.groups = groups
        self.fit_intercept = fit_intercept
        self.positive = positive
        self.class_weight = class_weight
        self.scale = scale
        self.ordered = ordered
        self.shape = shape
        self.basis = basis
        self.joint = joint
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
        self.options = options

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The features.
        y : array_like of shape (n_samples,)
            The labels, of any type.
        sample_weight : array_like of shape (n_samples,), optional
            How many times each sample counts. A weight of 2 is the same as a repeat.

        Returns
        -------
        self
        """
        self._forget()
        X, labels = validate_data(self, X, y, accept_sparse="csr", dtype=np.float64)
        check_classification_targets(labels)
        weights = check_weights(sample_weight, len(labels))
        weights = weights * compute_sample_weight(self.class_weight, labels)
        checks.number("Each class_weight", weights.min())
        classes = np.unique(labels[weights > 0])
        if len(classes) < 2:
            raise ValueError(
                f"y must hold at least 2 classes of positive weight; it has {len(classes)} class."
            )
        X, codes, weights = counted_samples(X, np.searchsorted(classes, labels), weights)
        is_in = codes[:, None] == ([1] if len(classes) == 2 else np.arange(len(classes)))

        N = X.shape[1]
        Phi, offset, changed = X, np.zeros(N), dict[str, Any]()
        if checks.flag("fit_intercept", self.fit_intercept):
            # Under `positive` the column carries the sign, which is that of the larger class.
            is_larger = weights @ is_in > weights.sum() / 2
            signs = np.unique(np.where(is_larger | (not self.positive), 1, -1))
            Phi, offset, changed = with_intercept(X, weights, signs, self.get_params())
        counts = {} if (weights == 1).all() else {"weights": weights}
        fit = self._solve(Phi, is_in, likelihood="binary", **counts, **changed)

        self._keep(fit, Phi, offset)
        self._covariance = None
        if isinstance(Phi, np.ndarray) and fit.x.size <= len(Phi):
            self._covariance, self._Phi = fit.covariance(Phi), None
        x = fit.x / np.sqrt(fit.noise_var)
        self.classes_ = classes
        self.intercept_ = -offset @ x
        self.coef_ = x[:N].T
        return self

    def decision_function(self, X: Any) -> Array:
        """Return each class's log odds against the rest.

        They have the sign of ``X @ coef_.T + intercept_``, and are nearer to zero where the
        coefficients leave that more in doubt.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The features.

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or (n_samples,) for ``classes_[1]`` of two
        """
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False)
        padded, offset = pad(X, len(self._X_mean)), self._X_mean
        if self._covariance is None:
            variance = predicted_variance(self.result_, self._Phi, padded, offset)
        else:
            variance = through_covariance(self._covariance, padded, offset)
        margin = (X @ self.coef_.T + self.intercept_) / np.sqrt(
            1 + variance / self.result_.noise_var
        )
        odds: Array = log_ndtr(margin) - log_ndtr(-margin)
        return odds[:, 0] if len(self.classes_) == 2 else odds

    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithm of `predict_proba`, which stays finite where that is zero."""
        odds = self.decision_function(X)
        # Given that exactly one class is right, each has a probability in proportion to its odds.
        scores = np.column_stack([np.zeros_like(odds), odds]) if odds.ndim == 1 else odds
        return np.asarray(log_softmax(scores, axis=1))

    def predict_proba(self, X: Any) -> Array:
        """Return the probability of each of `classes_`, with shape (n_samples, n_classes)."""
        return np.asarray(np.exp(self.predict_log_proba(X)))

    def predict(self, X: Any) -> Array:
        """Return the most probable label for each row of X."""
        likeliest = self.predict_log_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])
