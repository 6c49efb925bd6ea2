"""What the task families share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from claifo_sb3.wrappers.base import Wrapper
from claifo_sb3.wrappers.observations import Sensors


@dataclass(frozen=True)
class Task:
    """A task's constructor and its defaults for ``make_env``.

    :param make: Builds the env with its state observation.
    :param size: The side of a frame, in pixels.
    :param action_repeat: Simulator steps in one agent step.
    :param sensors: The entries of the state that the robot can sense.
    """

    make: Callable[..., gym.Env]
    size: int = 48
    action_repeat: int = 1
    sensors: Sensors = ()


class DefaultCamera(Wrapper):
    """Set the free camera of a Gymnasium MuJoCo env. The env's own renderer and ``MujocoRender`` both use it.

    :param camera: ``lookat``, ``distance``, ``azimuth`` and ``elevation``.
    """

    def __init__(self, env: gym.Env, camera: Mapping[str, Any]) -> None:
        super().__init__(env, camera=camera)
        renderer = env.get_wrapper_attr("mujoco_renderer")
        renderer.default_cam_config = {**camera, "lookat": np.array(camera["lookat"], float)}


def set_time_limit(env: gym.Env, max_episode_steps: int) -> gym.Env:
    """Replace the time limit of ``env``, or add one if it has none."""
    if env.set_wrapper_attr("_max_episode_steps", max_episode_steps, force=False):
        return env
    return gym.wrappers.TimeLimit(env, max_episode_steps)
