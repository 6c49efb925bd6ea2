"""Checks that each value given to ``load`` can take effect."""

from collections.abc import Mapping
from typing import Any

from claifo_sb3.serialization.json_codec import encode
from claifo_sb3.serialization.schema import RUN


def find_changed_keys(stored: Mapping[str, Any], overrides: Mapping[str, Any]) -> list[str]:
    """The keys of the encoded ``stored`` values that ``overrides`` changes."""
    return [key for key in overrides if key in stored and _normalize(encode(overrides[key])) != _normalize(stored[key])]


def _normalize(encoded: Any) -> Any:
    """An encoded value with lists in place of tuples, as YAML gives them."""
    if isinstance(encoded, list):
        return [_normalize(item) for item in encoded]
    if not isinstance(encoded, dict):
        return encoded
    is_tuple = encoded.get(":kind:") == "tuple"
    return _normalize(encoded["value"]) if is_tuple else {key: _normalize(item) for key, item in encoded.items()}


def check_changes(stored: Mapping[str, Any], overrides: Mapping[str, Any], changed_keys: list[str]) -> None:
    is_checkpoint, is_trained = RUN in stored, bool(stored.get("_n_updates"))
    obstacles = {
        "policy_kwargs": (bool(overrides.get("policy_kwargs")), "the saved networks and optimizer were built with it"),
        "normalization": (is_trained, "the encoder was trained on the saved scaling"),
        "buffer_size": (
            is_checkpoint and overrides.get("buffer_size") is not None,
            "a checkpoint restores its replay buffer. Load a file from save() instead",
        ),
        "task_reward_weight": (
            is_checkpoint and not stored.get("task_reward_weight"),
            "this checkpoint's replay buffer holds no task rewards. Load a file from save() instead",
        ),
    }
    for key in changed_keys:
        if key in obstacles and obstacles[key][0]:
            raise ValueError(f"load() cannot change {key} from {_normalize(stored[key])!r}: {obstacles[key][1]}.")
