"""Normalizes a loss by its running mean."""

import torch
from torch import Tensor, nn

_TARGET_MEAN = 0.05  # about the critics' loss early in a run whose rewards lie in 0..1
_SMOOTHING, _MIN_MEAN = 0.01, 1e-4


class LossNormalizer(nn.Module):
    """Rescales a loss so that its running mean stays the same.

    A critic's squared error grows with the square of the rewards. Unnormalized, it dominates the losses that share
    its encoder. The mean runs over many batches, so that one which holds a rare success still counts in full.
    """

    mean: Tensor
    latest: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name in ("mean", "latest"):  # not among the weights, so that a model loads with normalization on or off
            self.register_buffer(name, torch.tensor(1.0), persistent=False)

    def forward(self, loss: Tensor) -> Tensor:
        self.latest.copy_(loss.detach())
        return loss * (_TARGET_MEAN / self.mean.clamp(min=_MIN_MEAN))

    def update_mean(self) -> None:
        self.mean.lerp_(self.latest, _SMOOTHING)
