"""The ``claifo`` command."""

from claifo_sb3.cli.dispatch import main

__all__ = ["main"]
