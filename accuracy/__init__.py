"""The accuracy suite: seeded kinds of problem, and the errors that main gets on them.

Each module has a table `KINDS` from a name to a `Kind`, and a stored reference of its own.
"""

from collections.abc import Callable
from typing import NamedTuple


class Kind(NamedTuple):
    """`error(seed)` solves one problem and scores it. Lower is better."""

    error: Callable[[int], float]
    seeds: int = 20
