"""The ``claifo/<task>-v0`` ids, and ``make_env``."""

from typing import Any

import gymnasium as gym

from claifo_sb3.envs.pixel_env import TimeLimitOverride
from claifo_sb3.envs.tasks import TASKS


def register_task(task: str) -> str:
    """Register ``claifo/<task>-v0`` if it is new, and return that id."""
    env_id = f"claifo/{task.replace('/', '.').replace(':', '.')}-v0"
    if env_id not in gym.registry:
        gym.register(
            env_id,
            "claifo_sb3.envs:build_env",
            kwargs={"task": task},
            disable_env_checker=True,
            additional_wrappers=(TimeLimitOverride.wrapper_spec(),),
        )
    return env_id


def register_envs() -> None:
    """Register the built-in tasks, and each env that is already in Gymnasium's registry."""
    for task in (*TASKS, *(spec.id for spec in gym.registry.values() if spec.namespace is None)):
        register_task(task)


def make_env(
    task: str,
    appearance: Any = "stock",
    size: int | tuple[int, int] | None = None,
    action_repeat: int | None = None,
    frame_stack: int = 3,
    **kwargs: Any,
) -> gym.Env:
    """A Gymnasium env that observes stacked frames: uint8 ``(3 * frame_stack, H, W)``, oldest first.

    With sensors or a policy camera, the observation is a Dict of ``pixels``, ``sensors`` and ``policy_pixels``.
    Adroit, Fetch and Meta-World tasks have sensors by default.

    >>> make_env("dot-reach", size=24).observation_space.shape
    (9, 24, 24)

    :param task: ``walker-walk`` or another dm_control suite task, ``adroit-<task>``, ``fetch-<task>``,
        ``metaworld-<task>``, ``dot-reach``, or any Gymnasium id that renders.
    :param appearance: The scene's appearance, as for :class:`~claifo_sb3.wrappers.SceneAppearance`.
    :param size: A side, or ``(height, width)``. By default 32 for dm_control and 48 for other simulators.
    :param action_repeat: Simulator steps in one agent step. By default the task family's.
    :param frame_stack: Frames in an observation.
    :param kwargs: ``sensors`` (as ``RobotSensors``' ``indices``; ``[]`` for none); ``grayscale`` and
        ``policy_camera`` (see ``PixelObservation``); ``frame_mismatch`` (see ``apply_frame_mismatch``); ``camera``,
        ``renderer`` and ``shadows`` (see ``MujocoRender``); ``max_episode_steps``, in agent steps; Adroit's
        ``reward``. Others go to the task's constructor.
    """
    options = {"appearance": appearance, "size": size, "action_repeat": action_repeat, "frame_stack": frame_stack}
    return gym.make(register_task(task), **options, **kwargs)
