"""Meta-World's 50 tasks."""

import functools
import sys
from typing import Any

import gymnasium as gym
import numpy as np

from claifo_sb3.envs.base import DefaultCamera, Task
from claifo_sb3.wrappers.base import Wrapper

# Listed here so that registering ids need not import Meta-World. A test compares the list with the package.
_NAMES = """
    assembly basketball bin-picking box-close button-press button-press-topdown button-press-topdown-wall
    button-press-wall coffee-button coffee-pull coffee-push dial-turn disassemble door-close door-lock door-open
    door-unlock drawer-close drawer-open faucet-close faucet-open hammer hand-insert handle-press handle-press-side
    handle-pull handle-pull-side lever-pull peg-insert-side peg-unplug-side pick-out-of-hole pick-place
    pick-place-wall plate-slide plate-slide-back plate-slide-back-side plate-slide-side push push-back push-wall reach
    reach-wall shelf-place soccer stick-pull stick-push sweep sweep-into window-close window-open
"""
EPISODE_STEPS = 200
_SENSOR_INDICES = (0, 1, 2, 3)  # the hand's position and the gripper's opening
# Each task has the closest of three cameras that keeps the gripper, the object and the goal in view.
_CLOSE_CAMERA = {"lookat": (0.0, 0.68, 0.14), "distance": 0.75, "azimuth": 170, "elevation": -35}
_WIDE_CAMERA = {"lookat": (0.03, 0.64, 0.16), "distance": 0.9, "azimuth": 170, "elevation": -35}
_FRONT_CAMERA = {"lookat": (0.19, 0.62, 0.1), "distance": 0.95, "azimuth": -90, "elevation": -35}
_WIDE_PREFIXES = ("button", "coffee", "disassemble", "door", "faucet", "hammer", "lever", "soccer", "window")
_FRONT_NAMES = ("stick-pull", "stick-push", "sweep")


class MetaWorldAdapter(Wrapper):
    """Give a Meta-World env Gymnasium's seeding, a new goal in each episode, no time limit and ``is_success``.

    As in the benchmark, an episode is a success from the first step that reaches the goal.
    """

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        simulator: Any = env.unwrapped
        simulator._partially_observable = simulator._freeze_rand_vec = False
        simulator._set_task_called = simulator.seeded_rand_vec = True
        simulator.max_path_length = sys.maxsize
        vars(simulator).pop("sawyer_observation_space", None)  # cached with a hidden goal
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, env.observation_space.shape, np.float64)
        self._has_succeeded = False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        simulator: Any = self.unwrapped
        gym.Env.reset(simulator, seed=seed)  # Meta-World's reset ignores its seed
        _, info = self.env.reset()
        # The reset moves bodies in the model without recomputing their poses, so the first frame would be stale.
        simulator.set_state(simulator.data.qpos, simulator.data.qvel)
        simulator._prev_obs = simulator._get_curr_obs_combined_no_goal()
        self._has_succeeded = False
        return simulator._get_obs(), info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._has_succeeded |= bool(info["success"])
        return observation, float(reward), terminated, truncated, {**info, "is_success": self._has_succeeded}


def make_metaworld_env(name: str) -> gym.Env:
    try:
        from metaworld.env_dict import ALL_V3_ENVIRONMENTS
    except ModuleNotFoundError as error:
        raise ImportError("This task needs Meta-World. In the clone: uv pip install '.[metaworld]'") from error

    env = MetaWorldAdapter(ALL_V3_ENVIRONMENTS[f"{name}-v3"](render_mode="rgb_array"))
    camera = (
        _FRONT_CAMERA if name in _FRONT_NAMES else _WIDE_CAMERA if name.startswith(_WIDE_PREFIXES) else _CLOSE_CAMERA
    )
    return gym.wrappers.TimeLimit(DefaultCamera(env, camera), EPISODE_STEPS)


METAWORLD_TASKS = {
    f"metaworld-{name}": Task(functools.partial(make_metaworld_env, name), action_repeat=4, sensors=_SENSOR_INDICES)
    for name in _NAMES.split()
}
