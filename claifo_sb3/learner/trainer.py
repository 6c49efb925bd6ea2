"""Sets up and takes updates, for the algorithms and for a reward that trains beside a stock SB3 algorithm."""

from concurrent.futures import Executor
from typing import Protocol

import numpy as np
import torch
from stable_baselines3.common.vec_env import VecNormalize

from claifo_sb3.buffers.frame_store import CachedInputs, FrameStore, StackPairs
from claifo_sb3.buffers.replay import FrameReplayBuffer
from claifo_sb3.common.muon import Muon
from claifo_sb3.learner import augmentations
from claifo_sb3.learner.augmentations import Augmentation
from claifo_sb3.learner.control import Control
from claifo_sb3.learner.encoder import ContrastiveExtractor, Encoder
from claifo_sb3.learner.flow import compute_coarse_flow
from claifo_sb3.learner.hyperparameters import UpdateHyperparameters
from claifo_sb3.learner.optimizers import get_lr_decay_factor, make_optimizer
from claifo_sb3.learner.policy import CLAIfOPolicy
from claifo_sb3.learner.runner import Batch, UpdateRunner, get_compute_dtype
from claifo_sb3.learner.update import DiscriminatorLoss, Objectives, Update

_CALIBRATION_FRAMES = 500
# InfoNCE fills the latent with pose at the cost of velocity, so it gets little weight where little mismatch is left.
_ALIGNED_CONTRASTIVE_WEIGHT = 0.1
_ALIGNED_CLONING_WEIGHT = 0.3


class Imitation(Protocol):
    """What the update needs of :class:`~claifo_sb3.imitation.reward_learner.RewardLearner`."""

    #: Noise as strong as the residual of an accepted alignment, or ``None`` without one.
    residual_noise: Augmentation | None

    @property
    def learning_rate(self) -> float | None: ...

    @property
    def has_user_augmentation(self) -> bool: ...

    @property
    def reads_flow(self) -> bool: ...

    @property
    def aligned_videos(self) -> FrameStore | None: ...

    def prepare(self, replay: FrameReplayBuffer, update_count: int) -> bool: ...

    def make_loss(self, augment: Augmentation | None) -> DiscriminatorLoss: ...

    def sample_videos(
        self, replay: FrameReplayBuffer, batch_size: int, rng: np.random.Generator
    ) -> list[StackPairs]: ...


