"""The arguments that ``claifo train`` and ``claifo enjoy`` share."""

import argparse

from claifo_sb3.cli.commands import COMMANDS
from claifo_sb3.experiments.config import BUILTIN_ALGORITHM_NAMES


def make_zoo_parser(command: str, config_help: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        f"claifo {command}",
        description=f"{COMMANDS[command][0].upper()}{COMMANDS[command][1:]}.",
        allow_abbrev=False,
        epilog="All of RL Zoo's flags work too.",
    )
    parser.add_argument("config", nargs="?", help=config_help)
    parser.add_argument("--env", help="an env id, such as claifo/walker-walk-v0; by default the configuration's")
    parser.add_argument(
        "--algo", help=f"{', '.join(BUILTIN_ALGORITHM_NAMES)}, module:Class or RL Zoo's; by default the configuration's"
    )
    parser.add_argument("--gym-packages", nargs="+", default=[], help="modules that register your envs")
    parser.add_argument("--zoo-help", action="store_true", help="list RL Zoo's flags")
    return parser


def parse_zoo_arguments(parser: argparse.ArgumentParser, arguments: list[str]) -> tuple[argparse.Namespace, list[str]]:
    """Return the parser's options, and the arguments to pass on to RL Zoo."""
    # Only the first argument can be the configuration. Later positional ones are values of RL Zoo's flags.
    has_config = bool(arguments) and not arguments[0].startswith("-")
    options, zoo_arguments = parser.parse_known_args(arguments if has_config else ["", *arguments])
    options.config = options.config or None
    return options, [*zoo_arguments, *(["--gym-packages", *options.gym_packages] if options.gym_packages else [])]
