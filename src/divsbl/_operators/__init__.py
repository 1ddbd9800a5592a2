"""A Phi that is not a dense array: a sparse array, a LinearOperator or a PyLops operator."""

from divsbl._operators.base import Operator
from divsbl._operators.columns import UnitColumns
from divsbl._operators.compose import Matrix, compose, stack_parts
from divsbl._operators.wrap import Given, wrap

__all__ = ["Given", "Matrix", "Operator", "UnitColumns", "compose", "stack_parts", "wrap"]
