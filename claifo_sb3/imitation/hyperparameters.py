"""The hyperparameters of the imitation reward."""

from dataclasses import dataclass
from typing import Any

from claifo_sb3.common.hyperparameters import BOOLEAN, OPTIONAL_BOOLEAN, Choice, Interval, declare, make_metadata
from claifo_sb3.learner import losses
from claifo_sb3.learner.hyperparameters import (
    MAX_BATCH_SIZE,
    OPTIONAL_COUNT,
    OPTIONAL_LEARNING_RATE,
    OPTIONAL_LOSS_WEIGHT,
    UpdateHyperparameters,
    check_augmentation,
)

EXPERT_BATCH_SIZE = Interval(1, MAX_BATCH_SIZE, integer=True, optional=True)
EXPERT_VIDEOS_METADATA = make_metadata(
    None,
    "Anything that :meth:`ExpertVideos.load` takes, or a dict of its ``camera``, ``source_fps`` and ``crop`` with the "
    "source as ``path``.",
)


def _check_discriminator_augmentation(name: str, value: Any) -> None:
    if not isinstance(value, bool):
        check_augmentation(name, value)


@dataclass(kw_only=True, eq=False, repr=False)
class RewardHyperparameters(UpdateHyperparameters):
    """Read by :class:`~claifo_sb3.imitation.reward_learner.RewardLearner`."""

    align: bool | None = declare(
        None, OPTIONAL_BOOLEAN, 'Whether to align the videos. ``None`` aligns them only with ``augmentation="auto"``.'
    )
    realign_every: int | None = declare(
        None,
        OPTIONAL_COUNT,
        "Updates between refits of the alignment to the frames in replay. A refit corrects the colors of states that "
        "random actions never reach, such as an open door. ``None`` keeps the first fit.",
    )
    augment_discriminator: Any = declare(
        "auto",
        _check_discriminator_augmentation,
        "Whether the discriminator's input is augmented too, or an augmentation for it alone. ``auto`` is true only "
        "for the noise measured by alignment.",
    )
    expert_batch_size: int | None = declare(
        32, EXPERT_BATCH_SIZE, "Expert pairs in an update. ``None`` is ``batch_size``."
    )
    moving_fraction: float = declare(
        0.5,
        Interval(0, 1),
        "Fraction of the expert's pairs that is sampled where the videos move, so that a long still ending does not "
        "outnumber the task. The rest is sampled from all frames.",
    )
    discriminator_learning_rate: float | None = declare(
        None, OPTIONAL_LEARNING_RATE, "The discriminator's learning rate. ``None`` is ``learning_rate``."
    )
    discriminator_flow: bool = declare(
        True, BOOLEAN, "Whether the discriminator reads coarse optical flow beside the latents."
    )
    reward_form: str = declare(
        "sigmoid",
        Choice(*losses.REWARDS),
        "``sigmoid`` (D), ``log`` (the paper's -log(1 - D)), ``binary`` (the authors' code) or ``logit``.",
    )
    gradient_penalty: float = declare(
        None,
        OPTIONAL_LOSS_WEIGHT,
        "Weight of the discriminator's gradient penalty. ``None`` is 0.3, or 3 with fewer than five videos.",
    )
    penalty_form: str = declare(
        "logit",
        Choice(*losses.PENALTIES),
        "``logit`` (‖∇ logit‖²) or ``probability`` (the authors' code's (‖∇D‖ - 1)²).",
    )
