"""The RNG states that a resumed run needs, the envs' included."""

import copy
import random
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.vec_env import VecEnv

_ENV_RNG_NAMES = ("np_random", "look_random")


def get_global_state(device: torch.device) -> dict[str, Any]:
    state = {"python": random.getstate(), "numpy": np.random.get_state(legacy=False), "torch": torch.get_rng_state()}
    return state | ({"cuda": torch.cuda.get_rng_state(device)} if device.type == "cuda" else {})


def set_global_state(state: dict[str, Any], device: torch.device) -> None:
    random.setstate(state["python"])
    np.random.set_state(state["numpy"])
    torch.set_rng_state(state["torch"])
    if device.type == "cuda" and "cuda" in state:
        torch.cuda.set_rng_state(state["cuda"], device)


class EnvRngTracker:
    """Remembers each env's generators as they were before its latest reset.

    A ``VecEnv`` resets by itself as an episode ends, so that moment cannot be observed. But an env that draws only
    at reset still had the state that its reset before left.
    """

    def __init__(self, env: VecEnv) -> None:
        self._env = env
        self._names = [name for name in _ENV_RNG_NAMES if env.has_attr(name)]
        self._after_reset = [self._copy_generators(index) for index in range(env.num_envs)]
        self.before_reset = self._after_reset.copy()

    def _copy_generators(self, index: int) -> dict[str, Any]:
        return {name: copy.deepcopy(self._env.get_attr(name, index)[0]) for name in self._names}

    def record_reset(self, index: int) -> None:
        self.before_reset[index], self._after_reset[index] = self._after_reset[index], self._copy_generators(index)

    def repeat_reset(self, before_reset: list[dict[str, Any]]) -> Any:
        """Reset the envs into the episodes that they had begun when ``before_reset`` was saved."""
        self._env.reset()  # uses up any pending seed
        for index, generators in enumerate(before_reset[: self._env.num_envs]):
            for name, generator in generators.items():
                self._env.env_method("set_wrapper_attr", name, copy.deepcopy(generator), indices=index)
            self.before_reset[index] = generators
        observations = self._env.reset()
        self._after_reset = [self._copy_generators(index) for index in range(self._env.num_envs)]
        return observations
