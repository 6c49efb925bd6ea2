"""Tiny pixel tasks that need no simulator and are learned in under a minute."""

import functools
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from claifo_sb3.envs.base import Task
from claifo_sb3.wrappers.appearance import Appearance, AppearanceLike
from claifo_sb3.wrappers.validation import parse_frame_size

GOAL = np.array([0.55, 0.55])
EPISODE_STEPS = 40
#: The displacement of each action of ``dot-discrete``: none, right, up, left, down.
DIRECTIONS = np.array([(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1)], float)
_STEP_LENGTH = 0.15


class DotEnv(gym.Env):
    """Move a dot to an unmarked goal in a square. The reward is 1 for each step near the goal.

    ``dot-reach`` runs for 40 steps, and ``dot-discrete`` is the same task with five discrete actions. ``dot-finish``
    terminates at the goal. In ``dot-survive`` the dot drifts, and touching a wall terminates the episode.
    """

    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["rgb_array"], "render_fps": 10}  # type: ignore[misc]
    render_mode = "rgb_array"

    def __init__(
        self, task: str = "dot-reach", appearance: AppearanceLike = "stock", size: int | tuple[int, int] = 16
    ) -> None:
        self.appearance = colors = Appearance.of(appearance)
        if unknown := sorted(set(colors.get_changes()) - {"light", "body", "floor", "sky"}):
            raise ValueError(f"This scene has no {unknown[0]!r}. Its parts are: light, body, floor, sky.")
        self.observation_space = gym.spaces.Box(-1, 1, (2,))
        self.action_space = (
            gym.spaces.Discrete(len(DIRECTIONS)) if task == "dot-discrete" else gym.spaces.Box(-1, 1, (2,))
        )
        self._task, self._position, self._step_count = task, np.zeros(2), 0
        self._max_episode_steps = EPISODE_STEPS  # named as in TimeLimit, so that set_time_limit replaces it
        height, width = parse_frame_size(size)
        self._y = (1.2 - 2.4 * (np.arange(height) + 0.5) / height)[:, None]
        self._x = (2.4 * (np.arange(width) + 0.5) / width - 1.2)[None]
        sky, floor = (colors.sky or [(0.3, 0.45, 0.6)])[0], (colors.floor or [(0.1, 0.2, 0.3)])[0]
        gain = 255 * (1 + 2 * colors.light)
        self._background = gain * np.where(self._y[..., None] > 0, sky[:3], floor[:3])
        self._body = gain * np.array((colors.body or (0.9, 0.7, 0.3))[:3])

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._position, self._step_count = self.np_random.uniform(-0.7, -0.1, 2), 0
        return self._position.astype(np.float32), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        direction = DIRECTIONS[int(action)] if self._task == "dot-discrete" else np.clip(action, -1, 1)
        drift = 0.05 if self._task == "dot-survive" else 0.0
        self._position = (self._position + _STEP_LENGTH * direction + drift).clip(-1, 1)
        self._step_count += 1
        is_near = bool(np.linalg.norm(self._position - GOAL) < 0.3)
        terminations = {"dot-finish": is_near, "dot-survive": bool(np.abs(self._position).max() >= 1)}
        terminated, truncated = terminations.get(self._task, False), self._step_count >= self._max_episode_steps
        return self._position.astype(np.float32), float(is_near), terminated, truncated, {"is_success": is_near}

    def render(self) -> Any:
        distance = np.hypot(self._x - self._position[0], self._y - self._position[1])
        coverage = ((0.25 - distance) * len(self._y) / 2.4 + 0.5).clip(0, 1)[..., None]
        return (self._background + coverage * (self._body - self._background)).clip(0, 255).astype(np.uint8)


def steer_to_goal(position: np.ndarray, goal: Any = GOAL) -> np.ndarray:
    """The expert of the tasks with continuous actions."""
    return (4 * (goal - position)).clip(-1, 1)


def choose_direction(position: np.ndarray, goal: Any = GOAL) -> np.integer:
    """The expert of ``dot-discrete``: the action that ends nearest to the goal."""
    return np.linalg.norm(position + _STEP_LENGTH * DIRECTIONS - goal, axis=1).argmin()


DOT_TASKS = {
    name: Task(functools.partial(DotEnv, name), size=16)
    for name in ("dot-reach", "dot-finish", "dot-survive", "dot-discrete")
}
