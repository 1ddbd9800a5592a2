"""What `solve` returns. Pickles name `Result` and `Layout` by this package."""

from divsbl._result.result import PER_SIGNAL, Result
from divsbl._result.stack import Stack
from divsbl._result.state import Layout, State, Trial

__all__ = ["PER_SIGNAL", "Layout", "Result", "Stack", "State", "Trial"]
