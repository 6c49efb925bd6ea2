"""The three stages of an env: state observation, rendering, pixel observation."""

import functools
import sys
from typing import Any

import gymnasium as gym

from claifo_sb3 import wrappers
from claifo_sb3.envs.base import set_time_limit
from claifo_sb3.envs.dot import DOT_TASKS
from claifo_sb3.envs.pixel_env import PixelEnv
from claifo_sb3.envs.tasks import get_task
from claifo_sb3.wrappers.base import get_simulator_env
from claifo_sb3.wrappers.observations import Sensors
from claifo_sb3.wrappers.validation import require_positive_int

_CAMERA_KEYWORDS = {"camera_id", "camera_name", "default_camera_config"}


def make_state_env(task: str, max_episode_steps: int | None = None, **task_kwargs: Any) -> gym.Env:
    """The task as experts see it: its state observation, no action repeat, and the simulator's own ``render()``.

    :param task: As for :func:`~claifo_sb3.make_env`.
    :param max_episode_steps: The time limit in simulator steps. By default the task's.
    :param task_kwargs: Passed to the task's constructor.
    """
    env = get_task(task).make(**task_kwargs)
    if max_episode_steps is None:
        return env
    return set_time_limit(env, require_positive_int("max_episode_steps", max_episode_steps))


def make_rendered_env(
    task: str,
    appearance: Any = "stock",
    size: int | tuple[int, int] | None = None,
    *,
    frame_mismatch: Any = None,
    camera: Any = None,
    renderer: str = "auto",
    shadows: bool = False,
    **task_kwargs: Any,
) -> gym.Env:
    """The task with its state observation, and a ``render()`` that shows the mismatch. See :func:`make_env`."""
    size = get_task(task).size if size is None else size
    if task in DOT_TASKS:
        task_kwargs |= {"appearance": appearance, "size": size}
    env = make_state_env(task, **task_kwargs)
    if _is_mujoco_env(env):
        if camera is None and _has_tracking_camera(env) and not _CAMERA_KEYWORDS & set(task_kwargs):
            camera = "track"  # Gymnasium's default camera is static, so the robot leaves its view
        env = wrappers.SceneAppearance(wrappers.MujocoRender(env, size, camera, renderer, shadows), appearance)
    elif camera is not None or (task not in DOT_TASKS and appearance not in ("stock", wrappers.Appearance())):
        raise ValueError(f"{task} has no MuJoCo scene for appearance or camera to change. Use frame_mismatch=.")
    return env if frame_mismatch is None else wrappers.apply_frame_mismatch(env, frame_mismatch)


def _has_tracking_camera(env: gym.Env) -> bool:
    model = getattr(get_simulator_env(env), "model", None)
    return model is not None and "track" in (model.camera(index).name for index in range(model.ncam))


def _is_mujoco_env(env: gym.Env) -> bool:
    simulator = get_simulator_env(env)
    return "mujoco" in sys.modules and (
        hasattr(simulator, "physics") or isinstance(getattr(simulator, "model", None), sys.modules["mujoco"].MjModel)
    )


def build_env(
    task: str,
    appearance: Any = "stock",
    size: int | tuple[int, int] | None = None,
    action_repeat: int | None = None,
    frame_stack: int = 3,
    render_mode: str | None = "rgb_array",
    *,
    sensors: Sensors | None = None,
    grayscale: bool = False,
    policy_camera: Any = None,
    **kwargs: Any,
) -> gym.Env:
    """The entry point of the registered ids. Frames are the observation, so it renders in any ``render_mode``."""
    observation_kwargs = {"sensors": sensors, "grayscale": grayscale, "policy_camera": policy_camera}
    rebuild = functools.partial(
        build_env, task, appearance, size, action_repeat, frame_stack, **observation_kwargs, **kwargs
    )
    defaults = get_task(task)
    size = defaults.size if size is None else size
    sensors = defaults.sensors if sensors is None else sensors
    has_sensors = not hasattr(sensors, "__len__") or len(sensors) > 0  # RobotSensors rejects other types by name
    env = make_rendered_env(task, appearance, size, **kwargs)
    env = wrappers.ActionRepeat(env, defaults.action_repeat if action_repeat is None else action_repeat)
    if has_sensors:
        env = wrappers.RobotSensors(env, sensors)
    env = wrappers.PixelObservation(env, size, has_sensors, grayscale, policy_camera)
    return PixelEnv(wrappers.FrameStack(env, frame_stack), rebuild)


build_env.metadata = {"render_modes": ["rgb_array"]}  # type: ignore[attr-defined]
