"""dm_control suite tasks as Gymnasium envs with a flat state observation."""

import contextlib
import warnings
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import EzPickle

try:
    # dm_control warns about GLFW without a display, and shimmy prints a notice about labmaze. Neither is used.
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(None):
        from dm_control import suite
        from shimmy.dm_control_compatibility import DmControlCompatibilityV0
except ModuleNotFoundError as error:
    raise ImportError("This task needs dm_control. In the clone: uv pip install '.[dm-control]'") from error


class DmControlEnv(DmControlCompatibilityV0):
    """shimmy's adapter, with Gymnasium's seeding, float32 spaces, the true frame rate and no time limit."""

    observation_space: Any
    action_space: Any
    np_random = gym.Env.np_random  # type: ignore[assignment]

    def __init__(self, task: str) -> None:
        # Some tasks sample their model; the fixed seed gives the expert's env and the agent's the same one.
        suite_env = suite.load(*task.split("-"), task_kwargs={"random": 0, "time_limit": np.inf})
        super().__init__(suite_env, render_mode="rgb_array", render_kwargs={"camera_id": 0})
        EzPickle.__init__(self, task)
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 1 / self.dt}
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (gym.spaces.flatdim(self.observation_space),))
        actions = self.action_space
        self.action_space = gym.spaces.Box(actions.low.astype(np.float32), actions.high.astype(np.float32))

    @staticmethod
    def _flatten(observation: Any) -> np.ndarray:
        return np.concatenate([observation[key] for key in sorted(observation)], axis=None, dtype=np.float32)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        gym.Env.reset(self, seed=seed)
        self._env.task.random.seed(self.np_random.integers(2**32))
        return self._flatten(super().reset()[0]), {}

    def step(self, action: np.ndarray) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, _ = super().step(action)
        return self._flatten(observation), float(reward), terminated, truncated, {}

    def close(self) -> None:
        """Nothing to release: shimmy's own ``close`` fails when called twice."""
