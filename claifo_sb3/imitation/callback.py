"""Imitation inside SB3's ``learn`` loop."""

from dataclasses import InitVar, dataclass, field
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

from claifo_sb3.buffers.replay import FrameReplayBuffer
from claifo_sb3.common.hyperparameters import Interval, check_values, declare, document_hyperparameters
from claifo_sb3.common.vec_env import get_step_rate
from claifo_sb3.imitation.hyperparameters import EXPERT_BATCH_SIZE, EXPERT_VIDEOS_METADATA, RewardHyperparameters
from claifo_sb3.imitation.reward_learner import RewardLearner
from claifo_sb3.imitation.reward_model import RewardModel
from claifo_sb3.imitation.sb3_adapter import StockAlgorithmAdapter
from claifo_sb3.learner.hyperparameters import LEARNING_RATE
from claifo_sb3.monitoring.diagnostics import Diagnostics

_STEPS_BETWEEN_LOGS = 500


@document_hyperparameters
@dataclass(kw_only=True, eq=False, repr=False)
class DiscriminatorCallback(RewardHyperparameters, BaseCallback):
    """Lets a stock SB3 or sb3-contrib algorithm imitate videos, in an env wrapped in ``ImitationReward``.

    It holds a :class:`~claifo_sb3.imitation.reward_learner.RewardLearner` and trains it on the algorithm's steps.
    Off-policy algorithms get rewards from the current discriminator whenever they sample, so none is stale.

    :param shared_learner: Set by ``CLAIfO``, whose own update trains that learner. The callback then only logs.
    """

    expert_videos: Any = field(default=None, kw_only=False, metadata=EXPERT_VIDEOS_METADATA)
    learning_rate: float = declare(5e-4, LEARNING_RATE, "The learning rate.")
    encoder_learning_rate: float | None = None
    full_rate_updates: int | None = None
    buffer_size: int = 20_000
    learning_starts: int = 500
    expert_batch_size: int | None = declare(
        None, EXPERT_BATCH_SIZE, "Expert pairs in an update. ``None`` is half of ``batch_size``."
    )
    gradient_penalty: float = 0.3
    train_freq: int = declare(8, Interval(1, integer=True), "Env steps between updates.")
    verbose: int = declare(0, None, "As in SB3.")
    shared_learner: InitVar[RewardLearner | None] = None

    def __post_init__(self, shared_learner: RewardLearner | None) -> None:
        BaseCallback.__init__(self, self.verbose)
        check_values(type(self), vars(self))
        self.expert_batch_size = self.expert_batch_size or self.batch_size // 2
        self.reward_learner = shared_learner or RewardLearner(self)
        self._adapter = None
        if shared_learner is None:
            self._adapter = StockAlgorithmAdapter(self.reward_learner, self.expert_videos, self.train_freq)

    @property
    def reward_model(self) -> RewardModel | None:
        """The reward being trained, or ``None`` before ``learning_starts``."""
        return self.reward_learner.reward_model

    def _on_training_start(self) -> None:
        if self._adapter is not None:
            self._adapter.attach(self.model, self.training_env)
        self._diagnostics, self._next_log_step = Diagnostics(self.logger, get_step_rate(self.training_env) or 20), 0

    def _on_step(self) -> bool:
        if self._adapter is None:
            return True
        self._adapter.process_step(self.locals)
        trainer = self._adapter.trainer
        if trainer is not None and trainer.runner is not None and self.num_timesteps >= self._next_log_step:
            self._next_log_step = self.num_timesteps + _STEPS_BETWEEN_LOGS
            metrics = trainer.runner.pop_metrics()
            for name, value in metrics.items():
                self.logger.record(name, value)
            self.log_diagnostics(self._adapter.replay, metrics)
        return True

    def log_diagnostics(self, replay: FrameReplayBuffer, metrics: dict[str, float]) -> None:
        """Log the video score, media and start separation, given the latest updates' ``metrics``."""
        learner, step = self.reward_learner, self.model.num_timesteps
        if not metrics or learner.video_score is None or learner.dataset is None:
            return
        self._diagnostics.log_video_score(step, learner.video_score, replay)
        self._diagnostics.log_media(
            step, replay.store, None if learner.alignment is None else learner.alignment.picture
        )
        if (reward_model := learner.reward_model) is not None:
            stores = (learner.dataset.stores[0], replay.store)
            self._diagnostics.log_start_separation(
                reward_model.compute_stored_rewards, *stores, metrics["discriminator/accuracy"]
            )
