"""DivSBL as scikit-learn estimators."""

from divsbl._errors import needs_extra

with needs_extra("sklearn"):
    from divsbl._regression.classifier import DivSBLClassifier
    from divsbl._regression.regressor import DivSBLRegressor

__all__ = ["DivSBLClassifier", "DivSBLRegressor"]
