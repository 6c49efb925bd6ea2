"""Dispatches ``claifo COMMAND`` to its module, and prints input errors without a traceback."""

import argparse
import importlib
import sys

from claifo_sb3.cli.commands import COMMANDS


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    listing = "\n".join(f"  {name:9}{summary}" for name, summary in COMMANDS.items())
    parser = argparse.ArgumentParser(
        "claifo",
        description=f"Learn control from expert videos.\n\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="each has its own --help")
    command = parser.parse_args(arguments[:1]).command
    try:
        # Each command imports only the libraries that it needs.
        importlib.import_module(f"claifo_sb3.cli.{command}").main(arguments[1:])
    except (ValueError, OSError, ImportError, MemoryError, FloatingPointError) as error:
        if sys.flags.dev_mode:
            raise
        raise SystemExit(f"claifo {command}: {error}") from error
