"""The discriminator on pairs of latents, and the interface that every discriminator implements."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from claifo_sb3.buffers.frame_store import FrameStore
from claifo_sb3.learner import losses
from claifo_sb3.learner.flow import FLOW_DIM, compute_flow_weights
from claifo_sb3.learner.mlp import EnsembleMLP
from claifo_sb3.learner.update import DiscriminatorOutput


class Discriminator(nn.Module):
    """``forward(agent, expert, *priors)`` takes batches of pairs and returns a ``DiscriminatorOutput``.

    A pair is a window's first and last observation, concatenated on axis 1.
    """

    #: Whether pairs are scaled pixels ``(B, 6 * frames, H, W)``, in place of latents ``(B, 2 * latent_dim)``.
    reads_pixels = False
    #: Whether :meth:`append_flow` reads the flow, which is otherwise not computed.
    reads_flow = False

    def calibrate(self, videos: FrameStore, agent: FrameStore) -> None:
        """Called with the aligned videos and the agent's frames, before the first update on those videos."""

    def append_flow(self, pairs: Tensor, flow: Tensor) -> Tensor:
        """The pairs, then the coarse flow of their last stacks if this discriminator reads it."""
        return pairs


def make_output(
    loss: Tensor, reward: Tensor, expert_logits: Tensor, agent_logits: Tensor, **metrics: Tensor
) -> DiscriminatorOutput:
    """Add the absorbing reward and the standard metrics, given logits that are high for the expert."""
    expert, agent = expert_logits.detach(), agent_logits.detach()
    metrics |= {"accuracy": losses.compute_discriminator_accuracy(expert, agent), "loss": loss}
    metrics |= {"expert_probability": expert.sigmoid().mean(), "agent_probability": agent.sigmoid().mean()}
    reward, metrics = reward.detach(), {f"discriminator/{name}": value for name, value in metrics.items()}
    absorbing_reward = losses.compute_absorbing_reward(reward, agent.reshape(len(agent), -1).mean(1))
    return DiscriminatorOutput(loss, reward, absorbing_reward, metrics)


class LatentDiscriminator(Discriminator):
    """The paper's D(z, z'), with optional coarse flow and gradient penalty."""

    flow_weight: Tensor

    def __init__(
        self,
        latent_dim: int,
        hidden: Sequence[int],
        reward_form: str,
        penalty_weight: float,
        penalty_form: str,
        flow: bool,
    ) -> None:
        super().__init__()
        self.net = EnsembleMLP(2 * latent_dim + flow * FLOW_DIM, hidden, 1)
        self.reads_flow = flow
        self.register_buffer("flow_weight", torch.ones(FLOW_DIM))
        self.hidden, self.reward_form = list(hidden), reward_form
        self.penalty_weight, self.penalty_form = penalty_weight, penalty_form

    def calibrate(self, videos: FrameStore, agent: FrameStore) -> None:
        if self.reads_flow:
            stacks = (store.gather_stacks(store.get_evenly_spaced_ids(1000)) for store in (videos, agent))
            self.flow_weight.copy_(compute_flow_weights(*stacks))

    def append_flow(self, pairs: Tensor, flow: Tensor) -> Tensor:
        return torch.cat([pairs, self.flow_weight * flow], 1) if self.reads_flow else pairs

    def compute_reward_terms(self, pairs: Tensor) -> tuple[Tensor, Tensor]:
        """Each pair's reward and absorbing reward."""
        logits = self.net(pairs).flatten()
        reward = losses.REWARDS[self.reward_form](logits)
        return reward, losses.compute_absorbing_reward(reward, logits)

    def forward(self, agent: Tensor, expert: Tensor) -> DiscriminatorOutput:
        agent_logits, expert_logits = self.net(torch.cat([agent, expert])).flatten().split([len(agent), len(expert)])
        loss, metrics = losses.compute_discriminator_loss(expert_logits, agent_logits), {}
        if self.penalty_weight:
            metrics["penalty"] = losses.PENALTIES[self.penalty_form](
                *self.net.compute_value_and_gradient(losses.interpolate_randomly(agent, expert))
            )
            loss = loss + self.penalty_weight * metrics["penalty"]
        reward = losses.REWARDS[self.reward_form](agent_logits.detach())
        return make_output(loss, reward, expert_logits, agent_logits, **metrics)
