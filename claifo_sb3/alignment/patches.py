"""Small patches of frames, and nearest-neighbor search between two domains' patches.

Whole frames of an expert rarely resemble those of a random agent, but their parts do: a limb against the sky, an edge
of the floor. Patches are compared only with others from the same row.
"""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from claifo_sb3.alignment.color_map import ColorMap, encode_pixels

EXPERT_PATCHES_PER_ROW, AGENT_PATCHES_PER_ROW = 256, 1024
_ROW_COUNT, _RADIUS = 32, 2
CENTER = (2 * _RADIUS + 1) ** 2 // 2
_COLORS_PER_ROW, _COMMON_RANK = 48, 8


class Patches:
    """``count`` patches centered in ``mask``, from each of up to 32 rows. Rare colors are oversampled."""

    def __init__(self, frames: np.ndarray, count: int, rng: np.random.Generator, mask: np.ndarray) -> None:
        _, height, width, _ = frames.shape
        rows = np.unique(np.linspace(0, height - 1, _ROW_COUNT).round().astype(int))
        rows = rows[mask[rows].any(1)]
        coarse = frames[:, rows].transpose(1, 0, 2, 3).reshape(len(rows), -1, 3) >> 3
        bins = coarse.astype(np.int32) @ np.array([1024, 32, 1], np.int32)
        weights = np.bincount(bins.ravel())[bins] ** -0.4 * np.tile(mask[rows], len(frames))
        indices = np.stack([rng.choice(len(row), count, p=row / row.sum()) for row in weights])
        frame, column = (part[..., None] for part in np.divmod(indices, width))

        offsets = np.arange(-_RADIUS, _RADIUS + 1) * max(round(min(height, width) / 32), 1)
        dy, dx = (part.ravel() for part in np.meshgrid(offsets, offsets, indexing="ij"))
        y, x = (rows[:, None, None] + dy).clip(0, height - 1), (column + dx).clip(0, width - 1)
        self._frames, self._pixel_rows = frames, y
        self._indices = frame, y, x
        #: (rows, count, pixels, 3)
        self.colors = torch.from_numpy(frames[frame, y, x]).float()
        self.inputs = encode_pixels(self.colors, torch.from_numpy(y), torch.from_numpy(x), (height, width))
        # A pixel is rare if it is far from the colors that fill most of its row, in most frames.
        low, high = np.percentile(frames[:: max(len(frames) // 64, 1)], [20, 80], axis=(0, 2))[:, y]
        outside = torch.maximum(torch.from_numpy(low) - self.colors, self.colors - torch.from_numpy(high)).amax(-1)
        self.column = torch.from_numpy(column / width).float()
        contrast = compute_center_contrast(self.colors)
        #: (rows, count)
        self.contrast = contrast.amax(-1)
        self.typical_contrast = max(float(self.contrast.quantile(0.9)), 8.0)
        self.is_rare = outside > 0.3 * self.typical_contrast
        #: Which pixels differ from the center. A change of colors leaves it much the same.
        self.shape = contrast / (self.contrast[..., None] + 0.04 * self.typical_contrast)

    @cached_property
    def rarity(self) -> Tensor:
        """``(rows, count, pixels)``: 0 for a color that fills a sixth of its row, toward 1 for an outlier."""
        count, _, width, _ = self._frames.shape
        frame, column = np.divmod(np.random.default_rng(0).integers(count * width, size=_COLORS_PER_ROW), width)
        row_colors = torch.from_numpy(self._frames[frame, :, column]).float().transpose(0, 1)
        partitions = [
            np.partition(torch.cdist(colors.transpose(0, 1), row_colors[rows[0]]).numpy(), _COMMON_RANK - 1)
            for colors, rows in zip(self.colors, self._pixel_rows, strict=True)
        ]
        distances = torch.from_numpy(np.stack([each[..., _COMMON_RANK - 1].T for each in partitions]))
        return distances / (distances + 15)

    def compute_features(
        self, colors: Tensor, color_weight: float, shape_weight: float, use_rarity: bool = False
    ) -> Tensor:
        parts = [color_weight * colors.flatten(2), shape_weight * self.shape, 0.5 * self.column]
        return torch.cat([*parts, 2 * self.rarity] if use_rarity else parts, -1)

    def gather_colors(self, frames: np.ndarray) -> Tensor:
        """The same patches of a recolored copy of the frames."""
        return torch.from_numpy(frames[self._indices]).float()

    @torch.no_grad()
    def map_colors(self, color_map: ColorMap) -> Tensor:
        return torch.stack([color_map(row) for row in self.inputs]).clamp(0, 255)


def compute_center_contrast(colors: Tensor) -> Tensor:
    """Each pixel's distance in color from the center of its patch."""
    return (colors - colors[:, :, CENTER, None]).norm(dim=-1)


def find_nearest(queries: Tensor, candidates: Tensor) -> Tensor:
    """For each query ``(rows, n, d)``, the index of the closest candidate in its row."""
    squared_norms = candidates.square().sum(-1)
    return torch.stack(
        [
            torch.from_numpy(torch.addmm(squared_norm, query, candidate.T, alpha=-2).numpy().argmin(1))
            for query, candidate, squared_norm in zip(queries, candidates, squared_norms, strict=True)
        ]
    )


def gather_per_row(values: Tensor, *indices: Tensor) -> Tensor:
    """Index each row's patches, and then their pixels, with that row's ``indices``."""
    return values[torch.arange(len(values))[:, None], *indices]
