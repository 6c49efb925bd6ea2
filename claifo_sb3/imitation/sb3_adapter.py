"""Connects a ``RewardLearner`` to a stock SB3 algorithm. Every use of that algorithm's internals is here.

SB3 has no public way to reset the env from a callback, to change the reward that it is about to store, or to relabel
a sampled batch. So this module sets ``model._last_obs``, edits the ``rewards`` array of ``collect_rollouts`` in place,
and replaces the replay buffer's ``sample`` method.
"""

import functools
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.buffers import DictReplayBuffer, ReplayBuffer
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecEnvWrapper, VecMonitor

from claifo_sb3.buffers.replay import FrameReplayBuffer
from claifo_sb3.common.observation_spec import ObservationSpec, check_action_space
from claifo_sb3.imitation.reward_learner import RewardLearner
from claifo_sb3.learner.encoder import Encoder, make_patch_layers
from claifo_sb3.learner.hyperparameters import resolve_defaults
from claifo_sb3.learner.trainer import Trainer
from claifo_sb3.learner.update import Objectives
from claifo_sb3.wrappers.imitation_reward import ImitationReward, RewardSource, VecImitationReward


class StockAlgorithmAdapter:
    """Keeps a frame replay of the algorithm's steps, trains the reward on it, and gives the algorithm that reward.

    :param train_freq: Env steps between updates.
    """

    replay: FrameReplayBuffer

    def __init__(self, reward_learner: RewardLearner, expert_videos: Any, train_freq: int) -> None:
        self.reward_learner, self._expert_videos, self._train_freq = reward_learner, expert_videos, train_freq
        self.trainer: Trainer | None = None
        self._update_count = self._next_update_step = 0

    def attach(self, model: Any, env: VecEnv) -> None:
        """Call at the start of each ``learn``."""
        buffer = getattr(model, "replay_buffer", None)
        _check_replay_buffer(model, buffer)
        if isinstance(env.action_space, spaces.Box):
            check_action_space(env.action_space)
        self._model, self._has_replay, self._sources = model, buffer is not None, _find_reward_sources(env)
        learner, settings, spec = self.reward_learner, self.reward_learner.settings, ObservationSpec.from_env(env)
        if learner.attach_env({"expert_videos": self._expert_videos}, env, model.seed, self._update_count):
            model._last_obs = env.reset()
            assert learner.dataset is not None
            resolve_defaults(settings, spec.size, learner.dataset.video_count, has_task_reward=False)
            action_space = spaces.Box(-1, 1, (spaces.flatdim(env.action_space),))
            self.replay = FrameReplayBuffer(
                settings.buffer_size,
                env.observation_space,
                action_space,
                model.device,
                env.num_envs,
                seed=model.seed,
                stack_size=spec.frames,
            )
            self._next_update_step = 0
        self.replay.truncate_episodes()
        for source in self._sources:
            source.gamma = model.gamma
        self._share_reward_model()
        if buffer is not None:
            buffer.sample = _RelabelingSampler(buffer, learner, spec, self._sources[0])

    def _share_reward_model(self) -> None:
        if (reward_model := self.reward_learner.reward_model) is not None:
            for source in self._sources:
                source.attach(reward_model)

    def process_step(self, rollout_locals: dict[str, Any]) -> None:
        """Store the step that ``collect_rollouts`` has just taken, and run the updates that are due."""
        infos, dones = rollout_locals["infos"], rollout_locals["dones"]
        next_observations = {key: part.copy() for key, part in _as_dict(rollout_locals["new_obs"]).items()}
        for env in np.flatnonzero(dones):
            for key, part in _as_dict(infos[env]["terminal_observation"]).items():
                next_observations[key][env] = part
        actions = _scale_actions(rollout_locals["actions"], self._model.action_space)
        next_observations = next_observations.get(None, next_observations)
        self.replay.add(self._model._last_obs, next_observations, actions, np.zeros(len(dones)), dones, infos)
        if self._has_replay:  # it stores the task's part alone, and _RelabelingSampler adds the other
            weight = self._sources[0].task_reward_weight
            rollout_locals["rewards"][:] = [weight * info["task_reward"] if weight else 0 for info in infos]
        if self.replay.has_min_steps(self.reward_learner.settings.learning_starts):
            self._run_due_updates()

    def _run_due_updates(self) -> None:
        settings: Any = self.reward_learner.settings
        self.trainer = self.trainer or self._make_trainer()
        self._next_update_step = self._next_update_step or self.replay.steps_added
        while self._next_update_step <= self.replay.steps_added:
            self.trainer.start_update(self.replay, settings.batch_size, self._update_count)
            self.trainer.finish_update(self._update_count, settings.learning_rate).check_finite()
            self._update_count += 1
            self._next_update_step += self._train_freq

    def _make_trainer(self) -> Trainer:
        learner, replay = self.reward_learner, self.replay
        encoder = Encoder(replay.observation_spec.pixel_space, layers=make_patch_layers(learner.settings.patch_size))
        encoder.to(replay.device)
        discriminator = learner.make_latent_discriminator(encoder.latent_dim)
        objectives = Objectives(learner.settings, encoder, replay.action_dim)
        objectives.discriminator = discriminator
        learner.attach_networks(encoder, discriminator, gap=1)
        self._share_reward_model()
        return Trainer(learner.settings, encoder, objectives.to(replay.device), None, learner)


