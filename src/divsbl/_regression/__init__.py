"""What the estimators need beyond `solve`. Pickles name `ShiftedMatrix` by this package."""

from divsbl._regression.samples import ShiftedMatrix

__all__ = ["ShiftedMatrix"]
