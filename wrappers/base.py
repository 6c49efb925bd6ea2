"""What the wrappers share."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs

PIXELS, POLICY_PIXELS, SENSORS = "pixels", "policy_pixels", "sensors"


def _rebuild(cls: type, env: gym.Env, arguments: dict[str, Any]) -> gym.Env:
    return cls(env, **arguments)


class Wrapper(gym.Wrapper, RecordConstructorArgs):
    """A wrapper that records its arguments, so that it can be rebuilt from its spec or from a pickle.

    As with Gymnasium's own MuJoCo envs, an unpickled copy has no episode state: reset it first.
    """

    def __init__(self, env: gym.Env, **arguments: Any) -> None:
        RecordConstructorArgs.__init__(self, _disable_deepcopy=True, **arguments)
        gym.Wrapper.__init__(self, env)

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (type(self), self.env, self._saved_kwargs)


class SeededWrapper(Wrapper):
    """A wrapper that samples from ``look_random``, so that it never advances the env's own generator.

    All such wrappers in a stack share the innermost one's generator, which is the state that a checkpoint stores.
    """

    def __init__(self, env: gym.Env, **arguments: Any) -> None:
        super().__init__(env, **arguments)
        self._rng = None if env.has_wrapper_attr("look_random") else np.random.default_rng()

    @property
    def look_random(self) -> np.random.Generator:
        return self._rng or self.env.get_wrapper_attr("look_random")

    @look_random.setter
    def look_random(self, rng: np.random.Generator) -> None:
        if self._rng is None:
            self.env.set_wrapper_attr("look_random", rng)
        else:
            self._rng = rng

    def _seed_rng(self, seed: int | None) -> None:
        if seed is not None and self._rng is not None:
            self._rng = np.random.default_rng([seed, *type(self).__name__.encode()])


def require_rendering(env: gym.Env, wrapper_name: str) -> None:
    if env.render_mode != "rgb_array":
        raise ValueError(
            f"{wrapper_name} needs frames: make the env with render_mode='rgb_array', not {env.render_mode!r}."
        )


def get_simulator_env(env: gym.Env) -> Any:
    """The base env, or the MuJoCo env that it delegates to, as Gymnasium-Robotics' mazes and Kitchen do."""
    base_env = env.unwrapped
    delegates = (value.unwrapped for value in vars(base_env).values() if isinstance(value, gym.Env))
    return next((candidate for candidate in (base_env, *delegates) if hasattr(candidate, "mujoco_renderer")), base_env)
