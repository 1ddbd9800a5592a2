"""What `solve` returns. Pickles name `Result` and `Layout` by this package."""

from divsbl._result.result import PER_SIGNAL, Layout, Result

__all__ = ["PER_SIGNAL", "Layout", "Result"]
