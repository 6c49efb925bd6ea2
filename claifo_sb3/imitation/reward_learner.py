"""The owner of imitation: probing, alignment, calibration, expert sampling and the discriminator's loss."""

import warnings
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from claifo_sb3.alignment import Alignment, fit_alignment
from claifo_sb3.alignment.probe import PROBE_RESETS, PROBE_STEPS, AgentFrames, collect_agent_frames
from claifo_sb3.buffers.frame_store import FrameStore, StackPairs
from claifo_sb3.buffers.replay import FrameReplayBuffer
from claifo_sb3.imitation.discriminator_loss import EncodingDiscriminatorLoss
from claifo_sb3.imitation.discriminators import Discriminator, LatentDiscriminator
from claifo_sb3.imitation.env_sampling import collect_random_episodes, compute_env_signature, matches_env_signature
from claifo_sb3.imitation.expert_dataset import ExpertDataset
from claifo_sb3.imitation.hyperparameters import RewardHyperparameters
from claifo_sb3.imitation.motion_weights import compute_motion_weights, measure_motion
from claifo_sb3.imitation.reward_model import RewardModel
from claifo_sb3.learner.augmentations import Augmentation, SmoothNoise, find_augmentation
from claifo_sb3.learner.encoder import Encoder
from claifo_sb3.learner.update import DiscriminatorLoss
from claifo_sb3.monitoring.video_score import VideoScore

_MAX_RANDOM_FRAMES = 5000


