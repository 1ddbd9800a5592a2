"""The progress bar."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(
    shown: bool, unit: str, total: int | None = None
) -> Iterator[Callable[[int], object] | None]:
    """Yield a function that advances a tqdm bar, or None if no bar is to be `shown`."""
    if not shown:
        yield None
        return
    from tqdm import tqdm

    class Bar(tqdm):  # type: ignore[misc]
        monitor_interval = 0  # its monitor thread would outlive the bar

    with Bar(total=total, unit=unit, desc="divsbl", miniters=1) as bar:
        yield bar.update
