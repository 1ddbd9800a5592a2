"""The command line."""

from divsbl.cli.commands import main

__all__ = ["main"]
