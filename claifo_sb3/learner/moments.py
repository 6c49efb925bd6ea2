"""Color moments: where each of a scene's few colors is, and how it is spread.

A convolutional encoder needs many examples of every position before it locates a small object. A centroid is right
from the first frame, to a fraction of a pixel.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_WORKING_SIDE = 48  # larger frames are averaged down to about this size
_MIN_CONTRAST, _MIN_PALETTE_CONTRAST = 6.0, 20.0  # levels from the background
_COLOR_DEVIATION = 12.0  # levels
_MAX_COVERAGE, _MIN_MASS = 1.2, 0.05
_PALETTE_SAMPLE_COUNT, _CANDIDATE_COUNT, _BIN_SIZE = 4000, 200, 24
_MIN_STD, _MAX_VALUE, _GAIN = 0.02, 3.0, 0.5  # the gain gives about the standard deviation of the learned latents
_MOMENT_COUNT = 5
_MAX_FOREGROUND_FRACTION = 0.3  # of the pixels. Above it, the median frame is not treated as a background.


def _fit_coverage(changes: Tensor, contrasts: Tensor) -> tuple[Tensor, Tensor]:
    """How much of a pixel a color covers, and the squared error left. Axis -2 holds differences from the background."""
    products, norms = (changes * contrasts).sum(-2), contrasts.square().sum(-2) + 100
    coverage = (products / norms).clamp(0.0, _MAX_COVERAGE)
    return coverage, changes.square().sum(-2) + coverage * (coverage * norms - 2 * products)


def _fit_palette(frames: Tensor, background: Tensor, count: int) -> Tensor:
    """``(count, 3)`` colors, each in turn the one that best explains the foreground. Rare colors count for more."""
    distances = (frames - background).norm(dim=1)
    # The pixels that differ most in their neighborhood are the least mixed with the background.
    is_pure = (distances > _MIN_PALETTE_CONTRAST) & (distances >= 0.85 * F.max_pool2d(distances, 3, 1, 1))
    if not is_pure.any():
        return frames.new_zeros(count, 3)
    colors, behind = (each.movedim(1, -1)[is_pure] for each in (frames, background.expand_as(frames)))
    chosen = torch.linspace(0, len(colors) - 1, _PALETTE_SAMPLE_COUNT).long()
    colors, behind = colors[chosen], behind[chosen]
    _, bins, counts = (colors // _BIN_SIZE).unique(dim=0, return_inverse=True, return_counts=True)
    weights = counts[bins].rsqrt()
    levels = torch.linspace(0, 0.999, _CANDIDATE_COUNT) * weights.sum()
    candidates = colors[torch.searchsorted(weights.cumsum(0), levels)]
    errors = _fit_coverage((colors - behind)[..., None], candidates.T - behind[..., None])[1].clamp(min=0).sqrt()
    palette = []
    for _ in range(count):
        best = (weights @ errors).argmin()
        palette.append(candidates[best])
        errors = errors.minimum(errors[:, best, None])
    return torch.stack(palette)


class ColorMoments(nn.Module):
    """Fixed features of a stack: each color's centroid, covariance and displacement.

    They are 0 until calibrated, and stay 0 in a scene without a still background.

    :param size: The frames' height and width.
    :param color_count: The size of the palette.
    """

    background: Tensor
    palette: Tensor
    monomials: Tensor
    mean: Tensor
    gain: Tensor

    def __init__(self, size: tuple[int, ...], color_count: int) -> None:
        super().__init__()
        self.dim, self._stride = (_MOMENT_COUNT + 2) * color_count, max(min(size) // _WORKING_SIDE, 1)
        y, x = torch.cartesian_prod(*(torch.linspace(-1, 1, side // self._stride) for side in size)).T
        self.register_buffer("monomials", torch.stack([x**0, x, y, x * x, x * y, y * y], 1), persistent=False)
        self.register_buffer("background", torch.zeros(3, len(x)))
        self.register_buffer("palette", torch.zeros(color_count, 3))
        self.register_buffer("mean", torch.zeros(self.dim))
        self.register_buffer("gain", torch.zeros(self.dim))

    def _shrink_frames(self, frames: Tensor) -> Tensor:
        return frames.float() if self._stride == 1 else F.avg_pool2d(frames.float(), self._stride)

    def calibrate(self, agent_stacks: Tensor, expert_stacks: Tensor) -> None:
        """Fit the palette to the agent's stacks, and all else to both: the warm-up may show only an episode or two."""
        stacks = torch.cat([agent_stacks, expert_stacks])
        frames = self._shrink_frames(stacks[:, -3:]).cpu()
        background = frames.median(0, keepdim=True).values
        if ((frames - background).norm(dim=1) > _MIN_CONTRAST).float().mean() > _MAX_FOREGROUND_FRACTION:
            return
        self.background.copy_(background[0].flatten(1))
        self.palette.copy_(_fit_palette(frames[: len(agent_stacks)], background, len(self.palette)))
        values = torch.cat([self._combine_frames(self._measure_stacks(part)) for part in stacks.split(64)])
        self.mean.copy_(values.mean(0))
        self.gain.copy_(1 / values.std(0, correction=0).clamp(min=_MIN_STD))

    def measure_frames(self, frames: Tensor) -> Tensor:
        """``(N, 3, H, W)`` in 0..255 to ``(N, 5 * colors)``: the centroids' x and y, and then the covariances."""
        changes = self._shrink_frames(frames).flatten(2)[:, None] - self.background
        coverage, errors = _fit_coverage(changes, self.palette[..., None] - self.background)
        is_foreground = changes.square().sum(2) > _MIN_CONTRAST**2
        weights = coverage * is_foreground * (errors / (-2 * _COLOR_DEVIATION**2)).softmax(1)
        mass, *sums = (weights @ self.monomials).unbind(2)
        x, y, xx, xy, yy = (each / (mass + _MIN_MASS) for each in sums)
        xx, xy, yy = xx - x * x, xy - x * y, yy - y * y
        extent = ((xx + yy).abs() + 1e-3).sqrt()  # makes the covariance grow like a length, as the centroid does
        return torch.cat([x, y, xx / extent, xy / extent, yy / extent], 1)

    def _measure_stacks(self, stacks: Tensor) -> Tensor:
        ends = torch.stack([stacks[:, :3], stacks[:, -3:]], 1)
        return self.measure_frames(ends.flatten(0, 1)).reshape(-1, 2 * _MOMENT_COUNT * self.palette.shape[0])

    def _combine_frames(self, moments: Tensor) -> Tensor:
        count = self.palette.shape[0]
        newest = moments[..., -_MOMENT_COUNT * count :]
        return torch.cat([newest, newest[..., : 2 * count] - moments[..., : 2 * count]], -1)

    def standardize(self, moments: Tensor) -> Tensor:
        """The features, from the concatenated :meth:`measure_frames` of each stack's frames."""
        return _GAIN * ((self._combine_frames(moments) - self.mean) * self.gain).clamp(-_MAX_VALUE, _MAX_VALUE)

    def forward(self, stacks: Tensor) -> Tensor:
        return self.standardize(self._measure_stacks(stacks))
