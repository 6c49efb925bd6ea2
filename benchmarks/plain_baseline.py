"""The baseline of the update benchmarks: the published C-LAIfO update in eager float32 PyTorch.

It has the published networks, one optimizer step for each loss, and the published ten forward and two backward encoder
passes. It runs on random pixels and samples no replay.
"""

import copy
import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional as F

SIDE, LATENT_DIM, ACTION_DIM, WIDTH = 64, 50, 6, 1024


def make_mlp(input_dim: int, output_dim: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(input_dim, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, output_dim)
    )


def make_encoder() -> nn.Module:
    convolutions = [(nn.Conv2d(32 if index else 9, 32, 3, 1 if index else 2), nn.ReLU()) for index in range(4)]
    head = (nn.Flatten(), nn.Linear(32 * 25 * 25, LATENT_DIM), nn.LayerNorm(LATENT_DIM), nn.Tanh())
    return nn.Sequential(*itertools.chain(*convolutions), *head)


def scale_brightness(stacks: Tensor) -> Tensor:
    return (stacks * (1 + 3 * torch.rand(len(stacks), 1, 1, 1, device=stacks.device))).clamp(max=255)


class PlainLearner:
    def __init__(self, batch_size: int, device: torch.device) -> None:
        self.encoder = make_encoder().to(device)
        self.actor = nn.Sequential(make_mlp(LATENT_DIM, ACTION_DIM), nn.Tanh()).to(device)
        self.critics = nn.ModuleList(make_mlp(LATENT_DIM + ACTION_DIM, 1) for _ in range(2)).to(device)
        self.target_critics = copy.deepcopy(self.critics)
        self.discriminator = make_mlp(2 * LATENT_DIM, 1).to(device)
        modules = (self.encoder, self.actor, self.critics, self.discriminator)
        self.optimizers = {module: torch.optim.Adam(module.parameters(), 1e-4) for module in modules}
        pixels = torch.randint(256, (2, 2, batch_size, 9, SIDE, SIDE), dtype=torch.uint8, device=device)
        self.agent_pair, self.expert_pair = pixels
        self.actions = 2 * torch.rand(batch_size, ACTION_DIM, device=device) - 1

    def encode(self, stacks: Tensor) -> Tensor:
        return self.encoder(stacks / 255 - 0.5)

    @torch.no_grad()
    def encode_pair(self, pair: Tensor) -> Tensor:
        return torch.cat([self.encode(stacks) for stacks in pair], 1)

    def minimize(self, loss: Tensor, *modules: nn.Module) -> None:
        for module in modules:
            self.optimizers[module].zero_grad()
        loss.backward()
        for module in modules:
            self.optimizers[module].step()

    def compute_values(self, critics: nn.ModuleList, latents: Tensor, actions: Tensor) -> Tensor:
        return torch.stack([critic(torch.cat([latents, actions], 1)) for critic in critics])

    def run_update(self) -> None:
        stacks, next_stacks = self.agent_pair
        anchors = F.normalize(self.encode(scale_brightness(stacks)))
        with torch.no_grad():
            positives = F.normalize(self.encode(scale_brightness(stacks)))
        labels = torch.arange(len(stacks), device=stacks.device)
        self.minimize(F.cross_entropy(anchors @ positives.T, labels), self.encoder)

        agent_logits, expert_logits = (
            self.discriminator(self.encode_pair(pair)) for pair in (self.agent_pair, self.expert_pair)
        )
        self.minimize(F.softplus(agent_logits).mean() + F.softplus(-expert_logits).mean(), self.discriminator)

        with torch.no_grad():
            rewards = F.softplus(self.discriminator(self.encode_pair(self.agent_pair)))
            next_latents = self.encode(scale_brightness(next_stacks))
            next_values = self.compute_values(self.target_critics, next_latents, self.actor(next_latents))
        latents = self.encode(scale_brightness(stacks))
        errors = self.compute_values(self.critics, latents, self.actions) - (rewards + 0.99 * next_values.amin(0))
        self.minimize(errors.square().mean((1, 2)).sum(), self.critics, self.encoder)

        latents = latents.detach()
        self.minimize(-self.compute_values(self.critics, latents, self.actor(latents)).amin(0).mean(), self.actor)
        with torch.no_grad():
            for target, source in zip(self.target_critics.parameters(), self.critics.parameters(), strict=True):
                target.lerp_(source, 0.01)
