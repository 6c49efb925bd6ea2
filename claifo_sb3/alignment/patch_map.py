"""A map from each pixel's neighborhood to its color. It separates parts of one color, and removes a background."""

import itertools

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from claifo_sb3.alignment.color_map import ColorMap

_WIDTHS = (107, 96, 48, 4)
_RING = [(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x]
_OFFSETS = torch.tensor([(0, 0), *((distance * y, distance * x) for distance in (1, 2, 4) for y, x in _RING)])
_INNER_VALUE_COUNT, _UNIT = 27, 48
_PIXELS_PER_PASS = 2**11


class PatchMap(nn.Module):
    """A small network that reads 25 pixels within 4 of a source pixel, and blends a color into the env's background."""

    #: The scene's background in the videos' colors and in the env's, and each pixel's source
    #: ``(row, column)``. The names are stored keys.
    video_background: Tensor
    env_background: Tensor
    sources: Tensor

    def __init__(self, video_background: Tensor, env_background: Tensor, sources: Tensor) -> None:
        super().__init__()
        layers = [(nn.Linear(*shape), nn.ReLU(inplace=True)) for shape in itertools.pairwise(_WIDTHS)]
        self.net = nn.Sequential(*list(itertools.chain(*layers))[:-1])
        self.register_buffer("video_background", video_background)
        self.register_buffer("env_background", env_background)
        self.register_buffer("sources", sources)
        size = torch.tensor(sources.shape[:2])
        neighbors = (sources.view(-1, 1, 2) + _OFFSETS).clamp(torch.zeros_like(size), size - 1)
        self._neighbors = neighbors[..., 0] * size[1] + neighbors[..., 1]
        positions = torch.cartesian_prod(*(torch.linspace(-2, 2, int(side)) for side in size))
        inner = video_background.view(-1, 3)[self._neighbors].flatten(1)[:, :_INNER_VALUE_COUNT]
        self._constants = torch.cat([inner, env_background.view(-1, 3) / _UNIT - 2, positions], 1)

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> PatchMap:
        state = {name: torch.tensor(array) for name, array in arrays.items()}
        with torch.random.fork_rng([]):
            patch_map = cls(state["video_background"], state["env_background"], state["sources"])
        patch_map.load_state_dict(state)
        return patch_map

    @property
    def frame_shape(self) -> tuple[int, ...]:
        return tuple(self.env_background.shape)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {name: tensor.numpy() for name, tensor in self.state_dict().items()}

    def forward(self, frames: Tensor, indices: Tensor) -> tuple[Tensor, Tensor]:
        """For flat pixel ``indices`` of float ``(T, H, W, 3)`` frames: the colors, and the logits of their opacity."""
        pixels = indices % len(self._neighbors)
        neighbors = self._neighbors.index_select(0, pixels).add_((indices - pixels)[:, None])
        patches = frames.view(-1, 3).index_select(0, neighbors.flatten()).view(len(indices), -1)
        background, constants = self._constants.index_select(0, pixels).tensor_split([_INNER_VALUE_COUNT], 1)
        change = (patches[:, :_INNER_VALUE_COUNT] - background) / _UNIT
        outputs = self.net(torch.cat([(patches - 128) / _UNIT, change / (change.abs() + 0.1).sqrt(), constants], 1))
        logits, env_background = 4 * outputs[:, 3:] + 1, self.env_background.view(-1, 3).index_select(0, pixels)
        # The opacity reaches exactly 0, so that a static background becomes exactly the env's.
        return torch.lerp(env_background, 96 + 64 * outputs[:, :3], F.hardsigmoid(logits)), logits[:, 0]

    @torch.no_grad()
    def recolor(self, frames: np.ndarray) -> np.ndarray:
        """uint8 ``(T, H, W, 3)`` to the same."""
        result = np.empty(frames.shape, np.uint8)
        for index, frame in enumerate(frames):
            pixels, floats = torch.arange(len(self._neighbors)), torch.tensor(frame).float()
            if index:  # only pixels whose input changed are computed again
                result[index] = result[index - 1]
                pixels = pixels[(frame != frames[index - 1]).any(-1).ravel()[self._neighbors].any(1)]
            for chunk in pixels.split(_PIXELS_PER_PASS) if len(pixels) else ():
                colors, _ = self(floats, chunk)
                result[index].reshape(-1, 3)[chunk.numpy()] = colors.round().clamp(0, 255).byte().numpy()
        return result


type FrameMap = ColorMap | PatchMap


def is_patch_map(arrays: dict[str, np.ndarray]) -> bool:
    return "sources" in arrays


def load_frame_map(arrays: dict[str, np.ndarray]) -> FrameMap:
    """The inverse of either class's ``to_arrays``."""
    return (PatchMap if is_patch_map(arrays) else ColorMap).from_arrays(arrays)
