"""A frozen pretrained image network as the features extractor."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn
from torch.nn import functional as F

_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_HIDDEN_WIDTH = 256


class FrozenBackbone(nn.Module):
    """Frames ``(N, 3, H, W)`` in 0..1 to features ``(N, D)``. It stays in evaluation mode, and copies share it."""

    mean: Tensor
    std: Tensor

    def __init__(self, network: nn.Module, input_size: int | None, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.network, self.input_size = network.requires_grad_(False).eval(), input_size
        self.register_buffer("mean", torch.tensor(mean).view(3, 1, 1))
        self.register_buffer("std", torch.tensor(std).view(3, 1, 1))

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def forward(self, frames: Tensor) -> Tensor:
        if self.input_size is not None:
            frames = F.interpolate(frames, self.input_size, mode="bilinear")
        output = self.network((frames - self.mean) / self.std)
        # Hugging Face's models return a tuple-like object whose first entry is the last hidden state.
        return (output if isinstance(output, Tensor) else output[0]).flatten(1).float()


class PretrainedExtractor(BaseFeaturesExtractor):
    """A frozen backbone on each frame, then a small trained head on the stack's features.

    This package's algorithms run the backbone once for each stored frame and cache the result. Cached features
    cannot be augmented, so training then has no augmentation, shift or contrastive loss.

    :param observation_space: A ``(3 * frames, H, W)`` image space.
    :param make_backbone: Returns a module from normalized ``(N, 3, H, W)`` frames to features of any shape.
    :param features_dim: Size of the latent vector.
    :param input_size: The side that frames are resized to for the backbone. By default they keep their size.
    :param mean: The per-channel mean that the backbone expects to be subtracted. By default ImageNet's.
    :param std: The per-channel standard deviation, likewise.
    """

    feature_mean: Tensor
    feature_gain: Tensor

    def __init__(
        self,
        observation_space: spaces.Box,
        make_backbone: Callable[[], nn.Module],
        features_dim: int = 50,
        input_size: int | None = None,
        mean: Sequence[float] = _IMAGENET_MEAN,
        std: Sequence[float] = _IMAGENET_STD,
    ) -> None:
        super().__init__(observation_space, features_dim)
        channels, *size = observation_space.shape
        self.backbone = FrozenBackbone(make_backbone(), input_size, mean, std)
        frame_feature_dim = self.backbone(torch.zeros(1, 3, *size)).shape[1]
        self.register_buffer("feature_mean", torch.zeros(frame_feature_dim))
        self.register_buffer("feature_gain", torch.tensor(1.0))
        self.head = nn.Sequential(
            nn.Linear(channels // 3 * frame_feature_dim, _HIDDEN_WIDTH),
            nn.ReLU(),
            nn.Linear(_HIDDEN_WIDTH, features_dim),
            nn.LayerNorm(features_dim),
            nn.Tanh(),
        )

    @torch.no_grad()
    def embed_frames(self, frames: Tensor) -> Tensor:
        """uint8 ``(N, 3, H, W)`` frames to the backbone's ``(N, D)`` features."""
        return self.backbone(frames / 255)

    def calibrate(self, frames: Tensor) -> None:
        """Standardize the features of these uint8 frames. Most of each feature is the constant background."""
        features = torch.cat([self.embed_frames(batch) for batch in frames.split(64)])
        self.feature_mean.copy_(features.mean(0))
        self.feature_gain.copy_(1 / (features - self.feature_mean).std().clamp(min=1e-6))

    def project_features(self, features: Tensor) -> Tensor:
        """The stacks' ``(B, frames * D)`` backbone features to latents."""
        centered = features.unflatten(1, (-1, len(self.feature_mean))) - self.feature_mean
        return self.head((self.feature_gain * centered).flatten(1))

    def forward(self, observations: Tensor) -> Tensor:
        features = self.backbone(observations.unflatten(1, (-1, 3)).flatten(0, 1))
        return self.project_features(features.unflatten(0, (observations.shape[0], -1)).flatten(1))
