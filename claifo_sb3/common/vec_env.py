"""Helpers for SB3's ``VecEnv``."""

import contextlib
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecEnvWrapper

from claifo_sb3.common.observation_spec import ObservationSpec
from claifo_sb3.wrappers.action_repeat import ActionRepeat
from claifo_sb3.wrappers.timing import get_action_repeat, get_step_seconds


def as_vec_env(env: gym.Env | VecEnv) -> VecEnv:
    return env if isinstance(env, VecEnv) else DummyVecEnv([lambda: env])


@dataclass(frozen=True)
class StepTiming:
    """How an env's steps relate to time.

    :param step_rate: Agent steps per simulated second, or ``None`` if the env does not state it.
    :param action_repeat: Simulator steps in one agent step.
    :param render_fps: The rate at which recorders write simulator steps, which need not be real time.
    :param max_episode_steps: The time limit in simulator steps.
    """

    step_rate: float | None
    action_repeat: int
    render_fps: float | None
    max_episode_steps: int | None


def _get_attribute(env: VecEnv, name: str) -> Any:
    return env.get_attr(name, 0)[0] if env.has_attr(name) else None


def _get_timing_model(env: VecEnv) -> gym.Env:
    """The first env, or for envs in other processes a local stand-in with the same timing attributes."""
    if isinstance(env.unwrapped, DummyVecEnv):
        return env.unwrapped.envs[0]
    model: gym.Env = gym.Env()
    vars(model).update({name: _get_attribute(env, name) for name in ("dt", "tau")})
    model.metadata = {"render_fps": _get_render_fps(env)}
    repeat = math.prod(_get_attribute(env, name) or 1 for name in ("num_repeats", "_skip"))
    return gym.wrappers.RepeatAction(model, repeat)


def _get_render_fps(env: VecEnv) -> float | None:
    """The base env's ``render_fps``, before ``ActionRepeat`` divides it."""
    fps = env.get_attr("metadata", 0)[0].get("render_fps")
    repeat = _get_attribute(env, "action_repeat") if env.env_is_wrapped(ActionRepeat, 0)[0] else 1
    return fps * repeat if fps else None


def get_step_timing(env: VecEnv) -> StepTiming:
    model = _get_timing_model(env)
    seconds, repeat = get_step_seconds(model), get_action_repeat(model)
    limit = _get_attribute(env, "_max_episode_steps")
    # str() lists the wrappers from the outside in. A time limit outside the action repeat counts agent steps.
    if limit and re.search("TimeLimit<.*(Repeat|Skip)", env.env_method("__str__", indices=0)[0]):
        limit *= repeat
    step_rate = round(1 / seconds, 9) if seconds else None
    return StepTiming(step_rate, repeat, _get_render_fps(env), limit)


def get_step_rate(env: VecEnv) -> float | None:
    """Agent steps per simulated second, or ``None`` if the env does not state it."""
    return get_step_timing(env).step_rate


@contextlib.contextmanager
def preserve_seeds(env: VecEnv) -> Iterator[None]:
    """Keep the seeds from ``env.seed()``, which a reset consumes, for the first reset after this context."""
    seeds = list(env.unwrapped._seeds)
    try:
        yield
    finally:
        env.unwrapped._seeds = seeds


def get_render_aspect_ratio(env: VecEnv) -> float | None:
    """The width over height of ``render()``, or ``None`` if it returns no frames. This resets the env."""
    if env.render_mode != "rgb_array":
        return None
    with preserve_seeds(env):
        env.reset()
    height, width = env.env_method("render", indices=0)[0].shape[:2]
    return width / height


class VecFrameRecorder(VecEnvWrapper):
    """Records the frames that the envs have observed since the last ``reset()``, by episode."""

    def __init__(self, venv: VecEnv) -> None:
        super().__init__(venv)
        self._spec = ObservationSpec.from_env(venv)
        self._finished: list[np.ndarray] = []
        self._running: list[list[np.ndarray]] = []

    def reset(self) -> Any:
        observations = self.venv.reset()
        self._finished, self._running = [], [[frame.copy()] for frame in self._spec.get_newest_frames(observations)]
        return observations

    def step_wait(self) -> Any:
        observations, rewards, dones, infos = self.venv.step_wait()
        for index, frame in enumerate(self._spec.get_newest_frames(observations)):
            if dones[index]:
                self._finished.append(np.stack(self._running[index]))
                self._running[index] = []
            self._running[index].append(frame.copy())
        return observations, rewards, dones, infos

    @property
    def episodes(self) -> list[np.ndarray]:
        return self._finished or [np.stack(frames) for frames in self._running]
