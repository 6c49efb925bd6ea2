"""The encoder φ, from a stack of frames to a latent vector."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

from claifo_sb3.learner.moments import ColorMoments
from claifo_sb3.learner.pretrained import PretrainedExtractor


def make_patch_layers(patch_size: int) -> list[tuple[int, int, int]] | None:
    """``layers`` for :class:`ContrastiveExtractor` that read each pixel once, or its default for 0."""
    return [(32, patch_size, patch_size), (32, 3, 1)] if patch_size else None


class ContrastiveExtractor(BaseFeaturesExtractor):
    """Unpadded convolutions with ReLU, then a linear layer, LayerNorm and tanh.

    :param observation_space: A ``(channels, H, W)`` image space.
    :param features_dim: Size of the latent vector.
    :param layers: Each convolution's ``(filters, kernel, stride)``. By default the first strides down to about
        16 x 16, so that the later layers cost the same at any frame size.
    """

    def __init__(
        self,
        observation_space: spaces.Box,
        features_dim: int = 50,
        layers: Sequence[Sequence[int]] | None = None,
    ) -> None:
        super().__init__(observation_space, features_dim)
        channels, *size = observation_space.shape
        step = max(round(min(size) / 16), 1)
        convolutions: list[nn.Module] = []
        for filters, kernel, stride in layers or [(16, step + 2, step), (32, 3, 2), (32, 3, 1)]:
            convolutions += [nn.Conv2d(channels, filters, kernel, stride), nn.ReLU(inplace=True)]
            channels, size = filters, [(side - kernel) // stride + 1 for side in size]
            if min(size) < 1:
                raise ValueError(
                    f"Frames of {observation_space.shape[1:]} are too small for the encoder. Enlarge them."
                )
        self.convolutions = nn.Sequential(*convolutions)
        self.linear = nn.Linear(channels * size[0] * size[1], features_dim)
        self.norm = nn.LayerNorm(features_dim)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.orthogonal_(layer.weight, 2**0.5 if isinstance(layer, nn.Conv2d) else 1)
                nn.init.zeros_(layer.bias)  # type: ignore[arg-type]

    def forward(self, observations: Tensor) -> Tensor:
        maps = self.convolutions(observations.contiguous(memory_format=torch.channels_last))
        return self.norm(self.linear(maps.permute(0, 2, 3, 1).flatten(1)).float()).tanh()


class Encoder(nn.Module):
    """A features extractor behind the scaling of its input.

    ``ContrastiveExtractor`` and its subclasses get centered pixels: on 0.5 as in the paper, or, once calibrated, on
    the scene's background, which makes small moving parts stand out. Other extractors get 0..1, as in SB3.

    :param color_count: Append the moments of this many colors to the extractor's features.
    """

    gain: Tensor
    offset: Tensor

    def __init__(
        self, space: spaces.Box, extractor_class: type = ContrastiveExtractor, color_count: int = 0, **kwargs: Any
    ) -> None:
        super().__init__()
        self.extractor: BaseFeaturesExtractor = extractor_class(space, **kwargs)
        self.space, self.extractor_kwargs = space, kwargs
        self.color_count = color_count
        self.moments = ColorMoments(space.shape[1:], color_count) if color_count else None
        self.latent_dim = self.extractor.features_dim + (0 if self.moments is None else self.moments.dim)
        self._is_builtin = isinstance(self.extractor, ContrastiveExtractor)
        #: Whether the extractor has a frozen backbone, whose features training caches.
        self.is_frozen = isinstance(self.extractor, PretrainedExtractor)
        self.register_buffer("gain", torch.tensor(1 / 255))
        self.register_buffer("offset", torch.full(space.shape, -0.5 if self._is_builtin else 0.0))

    def get_weight_matrices(self) -> list[nn.Parameter]:
        """The parameters that suit Muon. A custom extractor, which may be large or pretrained, has none."""
        return [weight for weight in self.parameters() if weight.ndim > 1 and self._is_builtin]

    def get_frozen_embedding(self) -> Callable[[Tensor], Tensor] | None:
        """The frozen function from uint8 frames to features, if the encoder has one."""
        if self.moments is not None:
            return self.moments.measure_frames
        return self.extractor.embed_frames if isinstance(self.extractor, PretrainedExtractor) else None

    def calibrate(self, frames: np.ndarray) -> None:
        """Center on the median of the agent's uint8 ``(N, H, W, 3)`` frames, and scale by the residual."""
        if isinstance(self.extractor, PretrainedExtractor):
            self.extractor.calibrate(torch.from_numpy(frames).permute(0, 3, 1, 2).to(self.gain.device))
        elif self._is_builtin:
            background = np.median(frames, axis=0)
            gain = 0.5 / max(float((frames - background).std()), 2.0)
            self.gain.fill_(gain)
            self.offset.copy_(torch.from_numpy(-gain * background).permute(2, 0, 1).repeat(len(self.offset) // 3, 1, 1))

    def scale(self, pixels: Tensor) -> Tensor:
        """Floats in 0..255, which are overwritten, to the extractor's input."""
        return pixels.mul_(self.gain.to(pixels.dtype)).add_(self.offset.to(pixels.dtype))

    def embed(self, inputs: Tensor) -> Tensor:
        """Scaled stacks ``(B, C, H, W)``, or a frozen backbone's cached features ``(B, D)``, to the learned latents."""
        if inputs.ndim == 2 and isinstance(self.extractor, PretrainedExtractor):
            return self.extractor.project_features(inputs).float()
        return self.extractor(inputs if self._is_builtin else inputs.contiguous()).float()

    def forward(self, stacks: Tensor) -> Tensor:
        latents = self.embed(self.scale(stacks.to(torch.float32, copy=True)))
        return latents if self.moments is None else torch.cat([latents, self.moments(stacks)], 1)
