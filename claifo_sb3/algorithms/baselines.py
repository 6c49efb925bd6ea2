"""The paper's baselines. Each changes some defaults of :class:`CLAIfO` and may swap its discriminator.

They keep this package's network sizes and input scaling, so that comparisons are of methods. ``presets`` has the
published sizes.
"""

from dataclasses import dataclass, field
from typing import Any, ClassVar

from claifo_sb3.algorithms.base import PixelOffPolicyAlgorithm
from claifo_sb3.algorithms.claifo import CLAIfO
from claifo_sb3.common.hyperparameters import check_layer_widths, declare, document_hyperparameters, make_metadata
from claifo_sb3.imitation.discriminators import Discriminator
from claifo_sb3.imitation.disentangled_discriminator import DisentangledDiscriminator
from claifo_sb3.imitation.hyperparameters import RewardHyperparameters
from claifo_sb3.imitation.patch_discriminator import PatchDiscriminator


@document_hyperparameters
@dataclass(kw_only=True, eq=False, repr=False)
class LAIfO(CLAIfO):
    """Adversarial imitation in the critics' latent space. ``augmentation`` reaches critics and discriminator alike."""

    augmentation: Any = None
    augment_discriminator: Any = True
    contrastive_loss: str | None = None
    inverse_weight: float = 0.0
    moving_fraction: float = 0.0
    discriminator_flow: bool = False
    policy_flow: bool = False


@document_hyperparameters
@dataclass(kw_only=True, eq=False, repr=False)
class PatchAIL(LAIfO):
    """Adversarial imitation with a discriminator over patches of pixels."""

    patch_filters: tuple[int, ...] = field(
        default=(16, 32),
        kw_only=False,
        metadata=make_metadata(
            check_layer_widths, "The discriminator's filters. The published ones are ``(32, 64, 128)``."
        ),
    )
    gradient_penalty: float = 10.0

    def make_discriminator(self) -> Discriminator:
        return PatchDiscriminator(self.policy.encoder.space.shape, list(self.patch_filters), self.gradient_penalty)


@document_hyperparameters
@dataclass(kw_only=True, eq=False, repr=False)
class DisentanGAIL(LAIfO):
    """Adversarial imitation through a preprocessor under two mutual-information constraints."""

    video_arguments: ClassVar[tuple[str, ...]] = ("expert_videos", "prior_videos")

    prior_videos: Any = field(
        default=None,
        kw_only=False,
        metadata=make_metadata(
            None, "Videos of a random policy in the expert's appearance. The warm-up gives the agent's."
        ),
    )
    reward_form: str = "logit"
    discriminator_learning_rate: float | None = 1e-3

    def make_discriminator(self) -> Discriminator:
        return DisentangledDiscriminator(self.policy.encoder.space.shape, self.reward_form)


def _reject_videos(name: str, value: Any) -> None:
    if value is not None:
        raise ValueError("DrQv2 takes no videos. For both rewards, use CLAIfO(..., task_reward_weight=1).")


@document_hyperparameters
@dataclass(kw_only=True, eq=False, repr=False)
class DrQv2(PixelOffPolicyAlgorithm, RewardHyperparameters):
    """Reinforcement learning from pixels on the env's own reward.

    It accepts and ignores the discriminator's arguments, so that one preset serves every baseline.
    """

    alignment: ClassVar[None] = None
    has_video_score: ClassVar[bool] = False

    expert_videos: None = declare(None, _reject_videos, "Must be ``None``.")
    gamma: float = 0.98  # a task's reward comes later than an imitation reward
    augmentation: Any = None
    contrastive_loss: str | None = None
    inverse_weight: float = 0.0
    policy_flow: bool = False
