"""Exposure and white balance that drift within an episode."""

import gymnasium as gym
import numpy as np
from claifo_sb3.wrappers.effects.base import FrameEffect
from claifo_sb3.wrappers.validation import require_in_range


class ExposureDrift(FrameEffect):
    """Multiply the frame by gains that change smoothly over time, as automatic exposure and white balance do.

    :param exposure: The largest relative change in the gain of all channels.
    :param white_balance: The largest further relative change in the gains of red and of blue.
    :param period: The typical duration of one oscillation, in simulated seconds.
    """

    def __init__(self, env: gym.Env, exposure: float = 0.3, white_balance: float = 0.12, period: float = 4.0) -> None:
        super().__init__(env, exposure=exposure, white_balance=white_balance, period=period)
        self._exposure = require_in_range("exposure", exposure, 0, 1)
        self._white_balance = require_in_range("white_balance", white_balance, 0, 1)
        self._period = require_in_range("period", period, 0.001, 1000)

    def _transform_frame(self, frame: np.ndarray) -> np.ndarray:
        brightness, red, blue = self._sample_smooth_noise(3, self._period)
        gains = (1 + self._exposure * brightness) * (1 + self._white_balance * np.array([red, 0, blue]))
        return np.rint(frame * gains.astype(np.float32)).clip(0, 255).astype(np.uint8)