class _RelabelingSampler:
    """Replaces a stock replay buffer's ``sample``, adding the current imitation reward to each batch."""

    def __init__(self, buffer: Any, learner: RewardLearner, spec: ObservationSpec, source: RewardSource) -> None:
        self._buffer, self._learner, self._spec, self._source = buffer, learner, spec, source

    def __call__(self, batch_size: int, env: Any = None) -> Any:
        batch = type(self._buffer).sample(self._buffer, batch_size, env=env)
        if (reward_model := self._learner.reward_model) is None:
            return batch
        stacks = map(self._spec.get_stacks, (batch.observations, batch.next_observations))
        imitation, absorbing = (rewards[:, None] for rewards in reward_model.compute_reward_terms(*stacks))
        return batch._replace(
            rewards=batch.rewards + self._source.add_terminal_value(imitation, absorbing, batch.dones)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # A buffer that is saved in mid-run gets its own method back, without the reward learner.
        return functools.partial, (type(self._buffer).sample, self._buffer)


def _as_dict(observations: Any) -> dict[Any, Any]:
    return observations if isinstance(observations, dict) else {None: observations}


def _scale_actions(actions: np.ndarray, space: spaces.Space) -> np.ndarray:
    """The inverse model's targets, in -1..1. Discrete actions become one-hot vectors."""
    if isinstance(space, spaces.Box):
        return (2 * (actions - space.low) / (space.high - space.low) - 1).clip(-1, 1)
    return 2.0 * np.array([spaces.flatten(space, action) for action in actions]) - 1


def _check_replay_buffer(model: Any, buffer: Any) -> None:
    if isinstance(buffer, FrameReplayBuffer):
        raise ValueError(f"{type(model).__name__} takes no DiscriminatorCallback. Pass the videos to CLAIfO itself.")
    if buffer is not None and type(buffer) not in (ReplayBuffer, DictReplayBuffer):
        raise ValueError(
            f"Rewards in a {type(buffer).__name__} cannot be relabeled, so they would go stale. "
            "Use n_steps=1 and the default replay buffer, or use CLAIfO."
        )
    if buffer is not None and (normalizer := model.get_vec_normalize_env()) is not None and normalizer.norm_reward:
        raise ValueError("VecNormalize would scale rewards by statistics of stale ones. Pass norm_reward=False.")


def _find_reward_sources(env: VecEnv) -> list[RewardSource]:
    """Those of the ``ImitationReward`` wrappers in ``env``, which must not have a monitor outside them."""
    vec_layers: list[Any] = [env]
    while isinstance(vec_layers[-1], VecEnvWrapper):
        vec_layers.append(vec_layers[-1].venv)
    sources: list[RewardSource] = []
    for inner_env in vec_layers[-1].envs if isinstance(vec_layers[-1], DummyVecEnv) else [None]:
        layers: list[Any] = [*vec_layers, inner_env]
        while isinstance(layers[-1], gym.Wrapper):
            layers.append(layers[-1].env)
        indices = [i for i, layer in enumerate(layers) if isinstance(layer, ImitationReward | VecImitationReward)]
        if not indices:
            raise ValueError(
                "DiscriminatorCallback found no ImitationReward in this process. Wrap the env, or the whole VecEnv "
                "if it has worker processes: ImitationReward(env)."
            )
        if any(isinstance(layer, Monitor | VecMonitor) for layer in layers[: indices[0]]):
            raise ValueError(
                "A Monitor outside ImitationReward would report the learned reward as the true return. "
                "Wrap the whole VecEnv instead: ImitationReward(make_vec_env(...))."
            )
        if layers[indices[0]].reward_source not in sources:
            sources.append(layers[indices[0]].reward_source)
    return sources