class Trainer:
    """Owns the optimizers. It calibrates the networks and builds the update once replay holds the warm-up's frames."""

    def __init__(
        self,
        settings: UpdateHyperparameters,
        encoder: Encoder,
        objectives: Objectives,
        control: Control | None,
        imitation: Imitation | None,
    ) -> None:
        self.settings, self.objectives, self.control, self.imitation = settings, objectives, control, imitation
        self.encoders = [encoder] if control is None else control.policy.get_encoders()
        self.device = encoder.gain.device
        uses_muon = settings.encoder_learning_rate is not None
        matrices = [matrix for each in self.encoders if uses_muon for matrix in each.get_weight_matrices()]
        self.encoder_optimizer = Muon(matrices)
        self.optimizer = make_optimizer(
            (encoder if control is None else control.policy, objectives),
            objectives.discriminator,
            self.device,
            matrices,
            torch.optim.Adam if control is None else control.policy.optimizer_class,
            {} if control is None else control.policy.optimizer_kwargs,
        )
        #: ``None`` until the first update, and whenever the update must be rebuilt.
        self.runner: UpdateRunner | None = None
        # Graphs and compiled code manage the global generator's state themselves.
        self._is_eager = self.device.type == "cpu" and not settings.compile_update
        self._prefetched: dict[tuple[object, ...], Batch] = {}

    def get_learning_rates(self, base_rate: float, update_count: int) -> list[float]:
        """The rates of most networks, of the discriminator and of the encoder's matrices."""
        discriminator_rate = None if self.imitation is None else self.imitation.learning_rate
        rates = [base_rate, base_rate if discriminator_rate is None else discriminator_rate]
        factor = get_lr_decay_factor(update_count, self.settings.full_rate_updates)
        return [factor * rate for rate in (*rates, self.settings.encoder_learning_rate or 0.0)]

    @property
    def _has_user_augmentation(self) -> bool:
        imitation = self.imitation
        return callable(self.settings.augmentation) or (imitation is not None and imitation.has_user_augmentation)

    @property
    def is_thread_safe(self) -> bool:
        """Whether gradients can be computed in another thread while the policy acts.

        A user's code may draw from a global generator, or depend on the training mode, which acting switches off.
        """
        has_builtin_encoders = all(type(encoder.extractor) is ContrastiveExtractor for encoder in self.encoders)
        has_builtin_policy = self.control is None or type(self.control.policy) is CLAIfOPolicy
        return self._is_eager and has_builtin_encoders and has_builtin_policy and not self._has_user_augmentation

    @property
    def has_started_update(self) -> bool:
        return self.runner is not None and self.runner.is_started

    def start_update(
        self,
        replay: FrameReplayBuffer,
        batch_size: int,
        update_count: int,
        noise_std: float = 0.0,
        vec_normalize: VecNormalize | None = None,
        executor: Executor | None = None,
    ) -> None:
        """Sample the next update's batch. ``update_count`` is the number of earlier updates."""
        if not update_count and self.settings.normalization == "background":
            for encoder, store in zip(self.encoders, replay.stores, strict=False):
                encoder.calibrate(store.get_evenly_spaced_frames(_CALIBRATION_FRAMES))
        videos_changed = self.imitation is not None and self.imitation.prepare(replay, update_count)
        if videos_changed or self.runner is None:
            self._prepare_moments(replay.store, update_count)
            self.runner = self._make_runner()
        replay.store.cached_inputs = self._get_cached_inputs()
        prefetched, self._prefetched = self._prefetched, {}
        batch = prefetched.get(self._get_batch_key(replay, batch_size, update_count))
        self.runner.start(
            batch or self._sample_batch(replay, batch_size, update_count, vec_normalize), noise_std, executor
        )

    def prefetch_batch(
        self, replay: FrameReplayBuffer, batch_size: int, update_count: int, vec_normalize: VecNormalize | None
    ) -> None:
        """Make the batch and the views that :meth:`start_update` would, while the previous update still runs."""
        assert self.runner is not None
        batch = self.runner.add_views(self._sample_batch(replay, batch_size, update_count, vec_normalize))
        self._prefetched = {self._get_batch_key(replay, batch_size, update_count): batch}

    def _get_batch_key(self, replay: FrameReplayBuffer, batch_size: int, update_count: int) -> tuple[object, ...]:
        """What a batch depends on. A callback may change any of it between two rollouts."""
        rng_value = replay.derive_rng(update_count).random()
        return self.runner, replay.store, replay.steps_added, batch_size, rng_value

    def _sample_batch(
        self, replay: FrameReplayBuffer, batch_size: int, update_count: int, vec_normalize: VecNormalize | None
    ) -> Batch:
        rng = replay.derive_rng(update_count)  # so that a prefetched batch adds no state to a checkpoint
        videos = [] if self.imitation is None else self.imitation.sample_videos(replay, batch_size, rng)
        agent = replay.sample_transitions(batch_size, vec_normalize, rng)
        return Batch(agent, videos, int(rng.integers(2**62)) if self._is_eager else None)

    def finish_update(self, update_count: int, base_rate: float) -> UpdateRunner:
        """Take the optimizer step of the update that was started."""
        assert self.runner is not None
        self.runner.finish(self.get_learning_rates(base_rate, update_count))
        return self.runner

    def cancel_update(self) -> None:
        if self.runner is not None:
            self.runner.cancel()

    def _prepare_moments(self, agent: FrameStore, update_count: int) -> None:
        """Without an alignment they stay 0, because they would show the videos' colors.

        ``set_parameters`` brings the palette that its weights were trained with, which outdates the cached moments.
        """
        videos = None if self.imitation is None else self.imitation.aligned_videos
        if (moments := self.encoders[0].moments) is None or videos is None:
            return
        if not update_count and not moments.gain.any():
            stores = (agent, videos)
            moments.calibrate(*(each.gather_stacks(each.get_evenly_spaced_ids(_CALIBRATION_FRAMES)) for each in stores))
        agent.clear_features()
        videos.clear_features()

    def _get_cached_inputs(self) -> CachedInputs:
        policy_reads_flow = self.control is not None and self.control.policy.flow
        reads_flow = policy_reads_flow or (self.imitation is not None and self.imitation.reads_flow)
        return CachedInputs(self.encoders[0].get_frozen_embedding(), compute_coarse_flow if reads_flow else None)

    def _get_cloning_weight(self, is_aligned: bool) -> float:
        if self.control is None or self.objectives.labeler is None:
            return 0.0
        if (weight := self.control.settings.cloning_weight) is not None:
            return weight
        # The inverse model knows only the env's appearance, so it would mislabel videos that are not aligned.
        return _ALIGNED_CLONING_WEIGHT if is_aligned else 0.0

    def _make_runner(self) -> UpdateRunner:
        settings, imitation = self.settings, self.imitation
        residual_noise = None if imitation is None else imitation.residual_noise
        if settings.augmentation != "auto":
            augment = augmentations.find_augmentation(settings.augmentation)
        else:  # no stronger than measured: more would also hide low-contrast cues, such as a moving floor
            augment = residual_noise or augmentations.distort_colors
        if (contrastive_weight := settings.contrastive_weight) is None:
            contrastive_weight = 1.0 if residual_noise is None else _ALIGNED_CONTRASTIVE_WEIGHT
        update = Update(
            settings,
            self.encoders[0],
            self.objectives,
            self.control,
            None if imitation is None else imitation.make_loss(augment),
            augment,
            contrastive_weight,
            self._get_cloning_weight(residual_noise is not None),
            get_compute_dtype(settings.precision, self.device),
        )
        # A user's function may run on the host, which a captured graph would silently skip.
        captures = settings.cuda_graph and not self._has_user_augmentation
        return UpdateRunner(update, (self.optimizer, self.encoder_optimizer), settings.compile_update, captures)
