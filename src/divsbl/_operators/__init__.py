"""A Phi that is not a dense array: a sparse array, a LinearOperator or a PyLops operator."""

from divsbl._operators.columns import UnitColumns
from divsbl._operators.wrap import Given, Operator, wrap

__all__ = ["Given", "Operator", "UnitColumns", "wrap"]
