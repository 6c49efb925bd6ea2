"""The hyperparameters of the update."""

from dataclasses import dataclass
from typing import Any

from stable_baselines3.common.type_aliases import Schedule

from claifo_sb3.common.hyperparameters import BOOLEAN, OPTIONAL_BOOLEAN, Choice, Interval, check_layer_widths, declare
from claifo_sb3.learner.augmentations import find_augmentation
from claifo_sb3.learner.representations import REPRESENTATIONS

LEARNING_RATE, OPTIONAL_LEARNING_RATE = Interval(0, 1), Interval(0, 1, optional=True)
LOSS_WEIGHT, OPTIONAL_LOSS_WEIGHT = Interval(0, 1e9), Interval(0, 1e9, optional=True)
OPTIONAL_COUNT = Interval(1, integer=True, optional=True)
MAX_BATCH_SIZE = 65536
_MIN_VIDEOS_FOR_DEFAULTS = 5


def check_augmentation(name: str, value: Any) -> None:
    if value != "auto":
        find_augmentation(value)


def _check_schedule(name: str, value: Any) -> None:
    if not callable(value):
        LEARNING_RATE(name, value)


@dataclass(kw_only=True, eq=False, repr=False)
class UpdateHyperparameters:
    """Read by every update, with or without an actor and critics."""

    learning_rate: float | Schedule = declare(
        1e-3, _check_schedule, "A learning rate, or a function of the remaining progress (1 to 0)."
    )
    encoder_learning_rate: float | None = declare(
        0.02,
        OPTIONAL_LEARNING_RATE,
        "Muon's learning rate for the weight matrices of ``ContrastiveExtractor`` and its subclasses. With ``None``, "
        "or with another extractor, the encoder trains like the other networks.",
    )
    full_rate_updates: int | None = declare(
        10_000,
        OPTIONAL_COUNT,
        "After this many updates every learning rate decays as 1 / updates, down to a tenth. ``None`` disables decay.",
    )
    buffer_size: int = declare(
        None, OPTIONAL_COUNT, "Frames of replay, over all envs. ``None`` is 64,000, or 200,000 with a task reward."
    )
    learning_starts: int = declare(1000, Interval(0), "Steps before the first update.")
    batch_size: int = declare(64, Interval(2, MAX_BATCH_SIZE, integer=True), "The agent's transitions in an update.")
    augmentation: Any = declare(
        "auto",
        check_augmentation,
        "``auto``, ``brightness``, ``brightness-adroit``, ``color``, ``full``, ``shift``, ``none``, an albumentations "
        "pipeline, or a function of float ``(B, 3 * frames, H, W)`` tensors in 0..255. ``auto`` aligns the videos to "
        "the env and augments with noise as strong as the residual; if alignment is rejected, it uses ``color``.",
    )
    shift: int = declare(
        None,
        Interval(0, 64, integer=True, optional=True),
        "Pixels of random shift on every training pass. ``None`` is 1 for every 32 of the frame's side.",
    )
    patch_size: int = declare(
        None,
        Interval(0, 512, integer=True, optional=True),
        "Side in pixels of the squares that the default encoder's first layer reads, with no overlap. ``None`` is an "
        "eighth of the frame's side. 0 uses the default ``layers`` of ``ContrastiveExtractor``, which are slower.",
    )
    normalization: str = declare(
        "background",
        Choice("background", "fixed"),
        "``background`` centers pixels on the scene's median; ``fixed`` is the paper's x / 255 - 0.5.",
    )
    contrastive_loss: str | None = declare(
        "infonce",
        Choice(*REPRESENTATIONS, "none", None),
        "``infonce``, ``bilinear`` (the authors' code), ``byol`` or ``None``.",
    )
    contrastive_weight: float | None = declare(
        None, OPTIONAL_LOSS_WEIGHT, "The contrastive loss's weight. ``None`` is 0.1 for aligned videos, and else 1."
    )
    contrastive_batch_size: int | None = declare(
        16,
        Interval(2, MAX_BATCH_SIZE, integer=True, optional=True),
        "How many of the batch's stacks the contrastive loss compares. ``None`` is all.",
    )
    temperature: float = declare(1.0, Interval(1e-4), "InfoNCE's η.")
    inverse_weight: float = declare(
        3.0, LOSS_WEIGHT, "Weight of the inverse dynamics loss, which predicts a window's actions from its two ends."
    )
    discriminator_arch: tuple[int, ...] = declare(
        (256, 256), check_layer_widths, "Hidden widths of the discriminator and the inverse model."
    )
    precision: str = declare(
        "auto",
        Choice("auto", "float32", "bfloat16"),
        "``float32``, ``bfloat16``, or ``auto`` for bfloat16 where the hardware supports it.",
    )
    compile_update: bool = declare(False, BOOLEAN, "Compile the update with ``torch.compile``.")
    cuda_graph: bool = declare(True, BOOLEAN, "On CUDA, capture the update and action selection as graphs.")


