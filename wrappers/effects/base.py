"""The base class of the wrappers that transform rendered frames."""

from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from claifo_sb3.wrappers.base import SeededWrapper, require_rendering
from claifo_sb3.wrappers.images import has_image
from claifo_sb3.wrappers.timing import DEFAULT_FPS, get_step_seconds
from claifo_sb3.wrappers.validation import parse_vector


class FrameEffect(SeededWrapper):
    """Transform ``render()``, and the observation too if that is a single ``(H, W, 3)`` frame.

    The result depends only on the frame, the episode's sampled parameters and the step, so rendering twice gives
    the same frame.
    """

    def __init__(self, env: gym.Env, **arguments: Any) -> None:
        super().__init__(env, **arguments)
        shape = env.observation_space.shape or ()
        self._observes_frames = has_image(env.observation_space)
        if self._observes_frames and (len(shape) != 3 or shape[2] != 3):
            raise ValueError(
                f"{type(self).__name__} cannot change observations of {env.observation_space}. "
                "Put it inside PixelObservation and FrameStack."
            )
        if not self._observes_frames:
            require_rendering(env, type(self).__name__)
        self._step_seconds = get_step_seconds(env) or 1 / DEFAULT_FPS
        self._step_count = 0
        self._episode_seed = 0

    @property
    def _seconds(self) -> float:
        return self._step_count * self._step_seconds

    def _sample_smooth_noise(self, dimension_count: int, period: float) -> np.ndarray:
        """The current values of the episode's smooth random signals, each within -1..1."""
        rng = np.random.default_rng(self._episode_seed)
        frequencies = rng.uniform(0.5, 1.5, (2, dimension_count)) / period
        return np.sin(2 * np.pi * (frequencies * self._seconds + rng.uniform(size=frequencies.shape))).mean(0)

    def _transform_frame(self, frame: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _transform_observation(self, observation: Any) -> Any:
        return self._transform_frame(observation) if self._observes_frames else observation

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._seed_rng(seed)
        observation, info = self.env.reset(seed=seed, options=options)
        self._step_count, self._episode_seed = 0, int(self.look_random.integers(2**31))
        return self._transform_observation(observation), info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._step_count += 1
        return self._transform_observation(observation), reward, terminated, truncated, info

    def render(self) -> Any:
        frame = self.env.render()
        return self._transform_frame(np.asarray(frame)) if self.render_mode == "rgb_array" else frame


def parse_rgb(name: str, color: Any) -> tuple[int, ...]:
    """8-bit channels from an RGB color with values from 0 to 1."""
    return tuple(round(255 * channel) for channel in parse_vector(name, color, (3,), 0, 1))
