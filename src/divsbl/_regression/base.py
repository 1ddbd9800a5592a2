"""What the regressor and the classifier share."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning as SklearnWarning

from divsbl._errors import CONVERGENCE_CATEGORY, ConvergenceWarning
from divsbl._input import checks
from divsbl._result import Result
from divsbl._solve import solve
from divsbl._typing import Array


class EstimatorConvergenceWarning(ConvergenceWarning, SklearnWarning):  # type: ignore[misc]
    """A fit reached ``max_iter``. A filter for divsbl's warning or scikit-learn's catches it."""


class Estimator(BaseEstimator):  # type: ignore[misc]
    """A linear model whose parameters are `solve`'s, but for those named in `_solve`."""

    def _solve(self, Phi: Any, y: Array, **given: Any) -> Result:
        """Call `solve` with the parameters, of which `given` replaces some."""
        parameters = self.get_params(deep=False)
        for name in "fit_intercept", "class_weight":
            parameters.pop(name, None)
        parameters["nonnegative"] = checks.flag("positive", parameters.pop("positive"))
        options = parameters.pop("options") or {}
        token = CONVERGENCE_CATEGORY.set(EstimatorConvergenceWarning)
        try:
            return solve(Phi, y, **parameters | given | options)
        finally:
            CONVERGENCE_CATEGORY.reset(token)

    def _forget(self) -> None:
        """Drop the last fit, so that one which fails does not leave half of each."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)

    def _keep(self, fit: Result, Phi: Any, X_mean: Array) -> None:
        self.result_ = fit
        self.n_iter_ = int(np.max(fit.n_iter))
        self._Phi = None if fit.std is None else Phi
        self._X_mean = X_mean

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Give a pickle from an earlier version the default of each parameter that it lacks."""
        super().__setstate__(type(self)().get_params() | state)
