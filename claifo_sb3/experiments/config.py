"""Loads and validates configurations in RL Zoo's YAML format. Importing this module does not import torch."""

import argparse
import copy
import inspect
import os
import pkgutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any

from claifo_sb3 import presets
from claifo_sb3.common.validation import check_names
from claifo_sb3.experiments.yaml_loader import ConfigLoader, load_yaml, parse_normalize_setting

BUNDLED_CONFIG_DIRECTORY = Path(str(resources.files("claifo_sb3.zoo_configs")))
#: The ``algo`` values of this package's algorithms.
BUILTIN_ALGORITHM_NAMES = ("claifo", "laifo", "patchail", "disentangail", "drqv2")
VIDEO_KEYS = ("expert_videos", "prior_videos")

_PRESETS = {name: value for name, value in vars(presets).items() if name.isupper()}
_COUNT = ((int,), "a positive integer")
_MAPPING = ((dict,), "a mapping")
_MAPPING_OR_CODE = ((dict, str), "a mapping")
_CLASS_NAMES = ((str, list, dict, type(None)), "a class name or a list of class names")
_NAME = ((str,), "a name")
#: The keys that are not constructor arguments, each with its types and their description.
_LAUNCHER_KEYS = {"algo": _NAME, "preset": _NAME, "select_by": _NAME, "eval_env_kwargs": _MAPPING}
_ZOO_KEYS = {
    **dict.fromkeys(("n_timesteps", "n_envs", "frame_stack"), _COUNT),
    **dict.fromkeys(("env_wrapper", "vec_env_wrapper", "callback"), _CLASS_NAMES),
    "env_kwargs": _MAPPING,
    "monitor_kwargs": _MAPPING_OR_CODE,
    "normalize": ((bool, dict), "true, false or a mapping"),
    "noise_type": _NAME,
    "noise_std": ((int, float), "a number"),
}
_CONSTRUCTOR_KEYS = {
    "policy": _NAME,
    "policy_kwargs": ((dict, str, type(None)), "a mapping"),
    **dict.fromkeys(VIDEO_KEYS, ((str, list, dict, type(None)), "a path, a list of paths or a mapping")),
}
_FLAG_ONLY_KEYS = ("seed", "device", "verbose", "tensorboard_log")


@dataclass(frozen=True)
class Config:
    """One env's entry in a YAML file. ``command.json`` stores these fields.

    :param hyperparameters: The settings that RL Zoo receives.
    """

    name: str
    env_id: str
    algo: str
    select_by: str
    hyperparameters: dict[str, Any]
    eval_env_kwargs: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Job:
    """The inputs of one training run.

    :param zoo_arguments: Command-line arguments for RL Zoo's ``train``.
    :param directory: The run directory. With ``None``, a numbered one is created in RL Zoo's log directory.
    :param checkpoint_seconds: Time between checkpoints.
    :param config_path: The file that ``config`` was read from.
    """

    config: Config
    zoo_arguments: list[str]
    directory: Path | None
    checkpoint_seconds: float
    config_path: str | None = None


def get_builtin_algorithms() -> dict[str, Any]:
    """Import this package's algorithms, and return them by ``algo`` value."""
    from claifo_sb3.algorithms.baselines import DisentanGAIL, DrQv2, LAIfO, PatchAIL
    from claifo_sb3.algorithms.claifo import CLAIfO

    return {algorithm.__name__.lower(): algorithm for algorithm in (CLAIfO, LAIfO, PatchAIL, DisentanGAIL, DrQv2)}


