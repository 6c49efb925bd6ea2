"""Flags that several commands share."""

import argparse
import re
from typing import Any

import yaml

from claifo_sb3.cli.commands import COMMANDS
from claifo_sb3.envs import ENV_KEYWORDS


def make_command_parser(command: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"claifo {command}", description=f"{COMMANDS[command].capitalize()}.")
    parser.add_argument("--overwrite", action="store_true", help="replace what an earlier call wrote")
    return parser


def parse_yaml_value(text: str) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise argparse.ArgumentTypeError(f"{text!r} is not valid YAML") from error


def _parse_keywords(text: str) -> dict[str, Any]:
    """Parse ``key:value``, as RL Zoo writes it, ``key=value``, or a YAML mapping."""
    match = re.fullmatch(r"(\w+)[:=](.+)", text, re.DOTALL)
    keywords = {match[1]: parse_yaml_value(match[2])} if match else parse_yaml_value(text)
    if not isinstance(keywords, dict):
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY:VALUE")
    return keywords


def add_env_flags(parser: argparse.ArgumentParser, with_sensors: bool = True) -> None:
    """Add flags for ``make_env``'s keywords. :func:`get_env_kwargs` reads them."""
    add = parser.add_argument_group("env").add_argument
    add("--appearance", type=parse_yaml_value, help="a preset, random, or '{light: -0.1}'")
    add("--frame-mismatch", type=parse_yaml_value, nargs="+", help="exposure, blur, '{framing: {zoom: 1.1}}', ...")
    add("--size", type=int, help="the frame's side in pixels; by default the task's")
    add("--action-repeat", type=int, help="simulator steps for each action")
    add("--camera", type=parse_yaml_value, help="a camera's name or index")
    add("--renderer", choices=("auto", "opengl", "warp"))
    add("--shadows", action="store_true", default=None, help="render shadows and reflections")
    if with_sensors:
        add("--sensors", type=parse_yaml_value, nargs="*", help="the state's indices or keys to observe")
    add(
        "--env-kwargs",
        type=_parse_keywords,
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY:VALUE",
        help="other keywords of make_env or of the env's constructor, such as max_episode_steps:100",
    )


def get_env_kwargs(options: argparse.Namespace) -> dict[str, Any]:
    """The ``make_env`` keywords that were given on the command line."""
    kwargs = {key: value for keywords in options.env_kwargs for key, value in keywords.items()}
    return kwargs | {name: value for name in ENV_KEYWORDS if (value := getattr(options, name, None)) is not None}