@dataclass(kw_only=True, eq=False, repr=False)
class ControlHyperparameters:
    """Read by the actor's and the critics' part of the update."""

    tau: float = declare(0.02, Interval(0, 1), "Polyak coefficient of the target critics.")
    gamma: float = declare(
        None, Interval(0, 0.99999, optional=True), "Discount. ``None`` is 0.95, or 0.98 with fewer than five videos."
    )
    n_steps: int = declare(
        3, Interval(1, 100, integer=True), "Length of the return's window. The discriminator reads its two ends."
    )
    averaging: float = declare(
        0.05,
        Interval(0, 1),
        "``predict`` uses the weights averaged over about this fraction of the latest updates. 0 disables averaging.",
    )
    target_noise_clip: float = declare(0.3, LOSS_WEIGHT, "Bound on the noise in the critic target and the actor loss.")
    saturation_penalty: float = declare(
        0.01, LOSS_WEIGHT, "Weight of the loss that keeps the actor's tanh unsaturated."
    )
    task_reward_weight: float = declare(
        0.0, Interval(-1e9, 1e9), "Weight of the env's reward beside the imitation reward. At 0 it is never read."
    )
    absorbing: bool = declare(
        True, BOOLEAN, "Value a terminal state by how much it resembles the videos, and not as zero."
    )
    critic_trains_encoder: bool = declare(True, BOOLEAN, "Whether the critics' gradient reaches the encoder.")
    balance_critics: bool | None = declare(
        None,
        OPTIONAL_BOOLEAN,
        "Normalize the critic loss by its running mean, so that large rewards do not dominate the inverse loss. "
        "``None`` enables it where there is an inverse loss and rewards can leave 0..1.",
    )
    cloning_weight: float | None = declare(
        None,
        OPTIONAL_LOSS_WEIGHT,
        "One of the actor's two networks clones the actions that the inverse model infers from the videos. This weight "
        "penalizes the output of the other, which the critics train, in the videos' states. 0 disables cloning. "
        "``None`` is 0.3 for aligned videos, and else 0.",
    )
    color_count: int = declare(
        None,
        Interval(0, 64, integer=True, optional=True),
        "Colors whose centroids and covariances the default encoder appends to its latents, once the videos are "
        'aligned. ``None`` is 6 with ``augmentation="auto"``, and else 0.',
    )
    policy_flow: bool = declare(True, BOOLEAN, "Whether the actor and the critics read coarse optical flow.")


def resolve_defaults(settings: object, frame_size: tuple[int, int], video_count: int, has_task_reward: bool) -> None:
    """Replace each ``None`` that stands for a data-dependent default. A model keeps and saves the result."""
    # Few videos show few recoveries from a bad state, so the reward must be smoother and the horizon longer.
    has_few_videos = 0 < video_count < _MIN_VIDEOS_FOR_DEFAULTS
    defaults = {
        "gamma": 0.98 if has_few_videos else 0.95,
        "gradient_penalty": 3.0 if has_few_videos else 0.3,
        # The discriminator should see the current policy, but a task's rare successes must stay in replay.
        "buffer_size": 200_000 if has_task_reward else 64_000,
        "color_count": 6 if getattr(settings, "augmentation", None) == "auto" else 0,
        "shift": max(min(frame_size) // 32, 1),
        "patch_size": max(min(frame_size) // 8, 1),
    }
    for name, value in defaults.items():
        if getattr(settings, name, value) is None:
            setattr(settings, name, value)
