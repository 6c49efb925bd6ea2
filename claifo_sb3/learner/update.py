"""One update: a batch in, losses out. Every algorithm, baseline and ablation runs through here."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from claifo_sb3.buffers.frame_store import StackPairs
from claifo_sb3.buffers.replay import Transitions
from claifo_sb3.learner.augmentations import Augmentation, shift_randomly
from claifo_sb3.learner.control import Control
from claifo_sb3.learner.encoder import Encoder
from claifo_sb3.learner.hyperparameters import UpdateHyperparameters
from claifo_sb3.learner.loss_normalizer import LossNormalizer
from claifo_sb3.learner.mlp import EnsembleMLP
from claifo_sb3.learner.optimizers import polyak_update
from claifo_sb3.learner.representations import REPRESENTATIONS
from claifo_sb3.learner.rng import sample_normal
from claifo_sb3.learner.video_labeler import VideoLabeler

_MOMENT_NOISE = 0.05  # standard deviation. It replaces augmentation, which cached moments cannot have.

type NamedTensors = dict[str, Tensor]


class DiscriminatorOutput(NamedTuple):
    loss: Tensor
    reward: Tensor  #: (B,), for the agent's pairs
    absorbing_reward: Tensor  #: (B,), the reward that would repeat forever if the pair ended its episode
    metrics: NamedTensors


class Views(NamedTuple):
    """A batch's stacks as the networks read them. No trained weight affects them, so they can be made ahead."""

    agent: Tensor  #: the result of :meth:`Update.make_inputs`
    contrastive: Tensor | None  #: a second view of the first stacks
    policy_camera: Tensor | None
    discriminator: list[Tensor | None]  #: the agent's, or ``None`` where ``agent`` serves, and then each video batch's


class DiscriminatorLoss(Protocol):
    def make_views(self, update: Update, agent: StackPairs, videos: list[StackPairs]) -> list[Tensor | None]: ...

    def __call__(
        self, update: Update, pairs: list[StackPairs], views: Views, latents: list[Tensor | None]
    ) -> DiscriminatorOutput:
        """``pairs`` holds the agent's and then each video batch, and ``latents`` those that the update has computed."""


class Objectives(nn.Module):
    """The networks that training needs and acting does not. The attribute names are stored keys."""

    def __init__(
        self, settings: UpdateHyperparameters, encoder: Encoder, action_count: int, has_policy_camera: bool = False
    ) -> None:
        super().__init__()
        self.discriminator: nn.Module | None = None
        self.critic_normalizer: LossNormalizer | None = None
        self.labeler: VideoLabeler | None = None
        self.representation = self.inverse = self.policy_camera_inverse = None
        # Cached features of a frozen backbone cannot be augmented, so they give no second view to contrast.
        if settings.contrastive_loss in REPRESENTATIONS and settings.contrastive_weight != 0 and not encoder.is_frozen:
            width = max(settings.discriminator_arch, default=256)
            self.representation = REPRESENTATIONS[settings.contrastive_loss](encoder, settings.temperature, width)
        if settings.inverse_weight:
            shape = (2 * encoder.latent_dim, settings.discriminator_arch, action_count)
            self.inverse = EnsembleMLP(*shape, layer_norm=True)
            self.policy_camera_inverse = EnsembleMLP(*shape, layer_norm=True) if has_policy_camera else None


