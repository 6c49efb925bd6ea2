"""Records the videos that a configuration describes, and caches them under a hash of their inputs."""

import hashlib
import inspect
import math
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeGuard

import gymnasium as gym

from claifo_sb3 import envs, experts, videos, wrappers
from claifo_sb3.common.files import get_cache_directory
from claifo_sb3.common.validation import check_names
from claifo_sb3.envs.keywords import ENV_KEYWORDS, MISMATCH_KEYWORDS, RENDER_KEYWORDS
from claifo_sb3.envs.tasks import TASKS, get_default_action_repeat
from claifo_sb3.experiments import provenance
from claifo_sb3.experts import record, record_episodes
from claifo_sb3.videos.sources import MANIFEST
from claifo_sb3.wrappers import rendering

#: The ``appearance`` that samples one appearance for all videos from the run's seed.
RANDOM_PER_SEED = "random-per-seed"
_DEFAULT_RECORDING_SEED = 1000
_SCORING_SIZE = 16
_RECORDING_DISTRIBUTIONS = ("av", "dm_control", "gymnasium", "gymnasium-robotics", "metaworld", "mujoco", "mujoco-warp")


def get_task(env_id: str) -> str | None:
    """Return the task of a ``claifo/<task>-v0`` id, or None for another id."""
    return gym.spec(env_id).kwargs.get("task") if env_id.startswith("claifo/") else None


def is_recording_description(value: Any) -> TypeGuard[dict[str, Any]]:
    """Return whether a value of ``expert_videos`` holds ``record`` arguments, as opposed to naming files."""
    return isinstance(value, dict) and "path" not in value


def _get_parameter_names(function: Any) -> set[str]:
    parameters = inspect.signature(function).parameters.values()
    return {parameter.name for parameter in parameters if parameter.kind != parameter.VAR_KEYWORD}


def _get_file_keys() -> set[str]:
    """Return the arguments of ``record`` that affect the files but not the episodes."""
    return _get_parameter_names(record) - _get_parameter_names(record_episodes)


def get_recording_options(
    description: dict[str, Any], task: str | None, env_kwargs: dict[str, Any], run_seed: int
) -> dict[str, Any]:
    """Return the arguments of ``record`` for a description of videos.

    :param task: The agent's task, recorded unless ``description`` names another.
    :param env_kwargs: The agent's env keywords. The recording inherits those that determine the view.
    :param run_seed: Determines the appearance ``random-per-seed``.
    """
    inherited = {key: env_kwargs[key] for key in RENDER_KEYWORDS if key in env_kwargs}
    options = {"task": task, "seed": _DEFAULT_RECORDING_SEED} | inherited | description
    if not isinstance(options["task"], str):
        raise ValueError("Videos can be recorded only for a claifo/<task>-v0 env. Give expert_videos a path.")
    if options["task"] in TASKS:  # other tasks take their own constructor's keywords too
        accepted_keys = {*_get_parameter_names(record), *_get_parameter_names(record_episodes), *ENV_KEYWORDS}
        check_names(description, accepted_keys - {"out", "overwrite"} | {"path"}, "the description of the videos")
    if options.get("appearance") == RANDOM_PER_SEED:
        # The env samples only the parts that its scene has.
        with envs.make_rendered_env(options["task"], "random") as env:
            env.reset(seed=run_seed)
            options["appearance"] = env.get_wrapper_attr("appearance").get_changes()
    return options


def convert_time_limit(task: str, env_kwargs: Mapping[str, Any], recording_repeat: int | None = None) -> int:
    """Convert an env's ``max_episode_steps`` to that of a recording with the action repeat ``recording_repeat``."""
    default_repeat = get_default_action_repeat(task)
    simulator_steps = env_kwargs["max_episode_steps"] * (env_kwargs.get("action_repeat") or default_repeat)
    return math.ceil(simulator_steps / (recording_repeat or default_repeat))


