"""The duration of one agent step, for any stack of Gymnasium wrappers."""

import math
from collections.abc import Iterator
from numbers import Real
from typing import Any

import gymnasium as gym
from claifo_sb3.wrappers.action_repeat import ActionRepeat
from claifo_sb3.wrappers.base import get_simulator_env
from gymnasium.wrappers import AtariPreprocessing, RepeatAction

#: The rate that is assumed where an env or an array states none.
DEFAULT_FPS = 30


def _iterate_wrappers(env: gym.Env) -> Iterator[gym.Wrapper]:
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env


def _get_repeat_count(wrapper: gym.Wrapper) -> int:
    if isinstance(wrapper, RepeatAction):
        return wrapper.num_repeats
    if isinstance(wrapper, AtariPreprocessing):
        return wrapper.frame_skip
    return vars(wrapper).get("_skip", 1)  # Gymnasium's MaxAndSkipObservation and SB3's MaxAndSkipEnv


def _is_positive(value: Any) -> bool:
    return isinstance(value, Real) and 0 < float(value) < math.inf


def get_action_repeat(env: gym.Env) -> int:
    """The number of base env steps in one step of ``env``."""
    return int(math.prod(map(_get_repeat_count, _iterate_wrappers(env))))


def get_step_seconds(env: gym.Env) -> float | None:
    """The simulated duration of one step of ``env``, or ``None`` if the env does not state it.

    It is the base env's ``dt`` or ``tau`` times the action repeat. ``metadata["render_fps"]`` is a playback rate,
    and is used only for an env that has neither attribute.
    """
    simulator = get_simulator_env(env)
    for name in ("dt", "tau"):
        if _is_positive(seconds := getattr(simulator, name, None)):
            return float(seconds) * get_action_repeat(env)  # type: ignore[arg-type]
    if not _is_positive(fps := env.metadata.get("render_fps")):
        return None
    # ActionRepeat has already divided render_fps; other libraries' wrappers have not.
    external_wrappers = (wrapper for wrapper in _iterate_wrappers(env) if not isinstance(wrapper, ActionRepeat))
    return math.prod(map(_get_repeat_count, external_wrappers)) / float(fps)  # type: ignore[arg-type]
