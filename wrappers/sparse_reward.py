"""A reward for success alone."""

from typing import Any

import gymnasium as gym
from claifo_sb3.wrappers.base import Wrapper


class SparseReward(Wrapper):
    """Reward 1 on each step that the env reports as a success, and 0 otherwise. Sets ``info["is_success"]``.

    :param key: The entry of ``info`` in which the env reports success.
    """

    def __init__(self, env: gym.Env, key: str = "success") -> None:
        super().__init__(env, key=key)
        self._key = key

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, _, terminated, truncated, info = self.env.step(action)
        if self._key not in info:
            raise KeyError(f"The env's info has no {self._key!r}. Pass key= one of: {', '.join(info) or 'nothing'}.")
        success = bool(info[self._key])
        return observation, float(success), terminated, truncated, {**info, "is_success": success}
