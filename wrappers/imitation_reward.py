"""Rewarding any learner with a discriminator's reward."""

import collections
import copy
import os
import pkgutil
from typing import Any

import gymnasium as gym
import numpy as np
from claifo_sb3.wrappers.base import Wrapper
from stable_baselines3.common.env_util import is_wrapped
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecMonitor, is_vecenv_wrapped


def _stack_observations(observations: list[Any]) -> Any:
    if isinstance(observations[0], dict):
        return {key: np.stack([observation[key] for observation in observations]) for key in observations[0]}
    return np.stack(observations)


def _select_observation(observations: Any, index: int) -> Any:
    return (
        {key: part[index] for key, part in observations.items()}
        if isinstance(observations, dict)
        else observations[index]
    )


class RewardSource:
    """What both wrappers share: the reward model, and each env's last few observations."""

    def __init__(self, space: gym.Space, envs: int, reward_model: Any, task_reward_weight: float, gamma: float) -> None:
        if not 0 <= gamma < 1:
            raise ValueError(f"gamma must be the learner's discount, from 0 to below 1, not {gamma}.")
        self.task_reward_weight, self.gamma = task_reward_weight, gamma
        self._space = space
        self._compute_rewards: Any = None
        self._history = [collections.deque[Any](maxlen=1) for _ in range(envs)]
        if isinstance(reward_model, str | os.PathLike):
            # The toolkit's one dependency on the learner, resolved at run time so that a YAML file can give a path.
            reward_model = pkgutil.resolve_name("claifo_sb3:RewardModel.load")(reward_model)
        if reward_model is not None:
            self.attach(reward_model)

    def attach(self, reward_model: Any) -> None:
        self._compute_rewards = reward_model.bind_observation_space(self._space)
        self._history = [collections.deque(past, self._compute_rewards.gap) for past in self._history]

    def start_episode(self, env: int, observation: Any) -> None:
        self._history[env].clear()
        self._history[env].append(copy.deepcopy(observation))

    def add_terminal_value(self, imitation: Any, absorbing: Any, terminated: Any) -> Any:
        """A terminal state repeats the absorbing reward forever, or a positive reward would teach never to finish."""
        return imitation + terminated * absorbing * self.gamma / (1 - self.gamma)

    def step(self, observations: list[Any], task: np.ndarray, terminated: np.ndarray, infos: list[dict]) -> np.ndarray:
        """Each env's reward. Its two parts are written into ``infos``."""
        imitation = absorbing = np.zeros(len(observations), np.float32)
        if self._compute_rewards is not None:
            imitation, absorbing = self._compute_rewards(
                _stack_observations([past[0] for past in self._history]), _stack_observations(observations)
            )
        for env, info in enumerate(infos):
            self._history[env].append(copy.deepcopy(observations[env]))
            info |= {"imitation_reward": float(imitation[env]), "task_reward": float(task[env])}
        rewards = self.add_terminal_value(imitation, absorbing, terminated)
        return rewards + self.task_reward_weight * task if self.task_reward_weight else rewards


class ImitationReward(Wrapper):
    """Replace the env's reward with the learned imitation reward, or add the two.

    ``info`` gains ``imitation_reward`` and ``task_reward``. A ``Monitor`` is put inside if there is none, so that
    episode statistics stay the true return. Given a ``VecEnv``, this makes a :class:`VecImitationReward`.

    :param reward_model: A ``RewardModel``, or its file, to use frozen. Without one, the imitation reward is 0 until
        a ``DiscriminatorCallback`` starts to train it.
    :param task_reward_weight: Weight of the env's own reward. At 0 it is replaced.
    :param gamma: The learner's discount, which sets the value of a terminal state. ``DiscriminatorCallback`` sets it.
    """

    def __new__(cls, env: Any, *args: Any, **kwargs: Any) -> Any:
        return VecImitationReward(env, *args, **kwargs) if isinstance(env, VecEnv) else super().__new__(cls)

    def __init__(
        self, env: gym.Env, reward_model: Any = None, task_reward_weight: float = 0.0, gamma: float = 0.99
    ) -> None:
        env = env if is_wrapped(env, Monitor) else TrueReturnMonitor(env)
        super().__init__(env, reward_model=reward_model, task_reward_weight=task_reward_weight, gamma=gamma)
        self.reward_source = RewardSource(env.observation_space, 1, reward_model, task_reward_weight, gamma)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self.reward_source.start_episode(0, observation)
        return observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, task, terminated, truncated, info = self.env.step(action)
        info = dict(info)
        rewards = self.reward_source.step([observation], np.array([task]), np.array([terminated]), [info])
        return observation, float(rewards[0]), terminated, truncated, info


class TrueReturnMonitor(Monitor, gym.utils.RecordConstructorArgs):
    """SB3's ``Monitor``, which alone cannot be rebuilt from a spec."""

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        Monitor.__init__(self, env)


class VecImitationReward(VecEnvWrapper):
    """:class:`ImitationReward` for a ``VecEnv``. It computes all rewards in one batch, in the main process."""

    def __init__(
        self, venv: VecEnv, reward_model: Any = None, task_reward_weight: float = 0.0, gamma: float = 0.99
    ) -> None:
        monitored = is_vecenv_wrapped(venv, VecMonitor) or venv.env_is_wrapped(Monitor)[0]
        super().__init__(venv if monitored else VecMonitor(venv))
        self.reward_source = RewardSource(
            self.observation_space, self.num_envs, reward_model, task_reward_weight, gamma
        )

    def reset(self) -> Any:
        observations = self.venv.reset()
        for env in range(self.num_envs):
            self.reward_source.start_episode(env, _select_observation(observations, env))
        return observations

    def step_wait(self) -> Any:
        observations, task, dones, infos = self.venv.step_wait()
        newest = [_select_observation(observations, env) for env in range(self.num_envs)]
        reached = [info["terminal_observation"] if dones[env] else newest[env] for env, info in enumerate(infos)]
        terminated = dones & ~np.array([info.get("TimeLimit.truncated", False) for info in infos])
        rewards = self.reward_source.step(reached, task, terminated, infos)
        for env in np.flatnonzero(dones):
            self.reward_source.start_episode(int(env), newest[env])
        return observations, rewards.astype(np.float32), dones, infos
