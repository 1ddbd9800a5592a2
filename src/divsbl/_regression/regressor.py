"""The regressor."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from divsbl._input import checks
from divsbl._regression.base import Estimator
from divsbl._regression.outliers import fit_without_outliers, typical_first
from divsbl._regression.samples import check_weights, distinct_samples, remove_intercept, weigh
from divsbl._regression.variance import predicted_variance
from divsbl._typing import Array


class DivSBLRegressor(MultiOutputMixin, RegressorMixin, Estimator):  # type: ignore[misc]
    """Sparse Bayesian linear regression, for features that tend to matter in runs or groups.

    The features may be in any units, and there is no penalty to tune.

    Parameters
    ----------
    L : int, optional
        The preset block length.
    method : str
        The solver, as in `divsbl.solve`.
    groups : array_like of shape (n_features,), optional
        One label per feature, in place of `L`, where the partition is known.
    fit_intercept : bool
        Fit an intercept, which is not shrunk.
    positive : bool
        Allow no negative coefficient. This is `nonnegative` in `divsbl.solve`.
    noise_var : float or array_like, optional
        The variance of the noise in a sample of average weight, or one variance for each sample,
        or their covariance. Learned if omitted.
    likelihood : {"gaussian", "robust"}, optional
        By default the noise is Gaussian unless y clearly has outliers.
    scale, ordered, shape, basis : optional
        What is known of the coefficients, as in `divsbl.solve`.
    joint : bool
        Let several targets share their variances. By default they are independent.
    max_iter, tol, n_jobs : optional
        As in `divsbl.solve`. The workers share independent targets.
    options : dict, optional
        The method's own options.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficients.
    intercept_ : float or ndarray of shape (n_targets,)
        The intercept, or zero without `fit_intercept`.
    noise_var_ : float, ndarray of shape (n_targets,), or None
        The variance of the noise in a sample of average weight.
    p_outlier_ : ndarray shaped like y, or None
        Under the robust likelihood, the probability that each target is a gross error. It is NaN
        for a sample of no weight.
    n_iter_ : int
        The most iterations that any target took.
    result_ : divsbl.Result
        The whole result, with `std` and `p_nonzero` for each coefficient.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The features' names, if X had any.

    Notes
    -----
    Like a Gaussian process, a fitted Bayesian model keeps a centred copy of X, which
    ``predict(return_std=True)`` needs. That copy is pickled with the model.

    Examples
    --------
    >>> import numpy as np
    >>> from divsbl.sklearn import DivSBLRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((40, 60))
    >>> y = 5 + X[:, 10:13] @ [1, 2, 3] + 0.01 * rng.standard_normal(40)
    >>> model = DivSBLRegressor().fit(X, y)
    >>> model.coef_[10:13].round(1), round(model.intercept_, 1)
    (array([1., 2., 3.]), 5.0)
    """

    __module__ = "divsbl.sklearn"

    def __init__(
        self,
        L: int | None = None,
        *,
        method: str = "ep",
        groups: ArrayLike | None = None,
        fit_intercept: bool = True,
        positive: bool = False,
        noise_var: Any = None,
        likelihood: str | None = None,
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
        self.method = method
        self.groups = groups
        self.fit_intercept = fit_intercept
        self.positive = positive
        self.noise_var = noise_var
        self.likelihood = likelihood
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
            The features. The default method does not make a large sparse X dense.
        y : array_like of shape (n_samples,) or (n_samples, n_targets)
            The targets.
        sample_weight : array_like of shape (n_samples,), optional
            The relative precision of each sample. Only their ratios matter, so a weight is not a
            count of repeats.

        Returns
        -------
        self
        """
        self._forget()
        if self.likelihood == "binary":
            raise ValueError('For likelihood="binary", use DivSBLClassifier.')
        X, targets = validate_data(
            self, X, y, accept_sparse="csr", dtype=np.float64, multi_output=True, y_numeric=True
        )
        targets = checks.numbers("y", targets).astype(float)
        has_intercept = checks.flag("fit_intercept", self.fit_intercept)
        weights, noise_var = self._noise(sample_weight, len(targets))
        if np.ndim(noise_var):  # a covariance, whose rows must stay as they are
            places: Any = np.arange(len(targets))
        else:
            total = weights.sum()
            X, targets, weights, places = distinct_samples(X, targets, weights)
            if np.ndim(self.noise_var):  # keep each sample's noise_var / weight as stated
                noise_var *= len(weights) / total
        if has_intercept:
            order = typical_first(targets)
            X, targets, weights = X[order], targets[order], weights[order]
            places = np.where(places < 0, places, order[places])
            Phi, X_mean = remove_intercept(X, weights)
            rows, y_mean = remove_intercept(targets, weights)
        else:
            Phi, X_mean = weigh(X, weights), np.zeros(X.shape[1])
            rows, y_mean = weigh(targets, weights), np.zeros(targets.shape[1:])

        solve = partial(self._solve, Phi, noise_var=noise_var)
        fit = solve(rows)
        p_outlier = fit.p_outlier
        may_switch = self.method == "ep" and self.likelihood != "gaussian"
        if has_intercept and may_switch:
            mended = fit_without_outliers(solve, fit, X, targets, weights)
            fit, y_mean, p_outlier = mended or (fit, y_mean, None)
        if p_outlier is not None:
            p_outlier = p_outlier[places]
            p_outlier[places < 0] = np.nan

        self._keep(fit, Phi, X_mean)
        self._intercept_share = 1 / len(weights) if has_intercept else 0.0
        intercept = y_mean - X_mean @ fit.x
        self.intercept_ = intercept if fit.x.ndim == 2 else float(intercept)
        self.noise_var_ = np.trace(noise_var) / len(rows) if np.ndim(noise_var) else fit.noise_var
        self.p_outlier_ = p_outlier
        self.coef_ = fit.x.T
        return self

    def _noise(self, sample_weight: Any, n_samples: int) -> tuple[Array, Any]:
        """The samples' weights and `noise_var`, with a variance for each sample made a weight."""
        if np.ndim(self.noise_var) == 0:
            return check_weights(sample_weight, n_samples), self.noise_var
        noise_var = checks.finite("noise_var", self.noise_var)
        if sample_weight is not None:
            raise ValueError("Give sample_weight or an array as noise_var, not both.")
        if noise_var.ndim > 1:
            if self.fit_intercept:
                raise ValueError("A covariance as noise_var needs fit_intercept=False.")
            return np.ones(n_samples), noise_var
        if noise_var.shape != (n_samples,) or np.iscomplexobj(noise_var) or noise_var.min() <= 0:
            raise ValueError(f"noise_var must hold one variance above 0 for each of {n_samples}.")
        return noise_var.min() / noise_var, float(noise_var.min())

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict the targets.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The features.
        return_std : bool
            Also return the standard deviation of a new observation, noise included. This needs
            a Bayesian method.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_targets)
        std : ndarray shaped like y, if `return_std`
        """
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False)
        y = X @ self.coef_.T + self.intercept_
        if not return_std:
            return y
        variance = predicted_variance(self.result_, self._Phi, X, self._X_mean)
        return y, np.sqrt(variance + self.noise_var_ * (1 + self._intercept_share))
