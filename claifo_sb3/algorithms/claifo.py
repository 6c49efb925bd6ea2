"""C-LAIfO as an SB3 off-policy algorithm."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.type_aliases import GymEnv
from stable_baselines3.common.vec_env import VecEnv

from claifo_sb3.algorithms.base import PixelOffPolicyAlgorithm
from claifo_sb3.alignment import Alignment
from claifo_sb3.common.hyperparameters import document_hyperparameters
from claifo_sb3.imitation.callback import DiscriminatorCallback
from claifo_sb3.imitation.discriminators import Discriminator
from claifo_sb3.imitation.hyperparameters import EXPERT_VIDEOS_METADATA, RewardHyperparameters
from claifo_sb3.imitation.reward_learner import RewardLearner
from claifo_sb3.imitation.reward_model import RewardModel
from claifo_sb3.learner.video_labeler import VideoLabeler
from claifo_sb3.serialization.normalization import freeze_normalization
from claifo_sb3.serialization.schema import REWARD_LEARNER_KEYS


@document_hyperparameters
@dataclass(kw_only=True, eq=False, repr=False)
class CLAIfO(PixelOffPolicyAlgorithm, RewardHyperparameters):
    """Contrastive latent adversarial imitation from observations: learns control from videos alone.

    Paper: Giammarino, Queeney and Paschalidis, "Visually Robust Adversarial Imitation Learning from Videos with
    Contrastive Learning". The defaults differ from the paper's, which ``presets.PAPER`` gives.

    :param policy: ``"CnnPolicy"``, or ``"MultiInputPolicy"`` for Dict observations.
    :param env: An env, ``VecEnv`` or id that observes stacked frames and has continuous actions.
    """

    video_arguments: ClassVar[tuple[str, ...]] = ("expert_videos",)
    _component_keys: ClassVar[tuple[str, ...]] = tuple(REWARD_LEARNER_KEYS)

    expert_videos: Any = field(default=None, kw_only=False, metadata=EXPERT_VIDEOS_METADATA)
    task_reward_weight: float = 0.0

    def __post_init__(self, policy: Any, env: GymEnv | str | None, _init_setup_model: bool) -> None:
        super().__post_init__(policy, env, _init_setup_model=False)
        self.discriminator_callback = DiscriminatorCallback(shared_learner=RewardLearner(self))
        if _init_setup_model:
            assert self.env is not None, "The constructor needs an env. Use load() for a model without one."
            self._setup_model(self.reward_learner.load_videos(self._get_video_sources(), self.env).video_count)

    def make_discriminator(self) -> Discriminator:
        """The network that gives the reward. A baseline overrides this."""
        return self.reward_learner.make_latent_discriminator(self.policy.encoder.latent_dim)

    @property
    def reward_learner(self) -> RewardLearner:
        return self.discriminator_callback.reward_learner

    @property
    def alignment(self) -> Alignment | None:
        """The fitted map from the videos' appearance to the env's, once training has begun."""
        return self.reward_learner.alignment

    @property
    def reward_model(self) -> RewardModel:
        """The imitation reward, sharing this model's networks. Save it to use it frozen."""
        if (reward_model := self.reward_learner.reward_model) is None:
            raise AttributeError(f"{type(self).__name__} has no latent discriminator to make a reward model from.")
        return reward_model

    @property
    def has_video_score(self) -> bool:
        return self.reward_learner.video_score is not None

    def video_score(self, episodes: list[np.ndarray]) -> float:
        """How closely the agent's uint8 ``(T, H, W, 3)`` episodes follow the videos: 0 is random, 1 is the expert."""
        if self.reward_learner.video_score is None:
            raise ValueError("The video score needs the videos and the warm-up. Call learn() past learning_starts.")
        return self.reward_learner.video_score(episodes)

    def _get_video_sources(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.video_arguments}

    def _setup_imitation(self) -> RewardLearner:
        self.objectives.discriminator = discriminator = self.make_discriminator()
        self.reward_learner.attach_networks(self.policy.encoder, discriminator, self.n_steps)
        if self.policy.clones and not discriminator.reads_pixels:
            self.objectives.labeler = VideoLabeler(self.policy, self.discriminator_arch)
        elif self.cloning_weight:
            raise ValueError(
                f"cloning_weight={self.cloning_weight} needs the inverse model, which infers the actions, and a "
                "discriminator on latents. Use CLAIfO or LAIfO with inverse_weight above 0, or omit cloning_weight."
            )
        return self.reward_learner

    def _has_unbounded_reward(self) -> bool:
        return super()._has_unbounded_reward() or self.reward_form in ("log", "logit")

    def _prepare_learning(self, env: VecEnv) -> list[BaseCallback]:
        with freeze_normalization(self._vec_normalize_env):
            if self.reward_learner.attach_env(self._get_video_sources(), env, self.seed, self._n_updates):
                self._require_reset()
        return [self.discriminator_callback]

    def _log_update_metrics(self, metrics: dict[str, float]) -> None:
        assert self.replay_buffer is not None
        super()._log_update_metrics(metrics)
        self.discriminator_callback.log_diagnostics(self.replay_buffer, metrics)

    def _get_stored_values(self) -> dict[str, Any]:
        learner_values = {key: getattr(self.reward_learner, name) for key, name in REWARD_LEARNER_KEYS.items()}
        return super()._get_stored_values() | learner_values

    def _set_stored_values(self, values: dict[str, Any]) -> None:
        super()._set_stored_values({key: value for key, value in values.items() if key not in REWARD_LEARNER_KEYS})
        for key in values.keys() & REWARD_LEARNER_KEYS:
            setattr(self.reward_learner, REWARD_LEARNER_KEYS[key], values[key])

    def _get_run_state(self) -> dict[str, Any]:
        return super()._get_run_state() | {"random_episodes": self.reward_learner.random_episodes}

    def _set_run_state(self, run: dict[str, Any]) -> None:
        super()._set_run_state(run)
        self.reward_learner.random_episodes = run["random_episodes"]

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "discriminator_callback"]
