"""Batched augmentations of frame stacks.

Each takes floats ``(B, 3 * frames, H, W)`` in 0..255 and returns the same. Each stack gets its own parameters, shared
by its frames. None branches on a tensor's value, so all can be compiled and captured.
They may overwrite their input.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from claifo_sb3.learner.rng import get_generator, sample_normal, sample_uniform

Augmentation = Callable[[Tensor], Tensor]
_VALUES_IN_CACHE = 2**19


def _apply_in_chunks(augment: Augmentation) -> Augmentation:
    """On a CPU, process a few stacks at a time, so that the many passes over them stay in its cache."""

    @functools.wraps(augment)
    def run(stacks: Tensor) -> Tensor:
        count = max(_VALUES_IN_CACHE // stacks[0].numel(), 1) if stacks.is_cpu else len(stacks)
        for start in range(0, len(stacks), count):
            stacks[start : start + count] = augment(stacks[start : start + count])
        return stacks

    return run


def shift_randomly(stacks: Tensor, pad: int = 4, group_size: int = 1) -> Tensor:
    """Move by up to ``pad`` pixels each way, repeating the border. Each ``group_size`` stacks share an offset."""
    count, channels, height, width = stacks.shape
    device = stacks.device
    offsets = torch.randint(-pad, pad + 1, (2, count // group_size, 1), generator=get_generator(), device=device)
    dy, dx = offsets.repeat_interleave(group_size, 1)
    # Padded, and in the channels-last order of the convolutions, a shifted row is one contiguous run of values.
    padded = stacks.new_empty(count, height, width + 2 * pad, channels)
    pixels = stacks.permute(0, 2, 3, 1)
    padded[:, :, :pad], padded[:, :, pad + width :] = pixels[:, :, :1], pixels[:, :, -1:]
    padded[:, :, pad : pad + width] = pixels
    rows = (torch.arange(height, device=device) + dy).clamp_(0, height - 1)
    rows += height * torch.arange(count, device=device)[:, None]
    runs = padded.flatten().unfold(0, width * channels, channels)
    shifted = runs.index_select(0, ((width + 2 * pad) * rows + pad + dx).flatten())
    return shifted.view(count, height, width, channels).permute(0, 3, 1, 2)


def scale_brightness(stacks: Tensor, low: float = 1.0, high: float = 4.0) -> Tensor:
    return (stacks * _sample_per_stack(stacks, low, high)).clamp_(max=255)


@_apply_in_chunks
def distort_colors(stacks: Tensor) -> Tensor:
    frames = _jitter(_split_frames(stacks))
    for change in (_convert_to_gray, _blur, _invert, _permute_channels):
        frames = _apply_with_probability(0.2, change, frames)
    return frames.flatten(1, 2)


@_apply_in_chunks
def distort_fully(stacks: Tensor) -> Tensor:
    frames = _apply_with_probability(0.2, _convert_to_gray, _jitter(_split_frames(stacks)))
    frames = _apply_with_probability(0.2, _invert, _apply_with_probability(0.1, _blur, frames))
    return _flip_and_crop(frames.flatten(1, 2))


AUGMENTATIONS: dict[str, Augmentation] = {
    "brightness": scale_brightness,
    "brightness-adroit": functools.partial(scale_brightness, low=0.5, high=2.0),
    "color": distort_colors,
    "full": distort_fully,
    "shift": shift_randomly,
}


class SmoothNoise:
    """Adds to each frame a smooth random field with the color covariance of alignment's residual.

    :param covariance_root: ``(3, 3)``. Its product with its transpose is the covariance of the field's color.
    """

    GRID = 4

    def __init__(self, covariance_root: np.ndarray, size: tuple[int, int], device: torch.device) -> None:
        cells = torch.eye(self.GRID**2).view(-1, 1, self.GRID, self.GRID)
        self._fields = F.interpolate(cells, size, mode="bilinear").flatten(1).to(device)
        self._covariance_root = torch.tensor(covariance_root, dtype=torch.float32, device=device)

    def __call__(self, stacks: Tensor) -> Tensor:
        planes = stacks.reshape(-1, self._fields.shape[1])
        cells = self._covariance_root @ sample_normal((len(planes) // 3, 3, len(self._fields)), stacks.device)
        return planes.addmm_(cells.flatten(0, 1).to(stacks.dtype), self._fields.to(stacks.dtype)).view(stacks.shape)


class UserAugmentation:
    """A user's function of float32 stacks, or an albumentations pipeline, with its result checked."""

    def __init__(self, function: Any) -> None:
        self._function = function
        self._is_albumentations = any(cls.__module__.startswith("albumentations") for cls in type(function).__mro__)

    def __call__(self, stacks: Tensor) -> Tensor:
        floats = stacks.to(torch.float32, copy=True)
        result = self._apply_albumentations(floats) if self._is_albumentations else self._function(floats)
        if not isinstance(result, Tensor) or result.shape != stacks.shape:
            raise ValueError(
                f"The augmentation must return a tensor of its input's shape, {tuple(stacks.shape)}, "
                f"not {getattr(result, 'shape', type(result).__name__)}."
            )
        return result.to(stacks, copy=True)  # later steps overwrite it, and the user may have kept it

    def _apply_albumentations(self, stacks: Tensor) -> Tensor:
        self._function.set_random_seed(int(torch.randint(2**31, ())))  # it ignores the global seeds
        clips = _split_frames(stacks).byte().permute(0, 1, 3, 4, 2).contiguous().cpu().numpy()
        changed = np.stack([self._function(images=clip)["images"] for clip in clips])
        return torch.from_numpy(changed).permute(0, 1, 4, 2, 3).flatten(1, 2)


