"""Infers what the actor needs to clone a video, and the video lacks: the actions and the sensors."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from claifo_sb3.learner.mlp import EnsembleMLP
from claifo_sb3.learner.policy import CLAIfOPolicy

_MIN_STD = 1e-3


class VideoLabels(NamedTuple):
    states: Tensor  #: (B, state_dim), the actor's input at a window's first step
    actions: Tensor  #: (B, action_dim), the window's first action, in -1..1
    estimator_loss: Tensor | None


class VideoLabeler(nn.Module):
    """Owns an estimator of the actor's *extras*: the sensors and the policy camera's latents.

    The estimator learns them from the agent's latents, as the inverse model learns the actions.
    """

    def __init__(self, policy: CLAIfOPolicy, hidden: Sequence[int]) -> None:
        super().__init__()
        spec, latent_dim = policy.observation_spec, policy.encoder.latent_dim
        extra_dim = (len(spec.cameras) - 1) * latent_dim + spec.sensor_dim
        self.estimator = EnsembleMLP(latent_dim, hidden[:1], extra_dim, layer_norm=True) if extra_dim else None

    def forward(
        self,
        policy: CLAIfOPolicy,
        inverse_model: EnsembleMLP,
        agent_latents: Tensor,
        expert_latents: Tensor,
        agent_extras: Tensor,
        expert_flow: Tensor,
    ) -> VideoLabels:
        """Axis 1 of each tensor holds a window's first and last step."""
        parts, loss = [expert_latents[:, 0]], None
        if self.estimator is not None:
            extras = agent_extras.detach().flatten(0, 1)
            mean, std = extras.mean(0), extras.std(0) + _MIN_STD  # sensors come in any units
            loss = F.mse_loss(self.estimator(agent_latents.flatten(0, 1))[0], (extras - mean) / std)
            with torch.no_grad():
                parts.append(mean + std * self.estimator(parts[0])[0])
        with torch.no_grad():
            actions = inverse_model(expert_latents.flatten(1))[0, :, : policy.action_dim].clamp(-1, 1)
        return VideoLabels(policy.make_state(parts, expert_flow[:, 0] if policy.flow else None), actions, loss)
