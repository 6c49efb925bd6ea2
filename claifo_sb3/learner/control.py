"""The losses of the actor and the critics."""

from typing import NamedTuple

import torch
from torch import Tensor

from claifo_sb3.buffers.replay import Transitions
from claifo_sb3.learner import losses
from claifo_sb3.learner.hyperparameters import ControlHyperparameters
from claifo_sb3.learner.mlp import EnsembleMLP
from claifo_sb3.learner.policy import CLAIfOPolicy


class Control(NamedTuple):
    """The actor and critics that an update trains, with their hyperparameters."""

    policy: CLAIfOPolicy
    settings: ControlHyperparameters

    def compute_losses(
        self, batch: Transitions, states: Tensor, reward: Tensor, absorbing_reward: Tensor, noise_std: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The critic loss, the actor loss and the mean target value. ``states`` encodes both ends of each window."""
        policy, settings = self
        state, next_state = states.unbind(1)

        def compute_values(critics: EnsembleMLP, state: Tensor, action: Tensor, frozen: bool = False) -> Tensor:
            return critics(torch.cat([state, action], 1), frozen)[..., 0]

        def add_noise(action: Tensor) -> Tensor:
            return losses.add_clipped_noise(action, noise_std, settings.target_noise_clip)

        with torch.no_grad():
            horizon = 1 / (1 - settings.gamma**settings.n_steps)
            terminal_value = horizon * absorbing_reward if settings.absorbing else 0.0
            next_values = compute_values(policy.critic_target, next_state, add_noise(policy.compute_action(next_state)))
            target = losses.compute_critic_target(reward, batch.discount, batch.terminated, next_values, terminal_value)
        critic_loss = losses.compute_critic_loss(compute_values(policy.critic, state, batch.actions[:, 0]), target)
        outputs = policy.actor(state.detach())
        residual = outputs[0]
        preactivations = residual + outputs[1:].detach().sum(0)
        values = compute_values(policy.critic, state.detach(), add_noise(preactivations.tanh()), frozen=True)
        actor_loss = losses.compute_actor_loss(values)
        actor_loss = actor_loss + settings.saturation_penalty * losses.compute_saturation_penalty(residual)
        return critic_loss, actor_loss, target.mean()

    def compute_cloning_losses(self, states: Tensor, inferred_actions: Tensor) -> tuple[Tensor, Tensor]:
        """The cloned network's loss and the residual's penalty, on the videos' states.

        In one network, the cloning loss's noise would drown the critics' far weaker gradient. The residual is free in
        other states, where the cloned network has no data.
        """
        residual, cloned = self.policy.actor(torch.stack([states.detach(), states]))
        return losses.compute_cloning_loss(cloned, inferred_actions), losses.compute_residual_penalty(residual)
