"""The package's own warning and exception, and the message for a missing extra."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class ConvergenceWarning(UserWarning):
    """A solve reached ``max_iter``. Its result is returned, with ``converged=False``."""


# What `solve` warns with. The estimators set a subclass that scikit-learn's filters catch too.
CONVERGENCE_CATEGORY = ContextVar[type[Warning]]("category", default=ConvergenceWarning)


class TooLargeError(ValueError, MemoryError):
    """A workspace or a covariance would pass the memory limit. It was not allocated."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the imports of optional packages, so that a missing one names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{error}. It comes with the extra divsbl[{extra}]: in a clone of divsbl, "
            f'run pip install ".[{extra}]".',
            name=error.name,
        ) from error
