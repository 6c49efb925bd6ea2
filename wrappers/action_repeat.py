"""Repeating each action for several steps."""

import gymnasium as gym
from claifo_sb3.wrappers.base import Wrapper
from claifo_sb3.wrappers.validation import require_positive_int
from gymnasium.wrappers import RepeatAction


class ActionRepeat(RepeatAction, Wrapper):
    """Gymnasium's ``RepeatAction``, which also divides ``metadata["render_fps"]`` by ``repeat``.

    :param repeat: The number of steps for which each action is repeated. Their rewards are summed.
    """

    def __init__(self, env: gym.Env, repeat: int = 2) -> None:
        Wrapper.__init__(self, env, repeat=repeat)
        RepeatAction.__init__(self, env, require_positive_int("action_repeat", repeat))
        self.action_repeat = self.num_repeats
        if env.metadata.get("render_fps"):
            self.metadata = {**env.metadata, "render_fps": env.metadata["render_fps"] / repeat}
