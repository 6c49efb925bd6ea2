"""PatchAIL's discriminator, which classifies patches of pixels."""

import torch
from torch import Tensor, nn

from claifo_sb3.imitation.discriminators import Discriminator, make_output
from claifo_sb3.learner import losses
from claifo_sb3.learner.update import DiscriminatorOutput


class PatchDiscriminator(Discriminator):
    """The reward is the mean patch logit, weighted by how well the logits' layout matches the expert's."""

    reads_pixels = True
    reward_scale: Tensor
    expert_logits: Tensor

    def __init__(self, shape: tuple[int, ...], filters: list[int], penalty_weight: float) -> None:
        super().__init__()
        channels, layers = 2 * shape[0], list[nn.Module]()
        for index, outputs in enumerate([*filters, 1]):
            layers += [nn.Conv2d(channels, outputs, 4, 2 if index == 0 else 1, 1), nn.LeakyReLU(0.2)]
            channels = outputs
        self.net = nn.Sequential(*layers[:-1])
        self.penalty_weight = penalty_weight
        self.register_buffer("reward_scale", torch.tensor(0.0))
        self.register_buffer("expert_logits", self._compute_logits(torch.zeros(1, 2 * shape[0], *shape[1:])).detach())

    def _compute_logits(self, pairs: Tensor) -> Tensor:
        return self.net(pairs.contiguous(memory_format=torch.channels_last)).flatten(1).float()

    def _compute_reward(self, logits: Tensor) -> Tensor:
        weight = torch.exp(-losses.compute_patch_divergence(logits, self.expert_logits))
        # The first batch sets the scale, permanently.
        self.reward_scale.copy_(torch.where(self.reward_scale > 0, self.reward_scale, 1.3 / weight.mean()))
        return self.reward_scale * weight * logits.mean(1)

    def forward(self, agent: Tensor, expert: Tensor) -> DiscriminatorOutput:
        agent_logits, expert_logits = self._compute_logits(torch.cat([agent, expert])).split([len(agent), len(expert)])
        loss, metrics = losses.compute_discriminator_loss(expert_logits, agent_logits), {}
        if self.penalty_weight:
            mixed = losses.interpolate_randomly(agent, expert).requires_grad_()
            (gradients,) = torch.autograd.grad(self._compute_logits(mixed).sum(), mixed, create_graph=True)
            metrics["penalty"] = (gradients.float().flatten(1).norm(dim=1) - 1).square().mean() / agent_logits.shape[1]
            loss = loss + self.penalty_weight * metrics["penalty"]
        self.expert_logits.copy_(expert_logits.detach().sigmoid().mean(0).logit(1e-6))
        return make_output(loss, self._compute_reward(agent_logits.detach()), expert_logits, agent_logits, **metrics)
