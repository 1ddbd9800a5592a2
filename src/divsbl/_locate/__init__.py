"""Sources between the points of a grid."""

from divsbl._locate.search import locate
from divsbl._locate.sources import Sources

__all__ = ["Sources", "locate"]
