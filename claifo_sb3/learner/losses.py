"""The algorithm's mathematics, as functions from tensors to tensors. Logits are high for the expert."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from claifo_sb3.learner.rng import sample_normal, sample_uniform

#: Rewards as functions of the discriminator's logit, with D its sigmoid.
REWARDS: dict[str, Callable[[Tensor], Tensor]] = {
    "sigmoid": torch.sigmoid,  # D
    "log": F.softplus,  # -log(1 - D), the paper's
    "binary": lambda logit: (logit > 0).float(),  # round(D), the authors' code's
    "logit": lambda logit: logit,
}


def compute_info_nce_loss(first: Tensor, second: Tensor, temperature: float) -> Tensor:
    """The paper's contrastive loss: each of 2N views must pick its partner among the others, by cosine."""
    views = F.normalize(torch.cat([first, second]), dim=1)
    logits = (views @ views.T).float() / temperature
    indices = torch.arange(len(views), device=views.device)
    return F.cross_entropy(logits.masked_fill(indices[:, None] == indices, -math.inf), indices.roll(len(first)))


def compute_bilinear_nce_loss(anchors: Tensor, positives: Tensor, weight: Tensor) -> Tensor:
    """The contrastive loss of the authors' code, after CURL. Positives get no gradient."""
    logits = (anchors @ weight @ positives.detach().T).float()
    return F.cross_entropy(logits, torch.arange(len(logits), device=logits.device))


def compute_byol_loss(predictions: Tensor, targets: Tensor) -> Tensor:
    """One direction of BYOL's loss."""
    return (2 - 2 * F.cosine_similarity(predictions.float(), targets.detach().float())).mean()


def compute_discriminator_loss(expert_logits: Tensor, agent_logits: Tensor) -> Tensor:
    """-mean log D(expert) - mean log(1 - D(agent))."""
    return F.softplus(-expert_logits).mean() + F.softplus(agent_logits).mean()


def compute_discriminator_accuracy(expert_logits: Tensor, agent_logits: Tensor) -> Tensor:
    return ((expert_logits > 0).float().mean() + (agent_logits < 0).float().mean()) / 2


def interpolate_randomly(agent: Tensor, expert: Tensor) -> Tensor:
    """A random point between each agent row and an expert row, where gradient penalties are taken."""
    count = min(len(agent), len(expert))
    weight = sample_uniform((count, *[1] * (agent.ndim - 1)), agent.device).to(agent.dtype)
    return torch.lerp(agent[:count], expert[:count], weight)


def compute_logit_penalty(logits: Tensor, gradients: Tensor) -> Tensor:
    """mean ‖∇ logit‖². It keeps the reward smooth from the agent's states to the expert's."""
    return gradients.square().sum(1).mean()


def compute_probability_penalty(logits: Tensor, gradients: Tensor) -> Tensor:
    """mean (‖∇ D‖ - 1)², as in the authors' code."""
    probability = logits.sigmoid()
    return (probability * (1 - probability) * gradients.norm(dim=1) - 1).square().mean()


PENALTIES = {"logit": compute_logit_penalty, "probability": compute_probability_penalty}


def add_clipped_noise(action: Tensor, std: Tensor, clip: float) -> Tensor:
    """π(z) + clip(ε, -c, c), kept within bounds. Gradients pass through the bounds as if they were not there."""
    noisy = action + (std * sample_normal(action.shape, action.device)).clamp(-clip, clip)
    return noisy + (noisy.clamp(-1 + 1e-6, 1 - 1e-6) - noisy).detach()


def compute_absorbing_reward(reward: Tensor, logit: Tensor) -> Tensor:
    """What a terminal state repeats forever: the last reward, scaled by how well the videos explain that state.

    With zero in its place, the reward's sign would teach the agent to avoid every termination, or to seek any. The
    unscaled reward is too high: a smooth discriminator rewards a failure like any other step of a poor agent. Its odds
    estimate the expert's density over the agent's, which is 1 for a state in which the expert terminates as often.
    """
    return reward - reward.abs() * (1 - logit.clamp(max=0).exp())


def compute_critic_target(
    reward: Tensor, discount: Tensor, terminated: Tensor, next_values: Tensor, terminal_value: Tensor | float
) -> Tensor:
    """y = r + γ min_k Qbar_k(z', a'), with ``next_values`` of shape ``(critics, B)``."""
    return reward + discount * (terminated * terminal_value + (1 - terminated) * next_values.amin(0))


def compute_critic_loss(values: Tensor, target: Tensor) -> Tensor:
    """Σ_k mean (Q_k - sg(y))²."""
    return (values - target.detach()).square().mean(1).sum()


def compute_actor_loss(values: Tensor) -> Tensor:
    """-mean min_k Q_k."""
    return -values.min(0).values.mean()


def compute_cloning_loss(preactivations: Tensor, inferred_actions: Tensor) -> Tensor:
    """mean (tanh b(z) - sg(â))², where b is the actor's cloned network."""
    return F.mse_loss(preactivations.tanh(), inferred_actions.detach())


def compute_residual_penalty(residual: Tensor) -> Tensor:
    """mean u(z)², which keeps the policy tanh(b(z) + u(z)) near the cloned one in the videos' states."""
    return residual.square().mean()


def compute_saturation_penalty(preactivations: Tensor) -> Tensor:
    """Keeps the actor out of tanh's saturated range, where its gradient vanishes."""
    return F.relu(preactivations.abs() - 3).square().mean()


def compute_patch_divergence(logits: Tensor, expert_logits: Tensor) -> Tensor:
    """PatchAIL's KL(p ‖ p_E), between each row's distribution over patches and the expert's mean one."""
    log_probabilities, expert = F.logsigmoid(logits).log_softmax(1), expert_logits.sigmoid().mean(0).clamp(min=1e-12)
    return (log_probabilities.exp() * (log_probabilities - (expert / expert.sum()).log())).sum(1)


def estimate_mutual_information(joint: Tensor, shuffled: Tensor) -> Tensor:
    """The Donsker-Varadhan bound in bits, from statistics ``(networks, B)`` of true and of shuffled pairs."""
    return (joint.mean(1) - shuffled.logsumexp(1) + math.log(shuffled.shape[1])) / math.log(2)
