"""What the videos show behind the scene's moving parts, where the parts' colors do not explain it."""

import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional as F

_BIN_SIZE = 16  # levels
_MAX_EQUAL_LEVEL = 16
_MIN_CHANGING_FRACTION = 0.15  # of the clear pixels, in a typical frame of a moving background
_MIN_VISIBLE_FRACTION = 0.1
_PASTE_COUNT = 4


def _get_bins(colors: Tensor) -> Tensor:
    return (colors // _BIN_SIZE).long() @ torch.tensor([256, 16, 1])


def estimate_color_density(samples: Tensor, colors: Tensor) -> Tensor:
    """The density of ``samples`` at each of ``colors``, from a smoothed histogram. Both are ``(..., 3)``."""
    counts = torch.bincount(_get_bins(samples).flatten(), minlength=16**3).view(16, 16, 16)
    smoothed = torch.from_numpy(ndimage.gaussian_filter(counts.float().numpy(), 0.5))
    return (smoothed / (counts.sum().clamp(min=1) * _BIN_SIZE**3)).flatten()[_get_bins(colors)]


def extract_backgrounds(
    frames: Tensor, early_frames: Tensor, expected: Tensor, is_clear: Tensor, is_unvisited: Tensor, foreground: Tensor
) -> Tensor:
    """``(N, H, W, 3)`` backgrounds of the videos: one if it is still, and else many, derived from ``frames``.

    :param expected: The background that the parts' colors predict.
    :param is_clear: The pixels that show the background at the start of nearly every episode.
    :param is_unvisited: The pixels that show it in nearly every pose.
    :param foreground: ``(M, 3)`` samples of the colors of everything else.
    """
    if not is_clear.any():
        return expected[None]
    is_hidden = estimate_color_density(foreground, frames) > estimate_color_density(early_frames[:, is_clear], frames)
    is_hidden = F.max_pool2d(is_hidden.float(), 3, 1, 1).bool()  # edges blend with the background
    # Each pixel takes its color from the first of these selections that has enough frames.
    selections = (_is_equal(frames, expected), is_clear & _is_equal(frames, early_frames.median(0).values), ~is_hidden)
    still = torch.full_like(expected, torch.nan)
    for is_visible in selections:
        median = frames.masked_fill(~is_visible[..., None], torch.nan).nanmedian(0).values
        is_settled = still.isnan() & (is_visible.float().mean(0) > _MIN_VISIBLE_FRACTION)[..., None]
        still = torch.where(is_settled, median, still)
    still = expected + fill_gaps(still - expected)
    if (~_is_equal(frames, still) & ~is_hidden)[:, is_clear].float().mean(1).median() < _MIN_CHANGING_FRACTION:
        return still[None]
    cleaned = torch.where(is_hidden[..., None], still, frames)
    # Hiding the foreground also hides any background of its colors, so that is pasted back from where no part goes.
    # A copy of the robot or of the scene's own objects would teach the map to erase them.
    return torch.cat([cleaned, _paste_randomly(cleaned, frames, is_unvisited & ~_is_equal(frames, expected))])


def _paste_randomly(canvases: Tensor, frames: Tensor, masks: Tensor) -> Tensor:
    """``canvases``, each overlaid with the masked pixels of a few of ``frames``, at random offsets."""
    for _ in range(_PASTE_COUNT):
        shifts = torch.randint(max(frames.shape[1:3]), (len(frames), 2)).tolist()
        indices = torch.randperm(len(frames))
        canvases = torch.stack(
            [
                frames[index].roll(shift, (0, 1)).where(masks[index].roll(shift, (0, 1))[..., None], canvas)
                for canvas, index, shift in zip(canvases, indices, shifts, strict=True)
            ]
        )
    return canvases


def fill_gaps(image: Tensor) -> Tensor:
    """Replace each NaN pixel with the nearest other one, or with 0 if there is none."""
    nearest = ndimage.distance_transform_edt(image[..., 0].isnan().numpy(), return_distances=False, return_indices=True)
    return image.nan_to_num()[tuple(torch.from_numpy(nearest).long().clamp(min=0))]


def _is_equal(colors: Tensor, other: Tensor) -> Tensor:
    return (colors - other).abs().amax(-1) < _MAX_EQUAL_LEVEL
