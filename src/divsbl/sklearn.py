"""DivSBL as a scikit-learn regressor."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from divsbl._errors import needs_extra
from divsbl._input import checks
from divsbl._regression.samples import check_weights, distinct_samples, remove_intercept, weigh
from divsbl._solve import solve
from divsbl._typing import Array

with needs_extra("sklearn"):
    from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
    from sklearn.utils.validation import check_is_fitted, validate_data

__all__ = ["DivSBLRegressor"]


class DivSBLRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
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
    noise_var : float, optional
        The variance of the noise in a sample of average weight. Learned if omitted.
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
    Like a Gaussian process, a fitted Bayesian model keeps a centred copy of X, from which
    ``predict(return_std=True)`` builds the covariance. That copy is pickled with the model.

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

    def __init__(
        self,
        L: int | None = None,
        *,
        method: str = "ep",
        groups: ArrayLike | None = None,
        fit_intercept: bool = True,
        noise_var: float | None = None,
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
        self.noise_var = noise_var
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
            The relative precision of each sample. Only their ratios matter.

        Returns
        -------
        self
        """
        X, targets = validate_data(
            self, X, y, accept_sparse="csr", dtype=np.float64, multi_output=True, y_numeric=True
        )
        targets = checks.numbers("y", targets).astype(float)
        weights = check_weights(sample_weight, len(targets))
        X, targets, weights = distinct_samples(X, targets, weights)
        if checks.flag("fit_intercept", self.fit_intercept):
            Phi, X_mean = remove_intercept(X, weights)
            targets, y_mean = remove_intercept(targets, weights)
        else:
            Phi, X_mean = weigh(X, weights), np.zeros(X.shape[1])
            targets, y_mean = weigh(targets, weights), np.zeros(targets.shape[1:])

        shared = ("L", "method", "groups", "noise_var", "joint", "max_iter", "tol", "n_jobs")
        fit = solve(Phi, targets, **{k: getattr(self, k) for k in shared} | (self.options or {}))
        intercept = y_mean - X_mean @ fit.x
        self.result_ = fit
        self.coef_ = fit.x.T
        self.intercept_ = intercept if fit.x.ndim == 2 else float(intercept)
        self.noise_var_ = fit.noise_var
        self.n_iter_ = int(np.max(fit.n_iter))
        self._Phi = None if fit.std is None else Phi
        self._X_mean = X_mean
        self._intercept_share = 1 / len(weights) if self.fit_intercept else 0.0
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict the targets.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The features.
        return_std : bool
            Also return the standard deviation of a new observation, noise included. This needs
            a Bayesian method, and room for a matrix of n_features x n_features.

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
        fit = self.result_
        problems = map(fit.signal, range(len(fit.n_iter))) if np.ndim(fit.n_iter) else [fit]
        variance = np.column_stack([self._variance(X, problem) for problem in problems])
        std = np.sqrt(variance if y.ndim == 2 else variance[:, 0])
        return y, np.broadcast_to(std, y.shape).copy()

    def _variance(self, X: Any, fit: Any) -> Array:
        """The variance from the coefficients, the intercept and the noise, for each row of X."""
        covariance = fit.covariance(self._Phi)
        variance = np.empty(X.shape[0])
        step = max(2**22 // X.shape[1], 1)  # rows that are dense at once
        for first in range(0, len(variance), step):
            rows = checks.numbers("X", X[first : first + step]) - self._X_mean
            variance[first : first + step] = np.einsum("ij,ij->i", rows @ covariance, rows)
        total: Array = variance.clip(0) + fit.noise_var * (1 + self._intercept_share)
        return total

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