def find_augmentation(choice: Any) -> Augmentation | None:
    """The augmentation for a name, a callable or ``None``."""
    if choice is None or choice == "none":
        return None
    if callable(choice):
        return UserAugmentation(choice)
    if not isinstance(choice, str) or choice not in AUGMENTATIONS:
        raise ValueError(
            f"Unknown augmentation {choice!r}. Choose from auto, none, {', '.join(AUGMENTATIONS)}, or pass a function."
        )
    return AUGMENTATIONS[choice]


def _split_frames(stacks: Tensor) -> Tensor:
    return stacks.float().unflatten(1, (-1, 3))


def _sample_per_stack(like: Tensor, low: float, high: float) -> Tensor:
    """One value for each stack, shaped to broadcast."""
    return (low + (high - low) * sample_uniform((len(like), *[1] * (like.ndim - 1)), like.device)).to(like.dtype)


def _apply_with_probability(probability: float, change: Augmentation, frames: Tensor) -> Tensor:
    """Only a fixed fraction of the stacks is processed, which keeps shapes static and each stack's chance exact."""
    count = math.ceil(probability * len(frames))
    chosen = sample_uniform((len(frames),), frames.device).argsort()[:count]
    part = frames.index_select(0, chosen)
    changes = _sample_per_stack(part, 0, 1) < probability * len(frames) / count
    return frames.index_copy_(0, chosen, torch.lerp(part, change(part), changes.to(part.dtype)))


def _convert_to_gray(frames: Tensor) -> Tensor:
    red, green, blue = frames.split(1, 2)
    return (0.2989 * red).add_(green, alpha=0.587).add_(blue, alpha=0.114)


def _invert(frames: Tensor) -> Tensor:
    return 255 - frames


def _permute_channels(frames: Tensor) -> Tensor:
    order = sample_uniform((len(frames), 1, 3, 1, 1), frames.device).argsort(2)
    return frames.gather(2, order.expand_as(frames))


def _jitter(frames: Tensor) -> Tensor:
    frames = frames.mul_(_sample_per_stack(frames, 0.2, 1.8)).clamp_(0, 255)
    frames = torch.lerp(
        _convert_to_gray(frames).mean((3, 4), keepdim=True), frames, _sample_per_stack(frames, 0.2, 1.8)
    ).clamp_(0, 255)
    frames = torch.lerp(_convert_to_gray(frames), frames, _sample_per_stack(frames, 0.2, 1.8)).clamp_(0, 255)
    return rotate_hue(frames, _sample_per_stack(frames, -0.2, 0.2))


def rotate_hue(frames: Tensor, turns: Tensor) -> Tensor:
    """Rotate the HSV hue of ``(B, frames, 3, H, W)`` by a fraction of the color circle."""
    red, green, blue = frames.split(1, 2)
    value = torch.maximum(torch.maximum(red, green), blue)
    minimum = torch.minimum(torch.minimum(red, green), blue)
    chroma = value - minimum
    # The unsigned angle from red, then its sign.
    angle_from_red = (green + blue).add_(value).sub_(red).sub_(minimum, alpha=2)
    sixths = angle_from_red.copysign_(green - blue).div_(chroma.clamp(min=1e-6)).add_(6 * turns)
    # Each channel fades with the distance, around the circle, from its own hue: red 0, green 2, blue 4.
    distance = sixths.div_(6) - torch.arange(3, device=frames.device).view(3, 1, 1) / 3
    return torch.addcmul(value, chroma, distance.sub_(distance.round()).abs_().sub_(1 / 6).clamp_(0, 1 / 6), value=-6)


def _blur(frames: Tensor) -> Tensor:
    side = torch.exp(-0.5 / _sample_per_stack(frames, 1, 2) ** 2)
    padded = F.pad(frames.flatten(0, 1), (1,) * 4, "reflect").unflatten(0, frames.shape[:2])
    rows = torch.addcmul(padded[..., 1:-1], padded[..., :-2] + padded[..., 2:], side)
    return torch.addcmul(rows[..., 1:-1, :], rows[..., :-2, :] + rows[..., 2:, :], side) / (1 + 2 * side) ** 2


def _flip_and_crop(stacks: Tensor) -> Tensor:
    area, aspect, *rest = sample_uniform((6, len(stacks)), stacks.device)
    area, aspect = 0.8 + 0.2 * area, 0.9 + 0.2 * aspect
    extent = torch.stack([area * aspect, area / aspect], 1).sqrt().clamp(max=1)
    center = (1 - extent) * (2 * torch.stack(rest[:2], 1) - 1)
    flips = 1 - 2 * (torch.stack(rest[2:], 1) < 0.1).float()
    theta = torch.cat([torch.diag_embed(extent * flips), center[..., None]], 2)
    grid = F.affine_grid(theta, list(stacks.shape), align_corners=False)
    return F.grid_sample(stacks, grid, padding_mode="border", align_corners=False)
