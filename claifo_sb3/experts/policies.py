"""Loading an expert of any supported type as a function from state to action."""

import json
import os
import pkgutil
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from claifo_sb3.experts.network import WEIGHTS_DIRECTORY, StateExpert
from claifo_sb3.experts.scripted import SCRIPTED_EXPERTS

Policy = Callable[[Any], np.ndarray]


def list_bundled_experts() -> list[str]:
    """The tasks that ``record`` needs no ``expert`` for."""
    return [*sorted(path.stem for path in WEIGHTS_DIRECTORY.glob("*.npz")), *SCRIPTED_EXPERTS]


def load_expert(task: str, expert: Any = None) -> Any:
    """Load the task's bundled expert, or the one that a path or a ``module:function`` name refers to."""
    if expert is None:
        if task not in list_bundled_experts():
            raise ValueError(
                f"No expert is bundled for {task}; claifo_sb3.experts.list_bundled_experts() lists those that are. "
                "Pass your own with --expert, or train one with --train-steps."
            )
        return SCRIPTED_EXPERTS.get(task) or StateExpert.load(WEIGHTS_DIRECTORY / f"{task}.npz")
    if not isinstance(expert, str | os.PathLike) or expert == "random":
        return expert
    path = Path(expert).expanduser()
    if path.is_file():
        return StateExpert.load(path) if path.suffix == ".npz" else _load_sb3_model(path)
    if ":" in path.name:
        return pkgutil.resolve_name(str(expert))
    raise FileNotFoundError(f"There is no expert at {path}. Give an SB3 .zip, an .npz, module:function or 'random'.")


def _load_sb3_model(path: Path) -> Any:
    import sb3_contrib
    import stable_baselines3 as sb3

    # The file names its policy's module but not its algorithm; any algorithm with that policy can predict.
    algorithms: dict[str, Any] = {
        "stable_baselines3.common.policies": sb3.PPO,
        "stable_baselines3.sac.policies": sb3.SAC,
        "stable_baselines3.td3.policies": sb3.TD3,
        "stable_baselines3.dqn.policies": sb3.DQN,
        "sb3_contrib.qrdqn.policies": sb3_contrib.QRDQN,
        "sb3_contrib.tqc.policies": sb3_contrib.TQC,
        "sb3_contrib.crossq.policies": sb3_contrib.CrossQ,
    }
    if not zipfile.is_zipfile(path):
        raise ValueError(f"{path} is not an SB3 model. Give the .zip file that model.save() wrote.")
    module = json.loads(zipfile.Path(path, "data").read_bytes())["policy_class"].get("__module__")
    if module not in algorithms:
        raise ValueError(f"Cannot tell which algorithm saved {path}. Load it yourself and pass it to record().")
    return algorithms[module].load(path, device="cpu", custom_objects={"buffer_size": 1})


def make_policy(expert: Any, env: gym.Env) -> Policy:
    """A function from a state of ``env`` to an action, for a result of :func:`load_expert`."""
    space: Any = env.action_space
    if isinstance(expert, str):
        return lambda _: space.sample()
    if isinstance(expert, StateExpert):
        input_count, output_count = expert.layers[0][0].shape[1], len(expert.layers[-1][1])
        if (input_count, (output_count,)) != (gym.spaces.flatdim(env.observation_space), space.shape):
            raise ValueError(
                f"The expert maps {input_count} state entries to {output_count} actions, and the task has "
                f"{env.observation_space} and {space}. Pass an expert for this task and these env keywords."
            )
        center, half_range = (space.high + space.low) / 2, (space.high - space.low) / 2
        return lambda state: center + half_range * expert(np.asarray(gym.spaces.flatten(env.observation_space, state)))
    if hasattr(expert, "predict"):
        if expert.observation_space.shape != env.observation_space.shape:
            raise ValueError(
                f"The expert observes {expert.observation_space} and the task's state is {env.observation_space}. "
                "Train it on claifo_sb3.envs.make_state_env(task), or pass a function of that state."
            )
        return lambda state: expert.predict(state, deterministic=True)[0]
    if not callable(expert):
        raise TypeError(f"An expert is an SB3 model or a function from state to action, not {type(expert).__name__}.")
    return expert
