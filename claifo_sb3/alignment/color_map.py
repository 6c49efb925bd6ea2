"""A per-pixel recoloring: it can change a frame's appearance but cannot move anything in it."""

import itertools
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

_HIDDEN_SIZE, _BATCH_SIZE = 48, 512
_PIXELS_PER_PASS = 2**13
# Levels, summed over the channels. A dim, scrolling floor must exceed it, because the background offset is static.
_MAX_STATIC_DEVIATION = 6
_MIN_STATIC_FRAME_FRACTION = 0.6
_MAX_BACKGROUND_OFFSET = 16  # levels


def encode_pixels(colors: Tensor, rows: Tensor, columns: Tensor, size: tuple[int, ...]) -> Tensor:
    """``(..., 5)``: each pixel's color and position, scaled to about -2..2."""
    position = torch.stack(torch.broadcast_tensors(4 * rows / size[0] - 2, 2 * columns / size[1] - 1), -1)
    return torch.cat([colors / 64 - 2, position.expand(*colors.shape[:-1], 2)], -1)


class RegressionBatch(NamedTuple):
    """Outputs of :func:`encode_pixels`, their target colors, and their sampling weights."""

    inputs: Tensor
    targets: Tensor
    weights: Tensor

    def normalize_weights(self, total: float) -> RegressionBatch:
        return self._replace(weights=total * self.weights / self.weights.sum())

    def concatenate(self, other: RegressionBatch) -> RegressionBatch:
        return RegressionBatch(*map(torch.cat, zip(self, other, strict=True)))


class ColorMap(nn.Module):
    """A small network from :func:`encode_pixels` to a color, and a per-pixel offset for the static background."""

    #: The recolored background, where it nearly equals the agent's, and 0 elsewhere. The name is a stored key.
    plate: Tensor
    #: The offset that is added to pixels near ``plate``. The name is a stored key.
    touch_up: Tensor

    def __init__(self, size: tuple[int, ...]) -> None:
        super().__init__()
        shapes = itertools.pairwise((5, _HIDDEN_SIZE, _HIDDEN_SIZE, 3))
        layers = [(nn.Linear(*shape), nn.ReLU(inplace=True)) for shape in shapes]
        self.net = nn.Sequential(*list(itertools.chain(*layers))[:-1])
        self.register_buffer("plate", torch.zeros(*size, 3))
        self.register_buffer("touch_up", torch.zeros(*size, 3))

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> ColorMap:
        with torch.random.fork_rng([]):
            color_map = cls(arrays["plate"].shape[:2])
        color_map.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
        return color_map

    @classmethod
    def from_gains(cls, size: tuple[int, ...], gains: np.ndarray) -> ColorMap:
        """The map that multiplies each channel by its gain."""
        color_map = cls(size)
        arrays = {name: np.zeros_like(array) for name, array in color_map.to_arrays().items()}
        for layer, diagonal, bias in ((0, 1, 2), (2, 1, 0), (4, gains, -1.5)):  # the biases undo the scaling
            arrays[f"net.{layer}.weight"][range(3), range(3)], arrays[f"net.{layer}.bias"][:3] = diagonal, bias
        return cls.from_arrays(arrays)

    @property
    def frame_shape(self) -> tuple[int, ...]:
        return tuple(self.plate.shape)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {name: tensor.numpy() for name, tensor in self.state_dict().items()}

    def forward(self, inputs: Tensor) -> Tensor:
        return 64 * self.net(inputs) + 96

    @torch.no_grad()
    def recolor(self, frames: np.ndarray) -> np.ndarray:
        """uint8 ``(T, H, W, 3)`` to the same."""
        # Most pixels never change, so only the first frame and the changes from it are computed.
        differs = frames != frames[0]
        changed = differs[..., 0] | differs[..., 1] | differs[..., 2]
        changed[0] = False
        result = np.empty(frames.shape, np.uint8)
        result[:] = self._recolor_pixels(frames[0].reshape(-1, 3), np.arange(changed[0].size)).reshape(frames[0].shape)
        indices = np.flatnonzero(changed)
        result.reshape(-1, 3)[indices] = self._recolor_pixels(frames.reshape(-1, 3)[indices], indices % changed[0].size)
        return result

    def _recolor_pixels(self, colors: np.ndarray, pixel_indices: np.ndarray) -> np.ndarray:
        size, result = self.plate.shape[:2], np.empty_like(colors)
        for start in range(0, len(colors), _PIXELS_PER_PASS):
            chunk = slice(start, start + _PIXELS_PER_PASS)
            index = torch.from_numpy(pixel_indices[chunk])
            mapped = self(encode_pixels(torch.tensor(colors[chunk]).float(), index // size[1], index % size[1], size))
            distance = (mapped - self.plate.view(-1, 3).index_select(0, index)).abs().sum(1, keepdim=True)
            mapped += (2 - distance / 12).clamp(0, 1) * self.touch_up.view(-1, 3).index_select(0, index)
            result[chunk] = mapped.round().clamp(0, 255).byte().numpy()
        return result

    def fit_background_offset(self, expert_frames: np.ndarray, agent_frames: np.ndarray) -> None:
        """Where both domains show a static, nearly equal background, make it exactly equal.

        The map then takes frames of this size.
        """
        self.plate = self.touch_up = torch.zeros(expert_frames.shape[1:])
        expert_median, expert_static = compute_static_background(self.recolor(expert_frames))
        agent_median, agent_static = compute_static_background(agent_frames)
        offset = agent_median - expert_median
        mask = expert_static & agent_static & (np.abs(offset).max(-1) < _MAX_BACKGROUND_OFFSET)
        # Elsewhere the median may show the expert, and it is saved with the model.
        self.plate = torch.from_numpy(expert_median * mask[..., None])
        self.touch_up = torch.from_numpy(offset * mask[..., None])


class ColorMapTrainer:
    """A new :class:`ColorMap` and its optimizer."""

    def __init__(self, size: tuple[int, ...], steps_per_round: int) -> None:
        self.color_map, self._steps_per_round = ColorMap(size), steps_per_round
        self._optimizer = torch.optim.Adam(self.color_map.parameters(), fused=True)

    def train_round(self, data: RegressionBatch, learning_rate: float, use_columns: bool = True) -> None:
        """Regress each input on the weighted median of its targets."""
        inputs, targets, weights = data
        self._optimizer.param_groups[0]["lr"] = learning_rate
        indices = torch.multinomial(weights, self._steps_per_round * _BATCH_SIZE, replacement=True)
        for batch in indices.split(_BATCH_SIZE):
            self._optimizer.zero_grad()
            (self.color_map(inputs.index_select(0, batch)) - targets.index_select(0, batch)).abs().mean().backward()
            self._optimizer.step()
            if not use_columns:
                self.color_map.net.get_parameter("0.weight").detach()[:, -1] = 0


def compute_static_background(frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The median frame, and a mask of the pixels at which most frames equal it."""
    median = np.median(frames, axis=0).astype(np.float32)
    return median, (np.abs(frames - median).sum(-1) < _MAX_STATIC_DEVIATION).mean(0) > _MIN_STATIC_FRAME_FRACTION
