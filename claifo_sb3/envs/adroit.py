"""The Adroit hand tasks, with their sensors, cameras and rewards."""

import functools
from typing import Any

import gymnasium as gym
import numpy as np

from claifo_sb3.envs.base import DefaultCamera, Task
from claifo_sb3.envs.robotics import import_robotics
from claifo_sb3.wrappers import SparseReward
from claifo_sb3.wrappers.base import Wrapper

# The arm's and hand's joint angles, and the palm's position where the state has it separately.
# Every other entry depends on the object or the goal.
SENSOR_INDICES = {
    "door": [*range(27), 29, 30, 31],
    "hammer": [*range(26), 33, 34, 35],
    "pen": list(range(24)),
    "relocate": list(range(30)),
}
# Free cameras that keep the hand, the object and the goal in view for a whole episode.
CAMERAS: dict[str, dict[str, Any]] = {
    "door": {"lookat": (0.0, -0.1, 0.2), "distance": 1.4, "azimuth": 45, "elevation": -60},
    "hammer": {"lookat": (0.02, -0.12, 0.12), "distance": 0.8, "azimuth": -110, "elevation": -45},
    "pen": {"lookat": (0.09, -0.2, 0.22), "distance": 0.5, "azimuth": -90, "elevation": -55},
    "relocate": {"lookat": (0.0, 0.02, 0.16), "distance": 0.95, "azimuth": -90, "elevation": -40},
}


class PaperReward(Wrapper):
    """The reward on the scale of the paper's Table III. As in the paper, dropping the pen terminates the episode."""

    def __init__(self, env: gym.Env, task: str) -> None:
        super().__init__(env, task=task)
        self._task = task

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        simulator: Any = self.unwrapped
        if self._task == "door":
            angle = simulator.data.qpos[simulator.door_hinge_addrs]
            reward = (-0.1 * (angle - 1.57) ** 2 + 2 * (angle > 0.2) + 8 * (angle > 1.0) + 10 * (angle > 1.35)) / 20
        elif self._task == "hammer":
            distance = np.linalg.norm(
                simulator.data.site_xpos[simulator.target_obj_site_id]
                - simulator.data.site_xpos[simulator.goal_site_id]
            )
            reward = (-10 * distance + 25 * (distance < 0.02) + 75 * (distance < 0.01)) / 100
        elif self._task == "pen":
            terminated = bool(simulator.data.xpos[simulator.obj_body_id, 2] < 0.075)
        return observation, float(reward), terminated, truncated, info


class VisibleGoal(Wrapper):
    """Make Relocate's goal opaque enough to show in a small frame."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        simulator: Any = env.unwrapped
        simulator.model.site("target").rgba[3] = 0.5


def make_adroit_env(task: str, reward: str = "sparse") -> gym.Env:
    """An Adroit task with its full state observation.

    :param reward: ``sparse`` for 0 or 1, or ``paper`` for the scale of the paper's table.
    """
    if reward not in ("sparse", "paper"):
        raise ValueError(f"Unknown reward {reward!r}. Choose from sparse, paper.")
    import_robotics()
    env = gym.make(
        f"AdroitHand{task.title()}Sparse-v1",
        max_episode_steps=100 if (task, reward) == ("pen", "paper") else None,
        disable_env_checker=True,
        render_mode="rgb_array",
    )
    env = SparseReward(DefaultCamera(env, CAMERAS[task]))
    if task == "relocate":
        env = VisibleGoal(env)
    return PaperReward(env, task) if reward == "paper" else env


ADROIT_TASKS = {
    f"adroit-{name}": Task(functools.partial(make_adroit_env, name), action_repeat=2, sensors=indices)
    for name, indices in SENSOR_INDICES.items()
}
