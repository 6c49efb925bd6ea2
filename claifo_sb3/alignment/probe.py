"""Collects frames of the agent's env, and the poses of a MuJoCo scene in them."""

import copy
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from claifo_sb3.common.observation_spec import ObservationSpec

if TYPE_CHECKING:
    from claifo_sb3.wrappers.rendering.poses import Pose, PoseRenderer

PROBE_RESETS, PROBE_STEPS = 96, 12
_ACTION_REPEAT = 3  # repeated actions move the robot further than independent ones


@dataclass(frozen=True)
class AgentScene:
    """A copy of the env's MuJoCo scene, and for each of its probed episodes the pose at the reset and at each step."""

    renderer: PoseRenderer
    episodes: list[list[Pose]]


@dataclass(frozen=True)
class AgentFrames:
    """uint8 ``(N, H, W, 3)`` frames of the agent's env.

    :param resets: Frames at resets.
    :param moving: Frames under random actions.
    :param scene: The scene that they show, if the env renders through ``MujocoRender``.
    """

    resets: np.ndarray
    moving: np.ndarray
    scene: AgentScene | None = None


def collect_agent_frames(env: VecEnv, seed: int) -> AgentFrames:
    """Reset ``env`` ``PROBE_RESETS`` times, with ``PROBE_STEPS`` random steps after each. Reset it afterwards."""
    spec, action_space = ObservationSpec.from_env(env), copy.deepcopy(env.action_space)
    action_space.seed(seed)
    resets, moving, has_scene = [], [], env.has_attr("capture_pose")
    poses: list[list[Pose]] = []
    for _ in range(math.ceil(PROBE_RESETS / env.num_envs)):
        resets.append(spec.get_newest_frames(env.reset()).copy())
        steps = [env.env_method("capture_pose")] if has_scene else []
        for step in range(PROBE_STEPS):
            if step % _ACTION_REPEAT == 0:
                actions = np.stack([action_space.sample() for _ in range(env.num_envs)])
            moving.append(spec.get_newest_frames(env.step(actions)[0]).copy())
            steps += [env.env_method("capture_pose")] if has_scene else []
        poses += map(list, zip(*steps, strict=True))
    scene = AgentScene(env.env_method("copy_scene", indices=0)[0], poses) if has_scene else None
    return AgentFrames(np.concatenate(resets), np.concatenate(moving), scene)