def add_working_directory_to_path() -> None:
    """Make the user's modules importable, as they are from a script in the working directory."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())


def is_pixel_algorithm(algo: str) -> bool:
    """Return whether ``algo`` names an algorithm of this package or, as ``module:Class``, a subclass of one."""
    return algo in BUILTIN_ALGORITHM_NAMES or ":" in algo


def get_zoo_algorithm_name(algo: str) -> str:
    """Return the name under which RL Zoo knows ``algo``. It is also the name of its log directory."""
    return algo.replace(":", ".")


def _import_algorithm(algo: str) -> Any:
    from claifo_sb3.algorithms.base import PixelOffPolicyAlgorithm

    add_working_directory_to_path()
    try:
        algorithm = pkgutil.resolve_name(algo)
    except (ImportError, AttributeError) as error:
        raise ValueError(f"algo {algo!r} cannot be imported from {os.getcwd()}: {error}") from error
    if not (isinstance(algorithm, type) and issubclass(algorithm, PixelOffPolicyAlgorithm)):
        raise ValueError(f"algo {algo!r} must name a subclass of one of this package's algorithms, such as CLAIfO.")
    return algorithm


def get_algorithm(algo: str) -> Any:
    """Return the class for an ``algo`` value: a name of this package or of RL Zoo, or ``module:Class``."""
    if ":" in algo:
        return _import_algorithm(algo)
    if algo in BUILTIN_ALGORITHM_NAMES:
        return get_builtin_algorithms()[algo]
    from rl_zoo3 import ALGOS

    check_names([algo], {*ALGOS, *BUILTIN_ALGORITHM_NAMES}, "algo")
    return ALGOS[algo]


def parse_zoo_flags(zoo_arguments: Sequence[str]) -> argparse.Namespace:
    """Extract the flags of RL Zoo's ``train`` that change the experiment, without evaluating their values."""
    parser = argparse.ArgumentParser("claifo", add_help=False, allow_abbrev=False)
    parser.add_argument("-n", "--n-timesteps")
    parser.add_argument("-i", "--trained-agent", default="")
    for flag in ("--gym-packages", "--env-kwargs", "--eval-env-kwargs"):
        parser.add_argument(flag, nargs="+", default=[])
    return parser.parse_known_args(zoo_arguments)[0]


def list_bundled_configs() -> list[str]:
    paths = BUNDLED_CONFIG_DIRECTORY.rglob("*.yml")
    return sorted(path.relative_to(BUNDLED_CONFIG_DIRECTORY).with_suffix("").as_posix() for path in paths)


def find_config(name: str) -> Path:
    """Return the path of a configuration file, given a path or the name of a bundled configuration."""
    if Path(name).is_file():
        return Path(name)
    if name.lower().endswith((".yml", ".yaml")):
        raise FileNotFoundError(f"There is no configuration file at {Path(name).absolute()}.")
    check_names([name], list_bundled_configs(), "the bundled configurations")
    return BUNDLED_CONFIG_DIRECTORY / f"{name}.yml"


def load_config(
    name: str, env_id: str | None = None, algo: str | None = None, overrides: dict[str, Any] | None = None
) -> Config:
    """Read and validate the entry for ``env_id``, or the file's only entry.

    :param name: A path, or the name of a bundled configuration.
    :param algo: The algorithm, for an entry without an ``algo`` key.
    :param overrides: Settings that replace the entry's.
    """
    path = find_config(name)
    entries = load_yaml(path, ConfigLoader)
    if not isinstance(entries, dict) or not entries or not all(isinstance(entry, dict) for entry in entries.values()):
        raise ValueError(f"{path} must map an env id, such as `claifo/walker-walk-v0:`, to indented settings.")
    entries = {str(key): entry for key, entry in entries.items()}
    if env_id is None:
        env_ids = [key for key in entries if key != "default"]
        if len(env_ids) != 1:
            raise ValueError(f"{path} does not name exactly one env. Choose with --env, from: {', '.join(entries)}.")
        env_id = env_ids[0]
    if "default" not in entries:
        check_names([env_id], entries, str(path))
    settings = entries.get(env_id, entries.get("default", {})) | (overrides or {})
    try:
        return build_config(path.stem if Path(name).is_file() else name, env_id, algo, settings)
    except ValueError as error:
        raise ValueError(f"In {path}: {error}") from error