@dataclass
class Update:
    """The losses share their encoder passes and one backward pass. ``detach`` marks where gradients stop.

    Without ``control``, only the encoder and the discriminator learn: a reward for another algorithm. Without
    ``discriminator_loss``, the policy learns from the task reward alone.
    """

    settings: UpdateHyperparameters
    encoder: Encoder
    objectives: Objectives
    control: Control | None
    discriminator_loss: DiscriminatorLoss | None
    augment: Augmentation | None
    contrastive_weight: float
    cloning_weight: float
    dtype: torch.dtype

    def __call__(
        self, agent: Transitions, videos: list[StackPairs], noise_std: Tensor, views: Views | None = None
    ) -> tuple[Tensor, NamedTensors]:
        """The total loss and the metrics. ``videos`` holds the expert's pairs, then any prior data's."""
        views = views or self.make_batch_views(agent, videos)  # autocast would widen the pixels to float32
        with torch.autocast(noise_std.device.type, self.dtype, self.dtype != torch.float32, cache_enabled=False):
            terms, metrics = self.compute_losses(agent, videos, noise_std, views)
        return torch.stack(list(terms.values())).sum(), {name: value.detach() for name, value in metrics.items()}

    def make_batch_views(self, agent: Transitions, videos: list[StackPairs]) -> Views:
        inputs, contrastive, policy_camera = self.make_inputs(agent.pairs, self.augment), None, None
        if self.objectives.representation is not None:
            stacks = agent.stacks[: self.settings.contrastive_batch_size, :1]
            contrastive = self.make_views(stacks, self.augment, self.encoder)[:, 0]
        loss = self.discriminator_loss
        discriminator = [] if loss is None else loss.make_views(self, agent.pairs, videos)
        if self.control is not None and (encoder := self.control.policy.policy_camera_encoder) is not None:
            policy_camera = self.make_views(agent.policy_stacks, None, encoder)
        return Views(inputs, contrastive, policy_camera, discriminator)

    def compute_losses(
        self, agent: Transitions, videos: list[StackPairs], noise_std: Tensor, views: Views | None = None
    ) -> tuple[NamedTensors, NamedTensors]:
        """Each weighted loss by name, and the metrics."""
        settings, objectives, views = self.settings, self.objectives, views or self.make_batch_views(agent, videos)
        terms, metrics = {}, {}
        latents = self._embed_pairs(views.agent, trains_last=objectives.inverse is not None)

        if objectives.representation is not None and views.contrastive is not None:
            first = (batch[: len(views.contrastive), 0] for batch in (latents, views.agent))
            loss = objectives.representation(self.encoder, *first, views.contrastive)
            terms["contrastive"], metrics["train/contrastive_loss"] = self.contrastive_weight * loss, loss

        latents = self.append_moments(latents, agent.pairs)
        if objectives.inverse is not None:
            loss = _compute_inverse_loss(objectives.inverse, latents, agent.actions)
            terms["inverse"], metrics["train/inverse_loss"] = settings.inverse_weight * loss, loss

        expert_latents = None
        if self.cloning_weight and (expert_views := views.discriminator[1]) is not None:
            expert_latents = self.append_moments(self._embed_pairs(expert_views, trains_last=False), videos[0])

        reward = absorbing_reward = torch.zeros_like(agent.task_return)
        if self.discriminator_loss is not None:
            known = [latents if views.discriminator[0] is None else None, expert_latents, *[None] * (len(videos) - 1)]
            output = self.discriminator_loss(self, [agent.pairs, *videos], views, known)
            terms["discriminator"], reward, absorbing_reward, statistics = output
            metrics |= statistics | {"train/imitation_reward": reward.mean()}

        if (control := self.control) is not None:
            policy, control_settings = control
            state_parts = [latents if control_settings.critic_trains_encoder else latents.detach()]
            if views.policy_camera is not None:
                state_parts.append(self.embed(views.policy_camera, policy.policy_camera_encoder))
                if objectives.policy_camera_inverse is not None:
                    loss = _compute_inverse_loss(objectives.policy_camera_inverse, state_parts[-1], agent.actions)
                    terms["policy_camera_inverse"] = settings.inverse_weight * loss
            states = policy.make_state([*state_parts, agent.sensors], agent.flow if policy.flow else None)
            reward = reward + control_settings.task_reward_weight * agent.task_return
            if objectives.labeler is not None and expert_latents is not None:
                extras = torch.cat([*state_parts[1:], agent.sensors], -1)
                labels = objectives.labeler(policy, objectives.inverse, latents, expert_latents, extras, videos[0].flow)
                if labels.estimator_loss is not None:
                    terms["estimator"] = metrics["train/estimator_loss"] = labels.estimator_loss
                loss, penalty = control.compute_cloning_losses(labels.states, labels.actions)
                terms["cloning"] = metrics["train/cloning_loss"] = loss
                terms["residual"] = self.cloning_weight * penalty
            critic, actor, value = control.compute_losses(agent, states, reward, absorbing_reward, noise_std)
            metrics |= {"train/critic_loss": critic, "train/actor_loss": actor, "train/q_value": value}
            normalize = objectives.critic_normalizer
            terms |= {"critic": critic if normalize is None else normalize(critic), "actor": actor}
        return terms, metrics

    def make_views(self, stacks: Tensor, augment: Augmentation | None, encoder: Encoder) -> Tensor:
        """uint8 ``(B, stacks, C, H, W)`` to augmented, scaled and shifted pixels of the same shape."""
        pixels = stacks.flatten(0, 1).to(self.dtype)
        scaled = encoder.scale(pixels if augment is None else augment(pixels))
        if self.settings.shift:  # one offset for both ends of a window, or it would read as motion
            scaled = shift_randomly(scaled, self.settings.shift, group_size=stacks.shape[1])
        return scaled.unflatten(0, stacks.shape[:2])

    def make_inputs(self, pairs: StackPairs, augment: Augmentation | None) -> Tensor:
        """The input of :meth:`embed`: views, or the cached features of a frozen backbone."""
        return pairs.features if self.encoder.is_frozen else self.make_views(pairs.stacks, augment, self.encoder)

    def embed(self, inputs: Tensor, encoder: Encoder | None = None) -> Tensor:
        """``(B, stacks, ...)`` to latents ``(B, stacks, latent_dim)``."""
        return (encoder or self.encoder).embed(inputs.flatten(0, 1)).unflatten(0, inputs.shape[:2])

    def append_moments(self, latents: Tensor, pairs: StackPairs) -> Tensor:
        """The result of :meth:`embed`, and then the cached color moments of ``pairs`` if the encoder has any."""
        if self.encoder.moments is None:
            return latents
        moments = self.encoder.moments.standardize(pairs.features)
        return torch.cat([latents, moments + _MOMENT_NOISE * sample_normal(moments.shape, moments.device)], -1)

    def _embed_pairs(self, inputs: Tensor, trains_last: bool) -> Tensor:
        """:meth:`embed`, which saves the later stack's backward pass if no loss reaches it."""
        if trains_last:
            return self.embed(inputs)
        with torch.no_grad():
            last = self.embed(inputs[:, 1:])
        return torch.cat([self.embed(inputs[:, :1]), last], 1)

    @torch.no_grad()
    def update_targets(self) -> None:
        """Move every running average after an optimizer step."""
        if self.control is not None:
            policy, settings = self.control
            polyak_update(policy.critic_target.parameters(), policy.critic.parameters(), settings.tau)
        if self.objectives.representation is not None:
            self.objectives.representation.update_target(self.encoder)
        if self.objectives.critic_normalizer is not None:
            self.objectives.critic_normalizer.update_mean()


def _compute_inverse_loss(inverse_model: EnsembleMLP, latents: Tensor, actions: Tensor) -> Tensor:
    return F.mse_loss(inverse_model(latents.flatten(1))[0], actions.flatten(1))
