"""The losses that make the encoder ignore augmentation. Each compares two views of the same stacks."""

import copy

import torch
from torch import Tensor, nn

from claifo_sb3.learner import losses
from claifo_sb3.learner.encoder import Encoder
from claifo_sb3.learner.optimizers import polyak_update


class Representation(nn.Module):
    """``forward`` takes the encoder, the first view's latents, and both views as scaled pixels."""

    def __init__(self, encoder: Encoder, temperature: float, width: int) -> None:
        super().__init__()
        self.temperature = temperature

    def update_target(self, encoder: Encoder) -> None:
        """Called after each optimizer step."""


class InfoNCE(Representation):
    def forward(self, encoder: Encoder, latents: Tensor, first: Tensor, second: Tensor) -> Tensor:
        return losses.compute_info_nce_loss(latents, encoder.embed(second), self.temperature)


class Bilinear(Representation):
    def __init__(self, encoder: Encoder, temperature: float, width: int) -> None:
        super().__init__(encoder, temperature, width)
        self.weight = nn.Parameter(torch.rand(encoder.extractor.features_dim, encoder.extractor.features_dim))

    def forward(self, encoder: Encoder, latents: Tensor, first: Tensor, second: Tensor) -> Tensor:
        with torch.no_grad():
            positives = encoder.embed(second)
        return losses.compute_bilinear_nce_loss(latents, positives, self.weight)


class BYOL(Representation):
    """Its hidden layers are four times as wide as the other MLPs: 4096 with the paper's."""

    DECAY = 0.99

    def __init__(self, encoder: Encoder, temperature: float, width: int) -> None:
        super().__init__(encoder, temperature, width)
        hidden, size = 4 * width, encoder.extractor.features_dim // 2
        self.projector, self.predictor = (
            nn.Sequential(nn.Linear(inputs, hidden), nn.BatchNorm1d(hidden), nn.ReLU(), nn.Linear(hidden, size))
            for inputs in (encoder.extractor.features_dim, size)
        )
        self.target = copy.deepcopy(nn.Sequential(encoder.extractor, self.projector)).requires_grad_(False)

    def forward(self, encoder: Encoder, latents: Tensor, first: Tensor, second: Tensor) -> Tensor:
        directions = ((latents, second), (encoder.embed(second), first))
        forward_loss, reverse_loss = (
            losses.compute_byol_loss(self.predictor(self.projector(z)), self.target(view)) for z, view in directions
        )
        return forward_loss + reverse_loss

    def update_target(self, encoder: Encoder) -> None:
        online = [*encoder.extractor.parameters(), *self.projector.parameters()]
        polyak_update(self.target.parameters(), online, 1 - self.DECAY)


REPRESENTATIONS: dict[str, type[Representation]] = {"infonce": InfoNCE, "bilinear": Bilinear, "byol": BYOL}