def get_scoring_options(options: dict[str, Any], eval_env_kwargs: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments of a recording whose episodes have the evaluation env's time limit and reward.

    This is ``options`` if it has them already. Otherwise only the recording's scores matter, so it has no mismatch.
    """
    scoring_options = {key: value for key, value in options.items() if key not in ("reward", "max_episode_steps")}
    if "reward" in eval_env_kwargs:
        scoring_options["reward"] = eval_env_kwargs["reward"]
    if eval_env_kwargs.get("max_episode_steps") is not None:
        time_limit = convert_time_limit(options["task"], eval_env_kwargs, options.get("action_repeat"))
        scoring_options["max_episode_steps"] = time_limit
    if scoring_options == options:
        return options
    visual_keys = {*MISMATCH_KEYWORDS, *RENDER_KEYWORDS, *_get_file_keys()}
    return {key: value for key, value in scoring_options.items() if key not in visual_keys} | {"size": _SCORING_SIZE}


def _find_custom_modules(options: dict[str, Any]) -> list[str]:
    """Return the modules outside this package that define the recording's expert or env."""
    modules = []
    expert, task = str(options.get("expert")), options["task"]
    if ":" in expert and not Path(expert).is_file():
        modules.append(expert.partition(":")[0])
    if ":" in task:
        modules.append(task.partition(":")[0])
    elif task not in TASKS and task in gym.registry:
        entry_point: Any = gym.spec(task).entry_point
        module = (
            entry_point.partition(":")[0] if isinstance(entry_point, str) else getattr(entry_point, "__module__", "")
        )
        modules.append(module)
    return [module for module in modules if module.partition(".")[0] not in ("gymnasium", "gymnasium_robotics")]


def _hash_custom_code(modules: list[str], options: dict[str, Any]) -> list[Any]:
    """Hash the modules, and one episode: it reflects the helper modules, scene files and weights that they load."""
    episode_options = {key: value for key, value in options.items() if key not in _get_file_keys()}
    episode_options["episodes"] = 1
    (episode,) = record_episodes(**episode_options)
    paths = [getattr(sys.modules.get(module), "__file__", None) for module in modules]
    source_hash = provenance.hash_files(Path(path) for path in paths if path)
    return [source_hash, hashlib.sha256(episode.frames.tobytes()).hexdigest(), episode.episode_return]


def _hash_input_files(value: Any, key: str = "") -> Iterator[str]:
    """Hash the files that the options name, such as an expert's weights, a scene or a background's videos."""
    if isinstance(value, dict):
        for child_key in sorted(value):
            yield from _hash_input_files(value[child_key], child_key)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _hash_input_files(item, key)
    elif isinstance(value, str) and os.path.isfile(value):
        yield provenance.hash_files([Path(value)])
    elif isinstance(value, str) and key == "source":  # a directory or a glob
        yield provenance.hash_video_files(value)


def _compute_cache_key(options: dict[str, Any]) -> str:
    modules = _find_custom_modules(options)
    return provenance.hash_json(
        [
            options,
            rendering.choose_backend("auto"),
            provenance.get_installed_versions((provenance.DISTRIBUTION_NAME, *_RECORDING_DISTRIBUTIONS)),
            provenance.hash_files(provenance.list_source_files(envs, experts, videos, wrappers)),
            list(_hash_input_files(options)),
            _hash_custom_code(modules, options) if modules else None,
        ]
    )


def get_or_record_videos(options: dict[str, Any]) -> Path:
    """Return the cache directory that holds ``record(**options)``, recording it first if it is missing."""
    directory = get_cache_directory() / f"{Path(options['task']).name.replace(':', '.')}-{_compute_cache_key(options)}"
    if not (directory / MANIFEST).exists():
        print(f"Recording videos into {directory}")
        directory.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=directory.parent) as temporary_directory:
            record(out=Path(temporary_directory, "videos"), **options)
            try:
                Path(temporary_directory, "videos").rename(directory)
            except OSError:  # a concurrent run recorded the same videos
                if not (directory / MANIFEST).exists():
                    raise
    return directory