def build_config(name: str, env_id: str, algo: str | None, settings: dict[str, Any]) -> Config:
    """Validate one entry's ``settings``, and apply its preset."""
    # `!!float 100000` and `100000.0` are common spellings of a count.
    settings = {
        key: int(value) if isinstance(value, float) and value > 1 and value.is_integer() else value
        for key, value in copy.deepcopy(settings).items()
    }
    if "normalize" in settings:
        settings["normalize"] = parse_normalize_setting(settings["normalize"])
    _check_types(settings)
    algo = algo or settings.get("algo", "claifo")
    if settings.get("algo", algo) != algo:
        raise ValueError(f"algo is {settings['algo']}, but --algo is {algo}. Omit --algo.")
    if is_pixel_algorithm(algo):
        settings = _complete_pixel_settings(settings, algo)
    else:
        argument_names = inspect.signature(get_algorithm(algo)).parameters
        check_names(settings, {*argument_names, *_ZOO_KEYS, *_LAUNCHER_KEYS} - {"preset"}, f"the settings of {algo}")
        if "policy" not in settings:
            raise ValueError(f"{algo} needs a policy, such as `policy: CnnPolicy`.")
    _check_zoo_settings(settings)
    select_by = settings.get("select_by", "return")
    has_videos = settings.get("expert_videos") is not None
    check_names([select_by], ("return", "video_score"), "select_by")
    if select_by == "video_score" and not has_videos:
        raise ValueError("select_by: video_score needs expert_videos.")
    hyperparameters = {key: value for key, value in settings.items() if key not in _LAUNCHER_KEYS}
    return Config(name, env_id, algo, select_by, hyperparameters, settings.get("eval_env_kwargs", {}))


def _check_types(settings: dict[str, Any]) -> None:
    for key in _FLAG_ONLY_KEYS:
        if key in settings:
            raise ValueError(f"RL Zoo sets {key} itself. Remove the key and pass --{key.replace('_', '-')}.")
    for key, (types, description) in (_LAUNCHER_KEYS | _ZOO_KEYS | _CONSTRUCTOR_KEYS).items():
        if key in settings and (type(settings[key]) not in types or (types == _COUNT[0] and settings[key] < 1)):
            raise ValueError(f"{key} must be {description}, not {settings[key]!r}.")


def _check_zoo_settings(settings: dict[str, Any]) -> None:
    from stable_baselines3.common.vec_env import VecNormalize

    if "n_timesteps" not in settings:
        raise ValueError("n_timesteps is missing. Give the number of agent steps, such as `n_timesteps: 1e5`.")
    if ("noise_type" in settings) != ("noise_std" in settings):
        raise ValueError("noise_type and noise_std must be given together, such as normal and 0.1.")
    if isinstance(settings.get("normalize"), dict):
        check_names(settings["normalize"], set(inspect.signature(VecNormalize).parameters) - {"venv"}, "normalize")


def _complete_pixel_settings(settings: dict[str, Any], algo: str) -> dict[str, Any]:
    from claifo_sb3.algorithms.hyperparameters import check_hyperparameters, get_argument_names
    from claifo_sb3.learner.policy import CLAIfOPolicy

    check_names(settings, {*get_argument_names(get_algorithm(algo)), *_ZOO_KEYS, *_LAUNCHER_KEYS}, "the settings")
    if "preset" in settings:
        check_names([settings["preset"]], _PRESETS, "preset")
        settings = copy.deepcopy(_PRESETS[settings["preset"]]) | settings
    if isinstance(settings.get("policy_kwargs"), dict):
        check_names(settings["policy_kwargs"], inspect.signature(CLAIfOPolicy).parameters, "policy_kwargs")
    # RL Zoo converts a schedule's string to an object later.
    deferred_keys = {"learning_rate"} if str(settings.get("learning_rate")).startswith("lin_") else set()
    check_hyperparameters({key: value for key, value in settings.items() if key not in deferred_keys})
    return {"policy": "MultiInputPolicy"} | settings
