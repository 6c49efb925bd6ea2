"""Regression targets from the pixels that are equal at the start of every episode.

Patch matching flattens a robot that is about as bright as its background, and recolors what the agent has not seen.
Two common changes follow a rule that holds for those too: other illumination, and another background.
"""

import numpy as np
import torch
from torch import Tensor

from claifo_sb3.alignment.color_map import RegressionBatch, compute_static_background, encode_pixels
from claifo_sb3.alignment.config import AlignmentConfig
from claifo_sb3.alignment.exposure import estimate_gains
from claifo_sb3.alignment.patches import CENTER, Patches

_MIN_PIXEL_COUNT, _MAX_PIXEL_COUNT = 100, 2048
_CLIPPED_LEVEL = 250
_IDENTITY_ILLUMINATION = torch.tensor([[0.0, 64, 0, 0, 0, 0, 0]] * 3)  # 64 undoes the scaling of encode_pixels


class InitialFrames:
    """The medians of the videos' first frames and of the env's reset frames, and the pixels that are static in both."""

    def __init__(self, first_frames: np.ndarray, resets: np.ndarray, mask: np.ndarray, config: AlignmentConfig) -> None:
        self._expert, expert_static = compute_static_background(first_frames)
        self._agent, agent_static = compute_static_background(resets)
        self._static, self._mask, self._config = expert_static & agent_static & mask, mask, config

    def estimate_gains(self) -> np.ndarray:
        """The gain of each channel that takes the videos' static pixels to the env's."""
        return 1 / estimate_gains(self._expert[self._static][None], self._agent[self._static])[0]

    def compute_gain_residual(self) -> float:
        """The error after :meth:`estimate_gains`, in levels: the larger of the static pixels' mean and, since a floor
        under a tracking camera is not static, all pixels' upper quartile."""
        errors = np.abs((self._expert * self.estimate_gains()).clip(max=255) - self._agent).mean(-1)
        return float(
            max(errors[self._static].sum() / max(self._static.sum(), 1), np.quantile(errors[self._mask], 0.75))
        )

    def differs_only_in_background(self, frames: np.ndarray) -> bool:
        """Whether some of the scene changed color, and what later moves in the videos' ``frames`` did not."""
        config = self._config
        changed = np.abs(self._expert - self._agent).max(-1) >= config.max_same_color_level
        foreground = self._static & ((np.abs(frames - self._expert).max(-1) > config.min_motion_level).mean(0) > 0.5)
        return bool(
            foreground.sum() >= config.min_foreground_pixel_count
            and (~changed[foreground]).mean() > config.min_foreground_unchanged
            and (changed & self._static).mean() > config.min_background_changed
        )

    def build_background_batch(self, patches: Patches, rng: np.random.Generator) -> RegressionBatch:
        """Colors that the initial frames lack map to themselves."""
        return self._add_unseen_colors(*self._sample_pairs(rng), patches, _IDENTITY_ILLUMINATION, unseen_weight=2)

    def build_illumination_batch(self, patches: Patches, rng: np.random.Generator) -> RegressionBatch | None:
        """``None`` unless illumination explains how the videos' first frames differ from the env's."""
        colors, pairs = self._sample_pairs(rng)
        unclipped = torch.maximum(colors, pairs.targets).amax(1) < _CLIPPED_LEVEL
        illumination = _solve_illumination(
            RegressionBatch(*(part[unclipped] for part in pairs)), self._config.min_illumination_explained
        )
        if illumination is None:
            return None
        return self._add_unseen_colors(colors, pairs, patches, illumination, unseen_weight=1)

    def _sample_pairs(self, rng: np.random.Generator) -> tuple[Tensor, RegressionBatch]:
        rows, columns = rng.permutation(np.argwhere(self._static))[:_MAX_PIXEL_COUNT].T
        colors, targets = torch.from_numpy(self._expert[rows, columns]), torch.from_numpy(self._agent[rows, columns])
        inputs = encode_pixels(colors, torch.from_numpy(rows), torch.from_numpy(columns), self._expert.shape)
        # Rare colors are oversampled, so that a thin robot counts.
        weights = (torch.cdist(colors, colors) < self._config.max_same_color_level).sum(1) ** -0.4
        return colors, RegressionBatch(inputs, targets, weights)

    def _add_unseen_colors(
        self, colors: Tensor, pairs: RegressionBatch, patches: Patches, illumination: Tensor, unseen_weight: float
    ) -> RegressionBatch:
        """``pairs`` give the targets of ``colors``, clipped highlights included, and ``illumination`` all others."""
        distances = torch.cdist(patches.colors[:, :, CENTER].flatten(0, 1), colors).amin(1)
        unseen = distances > self._config.max_same_color_level
        inputs = patches.inputs[:, :, CENTER].flatten(0, 1)
        targets = _apply_illumination(inputs, illumination).clamp(0, 255)
        return pairs.normalize_weights(1).concatenate(
            RegressionBatch(inputs, targets, unseen_weight * unseen / len(unseen))
        )


def _compute_basis(inputs: Tensor) -> Tensor:
    """``(N, 3, 7)``: each channel has an offset, and a gain that is quadratic in the pixel's position."""
    level, row, column = inputs[:, :3] + 2, inputs[:, 3:4], inputs[:, 4:]
    monomials = (1, row, column, row * row, row * column, column * column)
    return torch.stack([torch.ones_like(level), *(level * monomial for monomial in monomials)], -1)


def _apply_illumination(inputs: Tensor, illumination: Tensor) -> Tensor:
    return (_compute_basis(inputs) * illumination).sum(-1)


def _solve_illumination(pairs: RegressionBatch, min_explained: float) -> Tensor | None:
    """The ``(3, 7)`` coefficients with the least absolute error, if they explain ``min_explained`` of the targets."""
    inputs, targets, weights = pairs
    if len(inputs) < _MIN_PIXEL_COUNT:
        return None
    basis, scale = _compute_basis(inputs).transpose(0, 1), weights.sqrt().expand(3, -1)
    for _ in range(15):  # iteratively reweighted least squares
        illumination = torch.linalg.lstsq(basis * scale[..., None], targets.T * scale, driver="gelsd").solution
        errors = (_apply_illumination(inputs, illumination) - targets).abs()
        scale = (weights / (errors.T + 1)).sqrt()
    deviation = (targets - weights @ targets / weights.sum()).abs()
    difference = (targets - _apply_illumination(inputs, _IDENTITY_ILLUMINATION)).abs()
    baseline = min(float((weights @ deviation).sum()), float((weights @ difference).sum()))
    return illumination if (weights @ errors).sum() < (1 - min_explained) * baseline else None