class RewardLearner:
    """Learns the imitation reward, for ``CLAIfO`` and for stock SB3 algorithms alike.

    Its caller supplies networks with :meth:`attach_networks`, and calls :meth:`attach_env` before each ``learn``.
    A :class:`~claifo_sb3.learner.trainer.Trainer` then calls :meth:`prepare` and :meth:`sample_videos` for each update.
    """

    def __init__(self, settings: RewardHyperparameters) -> None:
        self.settings = settings
        self.dataset: ExpertDataset | None = None
        #: The map from the videos' appearance to the env's, with the videos and the env that it was fitted to.
        self.alignment: Alignment | None = None
        self.video_fingerprint: int | None = None
        self.env_signature: np.ndarray | None = None
        #: Whether the env pads an episode's first stack with zeros.
        self.blank_padding = False
        #: Episodes of random actions, which set the video score's zero.
        self.random_episodes: list[np.ndarray] | None = None
        self.video_score: VideoScore | None = None
        self.residual_noise: Augmentation | None = None
        self._networks: tuple[Encoder, Discriminator, int] | None = None
        self._attached_dataset: ExpertDataset | None = None
        self._agent_frames: AgentFrames | None = None
        self._has_new_videos = False
        self._seed = 0

    @property
    def learning_rate(self) -> float | None:
        return self.settings.discriminator_learning_rate

    @property
    def has_user_augmentation(self) -> bool:
        return callable(self.settings.augment_discriminator)

    @property
    def reads_flow(self) -> bool:
        return self._networks is not None and self._networks[1].reads_flow

    @property
    def aligned_videos(self) -> FrameStore | None:
        """The expert's frames, once an alignment has been accepted."""
        return None if self.dataset is None or self.residual_noise is None else self.dataset.stores[0]

    @property
    def reward_model(self) -> RewardModel | None:
        """The reward, sharing the networks being trained. ``None`` without a latent discriminator."""
        if self._networks is None or not isinstance(self._networks[1], LatentDiscriminator):
            return None
        return RewardModel(self._networks[0], self._networks[1], self._networks[2], self.blank_padding, self.alignment)

    def make_latent_discriminator(self, latent_dim: int) -> LatentDiscriminator:
        settings = self.settings
        options = (settings.reward_form, settings.gradient_penalty, settings.penalty_form, settings.discriminator_flow)
        return LatentDiscriminator(latent_dim, settings.discriminator_arch, *options)

    def attach_networks(self, encoder: Encoder, discriminator: Discriminator, gap: int) -> None:
        """``gap`` is the number of steps between the two stacks of a pair."""
        self._networks = (encoder, discriminator, gap)

    def load_videos(self, sources: dict[str, Any], env: VecEnv) -> ExpertDataset:
        """Load the videos, unless those sources are already loaded for this env."""
        if self.dataset is None or not self.dataset.is_loaded_from(sources, env):
            for name in (name for name, source in sources.items() if source is None):
                raise ValueError(
                    f"Imitation needs {name}. Pass a file, directory, glob or array as {name}= to the constructor, or "
                    "to load() to train a saved model further."
                )
            if self.dataset is not None and self.dataset.env is not env:
                self.random_episodes = None
            self.dataset, self.video_score = ExpertDataset(sources, env), None
        return self.dataset

    def attach_env(self, sources: dict[str, Any], env: VecEnv, seed: int | None, update_count: int) -> bool:
        """Discard what was derived from other videos or another env, and sample this env for what must be derived.

        :return: Whether the env was used, and so must be reset.
        """
        if (dataset := self.load_videos(sources, env)) is self._attached_dataset:
            return False
        self._seed, settings = seed or 0, self.settings
        if self.video_fingerprint not in (None, dataset.fingerprint):
            warnings.warn(
                "expert_videos gives other frames than those that this model was trained on: the videos or the env's "
                "step rate changed. Training follows the new frames, and earlier video scores do not compare.",
                stacklevel=2,
            )
            self.alignment, self._has_new_videos = None, True
        self.video_fingerprint = dataset.fingerprint
        aligns = settings.augmentation == "auto" if settings.align is None else settings.align
        if not aligns:
            self.alignment = None
        elif self.alignment is not None and (
            self.env_signature is None or not matches_env_signature(env, self.env_signature)
        ):
            self.alignment = self.random_episodes = None
        self._agent_frames = collect_agent_frames(env, self._seed) if aligns and self.alignment is None else None
        if self.random_episodes is None and update_count:
            self.random_episodes = collect_random_episodes(env, self._seed)
        self._attached_dataset = dataset
        return True

    def prepare(self, replay: FrameReplayBuffer, update_count: int) -> bool:
        """Align and stack the videos if that is due, and return whether it was."""
        assert self.dataset is not None and self._networks is not None
        dataset, interval = self.dataset, self.settings.realign_every
        if self._agent_frames is not None:
            self._fit_first_alignment(dataset, self._agent_frames)
        elif interval and update_count and not update_count % interval and self._refit_alignment(dataset, replay.store):
            dataset.stores = []
        if dataset.stores:
            return False
        self.blank_padding = replay.blank_padding
        if self.random_episodes is None:
            self.random_episodes = replay.store.get_first_episodes(_MAX_RANDOM_FRAMES)
        random = FrameStore.from_episodes(
            self.random_episodes, replay.store.stack_size, self.blank_padding, replay.device
        )
        dataset.build_stores(replay, self.alignment, random, keep_videos=bool(interval))
        if moving_fraction := self.settings.moving_fraction:
            dataset.stores[0].start_cdf = compute_motion_weights(
                measure_motion(dataset.stores[0]), moving_fraction
            ).cumsum()
        self.video_score, self.residual_noise = VideoScore(dataset.stores[0], random), None
        if self.alignment is not None and self.alignment.accepted:
            covariance_root = self.alignment.get_noise_covariance_root()
            self.residual_noise = SmoothNoise(covariance_root, replay.observation_spec.size, replay.device)
        if not update_count or self._has_new_videos:
            self._networks[1].calibrate(dataset.stores[0], replay.store)
            self._has_new_videos = False
        return True

    def _fit_first_alignment(self, dataset: ExpertDataset, agent_frames: AgentFrames) -> None:
        episodes = dataset.get_episodes()
        self.alignment = alignment = fit_alignment(episodes, agent_frames, self._seed)
        self.env_signature, self._agent_frames = compute_env_signature(agent_frames.resets), None
        if not alignment.accepted:
            warnings.warn(
                f"Appearance alignment was rejected. {alignment.reason} Training relies on augmentation alone, which "
                "is much slower. `claifo inspect` shows the difference.",
                stacklevel=2,
            )
            return
        for message in alignment.get_problems():
            warnings.warn(f"{message} `claifo inspect` shows the difference.", stacklevel=2)
        if alignment.unfit_looks:
            names = [
                name
                for name, frames in zip(dataset.videos.names, episodes, strict=True)
                if alignment.is_excluded(frames)
            ]
            warnings.warn(f"{alignment.reason} Record these again or remove them: {', '.join(names)}.", stacklevel=2)

    def _refit_alignment(self, dataset: ExpertDataset, agent: FrameStore) -> bool:
        """Fit to the frames in replay. The result is kept unless it excludes another video or changes the framing."""
        start_ids = agent.get_episode_start_ids()[-PROBE_RESETS:]
        # A patch map has already learned from poses that the agent had not reached, and replay has no poses.
        if self.alignment is None or self.alignment.has_patch_map or not len(start_ids):
            return False
        frames = AgentFrames(agent.get_frames(start_ids), agent.get_evenly_spaced_frames(PROBE_RESETS * PROBE_STEPS))
        alignment = fit_alignment(dataset.get_episodes(), frames, self._seed)
        has_same_framing = (alignment.framing is None) == (self.alignment.framing is None)
        excludes_no_other = set(alignment.unfit_looks) <= set(self.alignment.unfit_looks)
        is_kept = alignment.accepted and has_same_framing and excludes_no_other
        if is_kept:
            self.alignment = alignment
        return is_kept

    def sample_videos(
        self, replay: FrameReplayBuffer, batch_size: int, rng: np.random.Generator | None = None
    ) -> list[StackPairs]:
        assert self.dataset is not None
        return self.dataset.sample_pairs(self.settings.expert_batch_size or batch_size, replay, rng or replay.rng)

    def make_loss(self, augment: Augmentation | None) -> DiscriminatorLoss:
        """The discriminator's part of an update whose other losses use ``augment``."""
        assert self._networks is not None
        choice = self.settings.augment_discriminator
        if choice == "auto":
            choice = augment is self.residual_noise
        if not isinstance(choice, bool):
            augment = find_augmentation(choice)
        return EncodingDiscriminatorLoss(self._networks[1], None if choice is False else augment)
