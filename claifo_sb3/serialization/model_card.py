"""The model card: Markdown with the Hugging Face Hub's front matter. Stored text appears only inside code."""

import re
import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np
import yaml
from gymnasium import spaces

from claifo_sb3.serialization import schema
from claifo_sb3.serialization.json_codec import decode

_NON_SETTING_KEYS = {
    *schema.MODEL_STATE_KEYS,
    *schema.REWARD_LEARNER_KEYS,
    *(schema.EXTRA, schema.EXCLUDED, schema.RUN),
    *("space", "expert_videos", "prior_videos", "tensorboard_log", "verbose"),
}
_ABSOLUTE_DIRECTORY = re.compile(r"""(?<![\w.:/\\-])(?:~\w*|[A-Za-z]:)?[/\\]+(?:[^\s/\\'"][^/\\'"\n]*[/\\]+)+""")
_MAX_LISTED_VALUES = 32
_EVALUATION_LABELS = {
    "success": "Success rate",
    "video_score": "Video score (0 is random, 1 is the expert)",
    "expert_return": "The expert's return",
    "random_return": "A random policy's return",
}


class _UserObjectNames(dict):
    """Makes ``decode`` return a user's class or function as its name."""

    def __contains__(self, name: object) -> bool:
        return True

    def __missing__(self, name: str) -> str:
        return name


def _sanitize_text(text: object) -> str:
    """One line, in which each absolute path is reduced to its last component."""
    return " ".join(_ABSOLUTE_DIRECTORY.sub(".../", str(text)).split())


def _format_code(text: object) -> str:
    """A code span that ``text`` cannot end."""
    content = _sanitize_text(text)
    delimiter = "`" * (1 + max(map(len, re.findall("`+", content)), default=0))
    return f"`{content}`" if delimiter == "`" else f"{delimiter} {content} {delimiter}"


def _format_value(value: Any) -> str:
    if isinstance(value, str):
        return repr(_sanitize_text(value))
    if value is None or isinstance(value, int | float):
        return repr(value)
    if isinstance(value, spaces.Box):
        return _sanitize_text(value)
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_format_value(key)}: {_format_value(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple | np.ndarray):
        items = value.ravel().tolist() if isinstance(value, np.ndarray) else value
        if len(items) > _MAX_LISTED_VALUES:
            return f"<{len(items)} values>"
        return f"[{', '.join(map(_format_value, items))}]"
    return value.__name__ if isinstance(value, type) else type(value).__name__


def _format_settings(settings: Mapping[str, Any]) -> str:
    """An indented code block, which no content can end."""
    entries = [f"{_sanitize_text(key)}={_format_value(value)}" for key, value in sorted(settings.items())]
    return textwrap.indent("\n".join(entries), "    ")


def _describe_env(values: Mapping[str, Any], evaluation: Mapping[str, Any]) -> list[str]:
    description, statistics = values.get("env_description", {}), values.get("normalization_statistics")
    facts = {
        "Env": description.get("name") or evaluation.get("env"),
        "Env keywords": _format_value(evaluation["env_kwargs"]) if evaluation.get("env_kwargs") else None,
        "Observation space": values.get("observation_space", values.get("space")),
        "Action space": values.get("action_space"),
        "Sensors to normalize with VecNormalize": ", ".join(statistics["sensors"]) if statistics else None,
        "Steps per second": description.get("step_rate"),
        "Training steps": values.get("num_timesteps"),
    }
    return [f"- {label}: {_format_code(fact)}" for label, fact in facts.items() if fact not in (None, "")]


def _format_returns(returns: Any) -> str:
    return f"{np.mean(returns):.2f} +/- {np.std(returns):.2f}"


def _describe_evaluation(values: Mapping[str, Any], evaluation: Mapping[str, Any]) -> list[str]:
    if returns := evaluation.get("returns"):
        scores = {label: evaluation.get(key) for key, label in _EVALUATION_LABELS.items()}
        return [
            f"- Return over {len(returns)} evaluation episodes: {_format_returns(returns)}",
            *(f"- {label}: {score:.2f}" for label, score in scores.items() if score is not None),
        ]
    lines = ["No evaluation is recorded."]
    if returns := [episode["r"] for episode in values.get("ep_info_buffer") or ()]:
        lines.append(
            f"The last {len(returns)} training episodes, with exploration noise, returned {_format_returns(returns)}."
        )
    return lines


def _make_front_matter(kind: str, env_name: str | None, evaluation: Mapping[str, Any]) -> str:
    tags = ["reinforcement-learning", "stable-baselines3", *([] if kind == "DrQv2" else ["imitation-learning"])]
    fields: dict[str, Any] = {"library_name": "claifo-sb3", "pipeline_tag": "reinforcement-learning", "tags": tags}
    if env_name and evaluation.get("returns"):
        result = {
            "task": {"type": "reinforcement-learning"},
            "dataset": {"name": _sanitize_text(env_name), "type": _sanitize_text(env_name)},
            "metrics": [{"type": "mean_reward", "value": _format_returns(evaluation["returns"])}],
        }
        fields["model-index"] = [{"name": _sanitize_text(kind), "results": [result]}]
    return f"---\n{yaml.safe_dump(fields, sort_keys=False)}---"


def make_model_card(
    kind: str, data: Mapping[str, Any], system_info: str, evaluation: Mapping[str, Any] | None = None
) -> str:
    """The card of an archive.

    :param data: The archive's encoded data.
    :param system_info: The archive's ``- name: value`` lines.
    :param evaluation: An entry of ``result.json``'s evaluations. It may also have ``env``, ``env_kwargs``,
        ``expert_return`` and ``random_return``.
    """
    evaluation = evaluation or {}
    skipped_keys = (schema.RUN, schema.EXTRA, "alignment")
    values = {key: decode(value, _UserObjectNames(), key) for key, value in data.items() if key not in skipped_keys}
    versions = re.findall(r"^- ([\w -]+): (\d\S*)$", system_info, re.MULTILINE)
    sections = [
        _make_front_matter(kind, values.get("env_description", {}).get("name") or evaluation.get("env"), evaluation),
        f"# {_format_code(kind)} model",
        "Trained from pixels with claifo-sb3, an extension of Stable-Baselines3.",
        "\n".join(_describe_env(values, evaluation)),
        "## Evaluation",
        "\n".join(_describe_evaluation(values, evaluation)),
        "## Versions",
        ", ".join(_format_code(f"{name} {version}") for name, version in versions),
        "## Settings",
        "<details>",
        _format_settings({key: value for key, value in values.items() if key not in _NON_SETTING_KEYS}),
        "</details>",
    ]
    return "\n\n".join(sections) + "\n"
