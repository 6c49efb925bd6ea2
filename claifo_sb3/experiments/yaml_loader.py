"""YAML loaders that run no code: one for configuration files, and one for the files that RL Zoo writes."""

import ast
import contextlib
import re
from pathlib import Path
from typing import Any

import yaml

MAX_YAML_BYTES = 1_000_000
_TAG_PREFIX = "tag:yaml.org,2002:"
_PATH_KEYS = ("expert_videos", "prior_videos", "path")
_EXPONENT_PATTERN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$")
_DECIMAL_PATTERN = re.compile(r"[-+]?\d[\d_]*$")


class ConfigLoader(yaml.SafeLoader):
    """Reads ``4e-4``, ``1e5`` and ``010`` as decimal numbers and paths as strings. Rejects duplicate or empty keys."""

    def construct_mapping(self, node: Any, deep: bool = False) -> dict:
        seen_keys = set()
        for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
            if not isinstance(key, yaml.ScalarNode) or key.value == "<<":
                continue
            if key.value in seen_keys:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
            seen_keys.add(key.value)
            if value.tag == f"{_TAG_PREFIX}null" and not value.value:
                remedy = (
                    "Put a space after the colon" if ":" in key.value else "Give one, write null, or remove the key"
                )
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} has no value. {remedy}", problem_mark=key.start_mark)
            if key.value in _PATH_KEYS:
                for item in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if isinstance(item, yaml.ScalarNode) and item.tag != f"{_TAG_PREFIX}null":
                        item.tag = f"{_TAG_PREFIX}str"  # a directory named 2024 or 1.10
        return super().construct_mapping(node, deep)

    def construct_number(self, node: Any) -> int | float | str:
        text = self.construct_scalar(node)
        if ":" in text:  # YAML 1.1 reads 1:30 as 90
            return text
        if node.tag == f"{_TAG_PREFIX}int":
            # YAML 1.1 reads a leading zero as octal.
            return int(text.replace("_", "")) if _DECIMAL_PATTERN.match(text) else self.construct_yaml_int(node)
        number = self.construct_yaml_float(node)
        return int(number) if _EXPONENT_PATTERN.match(text) and number.is_integer() else number


ConfigLoader.add_implicit_resolver(f"{_TAG_PREFIX}float", _EXPONENT_PATTERN, list("-+.0123456789"))
ConfigLoader.add_implicit_resolver(f"{_TAG_PREFIX}int", _DECIMAL_PATTERN, list("-+0"))
ConfigLoader.add_constructor(f"{_TAG_PREFIX}int", ConfigLoader.construct_number)
ConfigLoader.add_constructor(f"{_TAG_PREFIX}float", ConfigLoader.construct_number)
ConfigLoader.add_constructor(f"{_TAG_PREFIX}timestamp", lambda _, node: node.value)


class ZooFileLoader(yaml.SafeLoader):
    """Reads RL Zoo's ``args.yml`` and ``config.yml``. Of the Python tags, it accepts only tuple and OrderedDict."""

    def construct_tuple(self, node: Any) -> tuple[Any, ...]:
        return tuple(self.construct_sequence(node, deep=True))

    def construct_ordered_dict(self, node: Any) -> dict[str, Any]:
        return dict(self.construct_tuple(node)[0])

    def construct_document(self, node: Any) -> Any:
        document = super().construct_document(node)
        if isinstance(document, dict) and "normalize" in document:
            document["normalize"] = parse_normalize_setting(document["normalize"])  # RL Zoo would call eval on it
        return document


ZooFileLoader.add_constructor(f"{_TAG_PREFIX}python/tuple", ZooFileLoader.construct_tuple)
ZooFileLoader.add_constructor(
    f"{_TAG_PREFIX}python/object/apply:collections.OrderedDict", ZooFileLoader.construct_ordered_dict
)


def parse_normalize_setting(value: Any) -> bool | dict[str, Any]:
    """Convert RL Zoo's ``normalize`` value, which may be a string such as ``dict(norm_obs=False)``, without eval."""
    if isinstance(value, str):
        with contextlib.suppress(SyntaxError, ValueError):
            match ast.parse(value.strip(), mode="eval").body:
                case ast.Call(func=ast.Name(id="dict"), args=[], keywords=keywords):
                    value = {keyword.arg: ast.literal_eval(keyword.value) for keyword in keywords}
                case expression:
                    value = ast.literal_eval(expression)
    if value is not None and not isinstance(value, bool | dict):
        raise ValueError(f"normalize must be true, false or a mapping such as {{norm_reward: false}}, not {value!r}.")
    return True if value == {} else value or False


def describe_yaml_error(error: yaml.YAMLError) -> str:
    """Format a YAML error as one line that names the file and the position."""
    return " ".join(str(error).split())


def load_yaml(path: Path, loader: type[yaml.SafeLoader]) -> Any:
    """Read a YAML file, and raise ``ValueError`` if it is invalid or exceeds ``MAX_YAML_BYTES``."""
    if path.stat().st_size > MAX_YAML_BYTES:
        raise ValueError(f"{path} exceeds the limit of {MAX_YAML_BYTES:,} bytes for a YAML file.")
    try:
        with path.open("rb") as file:
            return yaml.load(file, loader)
    except yaml.YAMLError as error:
        raise ValueError(f"{path} is not valid YAML: {describe_yaml_error(error)}") from error
