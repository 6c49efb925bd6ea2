"""The outer wrappers of the env that ``make_env`` returns."""

import sys
from collections.abc import Callable
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from claifo_sb3.envs.base import set_time_limit
from claifo_sb3.wrappers.base import Wrapper


class PixelEnv(gym.Wrapper):
    """Hide the inner wrappers from the spec and from pickles, so that both hold only the id and its keywords.

    :param rebuild: Builds an equal env.
    """

    render_mode = "rgb_array"

    def __init__(self, env: gym.Env, rebuild: Callable[[], gym.Env]) -> None:
        super().__init__(env)
        self._rebuild = rebuild
        self.metadata = {**env.metadata, "render_modes": ["rgb_array"]}

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        return self.unwrapped.spec

    def __reduce__(self) -> tuple[Any, ...]:
        # An env that has rendered may hold surfaces that cannot be pickled, so the copy is a new env.
        return self._rebuild, (), {"spec": self.spec}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.unwrapped.spec = state["spec"]

    def remove_task_time_limit(self) -> None:
        self.env = set_time_limit(self.env, sys.maxsize)


class TimeLimitOverride(Wrapper):
    """Let ``gym.make``'s ``max_episode_steps`` replace the task's time limit, so that it can lengthen episodes.

    ``gym.make`` does not pass that argument to the entry point. Only a wrapper that it applies afterward can read it.
    """

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        if env.spec is not None and env.spec.max_episode_steps is not None:
            env.get_wrapper_attr("remove_task_time_limit")()
