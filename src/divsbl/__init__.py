"""Block-sparse recovery by diversified sparse Bayesian learning."""

from importlib import import_module
from typing import Any

from divsbl._errors import ConvergenceWarning, TooLargeError
from divsbl._result import Result
from divsbl._solve import solve
from divsbl.embed import get_include

__version__ = "0.2.0"
__all__ = ["ConvergenceWarning", "Result", "TooLargeError", "get_include", "locate", "solve"]


def __getattr__(name: str) -> Any:
    """Import the optional submodules, and `locate`, at their first use."""
    if name in ("datasets", "metrics", "plot", "sklearn"):
        return import_module(f"divsbl.{name}")
    if name == "locate":
        return import_module("divsbl._locate").locate
    raise AttributeError(f"module 'divsbl' has no attribute {name!r}")
