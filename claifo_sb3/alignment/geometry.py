"""Finds the flip, zoom, roll and shift between the videos' framing and the env's, whatever their colors.

A warp is a ``(2, 3)`` affine matrix from the agent's coordinates to the video's. Both are ``(x, y)`` in -1..1.
Its parameters are ``(log zoom, log stretch, roll in radians, x shift, y shift)``, and a sign for each axis.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from claifo_sb3.alignment.config import AlignmentConfig

_FLIPS = torch.tensor([(1.0, 1), (-1, 1), (1, -1), (-1, -1)])
_FLIP_NAMES = ("", "mirrored", "upside down", "rotated by 180°")
_ZOOMS, _ROLLS, _SHIFTS = (0.65, 0.8, 1, 1.2, 1.45), (-0.14, 0, 0.14), np.linspace(-0.4, 0.4, 9)
_STARTS_PER_FLIP = 4
_COARSE_GRID, _FINE_GRID = (1 / 20, 14), (1 / 56, 32)  # blur and side of _EdgeCorrelation
_MIN_CORRELATION_STEP = 0.02  # below it, two correlations near 1 differ by noise
_MIN_MOTION_FREQUENCY = 0.05  # fraction of frames
_VALUES_PER_PASS = 2**20


class EpisodeStarts(NamedTuple):
    """uint8 ``(N, H, W, 3)`` frames of one side: the first of each episode, and those of the first few steps."""

    first: np.ndarray
    early: np.ndarray


class Framing(NamedTuple):
    """The result of :func:`fit_framing`."""

    #: ``None`` for the identity.
    warp: np.ndarray | None
    #: How the videos differ from the env, such as "mirrored, zoomed by 1.20".
    description: str
    #: The correlation of the videos' edges with the env's after the warp, as a fraction of that of matching videos.
    edge_correlation: float


def fit_framing(expert: EpisodeStarts, agent: EpisodeStarts, frames: np.ndarray, config: AlignmentConfig) -> Framing:
    """The warp that best correlates the edges of both sides, if it is clearly better than none and keeps the motion.

    :param frames: Frames from all over the videos, at the size of ``expert``'s.
    """
    fields, size = (_compute_edge_fields(expert), _compute_edge_fields(agent)), expert.first.shape[1:3]
    coarse, fine = _EdgeCorrelation(*fields, *_COARSE_GRID), _EdgeCorrelation(*fields, *_FINE_GRID)
    grid = torch.tensor(list(itertools.product(np.log(_ZOOMS), [0], _ROLLS, _SHIFTS, _SHIFTS))).float()
    identity = torch.zeros(1, 5)
    starts = [
        torch.cat([identity, grid[coarse(grid, flip.expand(len(grid), 2)).topk(_STARTS_PER_FLIP - 1).indices]])
        for flip in _FLIPS
    ]
    flips = _FLIPS.repeat_interleave(_STARTS_PER_FLIP, 0)
    parameters = _maximize_correlation(fine, torch.cat(starts), flips)
    scores = fine(parameters, flips).where(parameters[:, 0].abs() < math.log(config.max_zoom), -1)

    expected = _estimate_matching_correlation(expert, agent, fields[1])

    def is_better(score: Tensor, baseline: Tensor, min_gain: float, min_step: float = 0) -> bool:
        step = max(min_gain * (1 - float(baseline)), min_step, _MIN_CORRELATION_STEP)
        return float(score) > max(float(baseline) + step, config.min_warp_correlation * expected)

    # In a nearly symmetric scene two flips score alike, and the earlier one is the more likely.
    flip_scores, start_indices = scores.view(len(_FLIPS), -1).max(1)
    unchanged_score = fine(identity, _FLIPS[:1])
    no_warp = Framing(None, "", float(unchanged_score) / expected)
    flip_index, flip_scores[0] = 0, max(flip_scores[0], unchanged_score[0])
    for index in range(1, len(_FLIPS)):
        if is_better(flip_scores[index], flip_scores[flip_index], config.min_flip_gain):
            flip_index = index
    flip, values = _FLIPS[[flip_index]], parameters[[flip_index * _STARTS_PER_FLIP + int(start_indices[flip_index])]]
    # Five free parameters also fit sampling noise, which is large with few videos or random initial states.
    noise = config.min_warp_gain_over_noise * (1 - expected)
    flipped_score = fine(identity, flip)
    unwarped_score = torch.maximum(unchanged_score, flipped_score)
    if not is_better(flip_scores[flip_index], unwarped_score, config.min_warp_gain, noise):
        if not is_better(flipped_score, unchanged_score, config.min_flip_gain):
            return no_warp
        values = identity
    description = _describe_warp(values[0].tolist(), flip_index, size)
    warp = _build_warps(values, flip, size[1] / size[0])[0].numpy()
    if not description or _crops_motion(warp, frames, expert.first, config):
        return no_warp
    return Framing(warp, description, float(fine(values, flip)) / expected)


def measure_edge_correlation(expert: EpisodeStarts, agent: EpisodeStarts) -> float:
    """:attr:`Framing.edge_correlation` with no warp."""
    fields = _compute_edge_fields(expert), _compute_edge_fields(agent)
    score = _EdgeCorrelation(*fields, *_FINE_GRID)(torch.zeros(1, 5), _FLIPS[:1])
    return float(score) / _estimate_matching_correlation(expert, agent, fields[1])


def _crops_motion(warp: np.ndarray, frames: np.ndarray, first_frames: np.ndarray, config: AlignmentConfig) -> bool:
    """Whether ``warp`` takes what moves out of view. Motion all over the frame may be cropped with its area."""
    inverse = np.linalg.inv(np.vstack([warp, np.float32([0, 0, 1])]))[:2]
    is_kept = compute_visible_mask(inverse, frames.shape[1:3])
    deviations: np.ndarray = np.abs(frames - np.median(first_frames, 0))
    motion = (deviations.max(-1) > config.min_motion_level).mean(0)
    allowed_loss = config.max_motion_loss + (motion > _MIN_MOTION_FREQUENCY).mean() * (~is_kept).mean()
    return bool(motion[~is_kept].sum() > allowed_loss * motion.sum())


def _estimate_matching_correlation(expert: EpisodeStarts, agent: EpisodeStarts, agent_fields: np.ndarray) -> float:
    """The correlation that videos of the env itself would reach, with as many frames as ``expert`` has."""
    scores = []
    for part in range(4):
        subset = (np.roll(b, part * len(b) // 4, 0)[: len(a)] for a, b in zip(expert, agent, strict=True))
        correlate = _EdgeCorrelation(_compute_edge_fields(EpisodeStarts(*subset)), agent_fields, *_FINE_GRID)
        scores.append(float(correlate(torch.zeros(1, 5), _FLIPS[:1])))
    return max(float(np.mean(scores)), _MIN_CORRELATION_STEP)


def warp_frames(frames: np.ndarray, warp: np.ndarray) -> np.ndarray:
    """Resample uint8 ``(T, H, W, 3)`` frames. Pixels outside the video's view repeat its edge."""
    grid = _compute_grid(warp, frames.shape[1:3])
    result, chunk_size = np.empty(frames.shape, np.uint8), max(_VALUES_PER_PASS // frames[0].size, 1)
    for start in range(0, len(frames), chunk_size):
        chunk = torch.from_numpy(frames[start : start + chunk_size].astype(np.float32)).permute(0, 3, 1, 2)
        warped = functional.grid_sample(chunk, grid.expand(len(chunk), -1, -1, -1), "bicubic", "border", False)
        result[start : start + chunk_size] = warped.round().clamp(0, 255).permute(0, 2, 3, 1).numpy()
    return result


def compute_visible_mask(warp: np.ndarray | None, size: tuple[int, ...]) -> np.ndarray:
    """The pixels of the agent's frame that the videos show."""
    return np.ones(size, bool) if warp is None else (_compute_grid(warp, size)[0].abs().amax(-1) <= 1).numpy()


def _compute_grid(warp: np.ndarray, size: tuple[int, ...]) -> Tensor:
    return functional.affine_grid(torch.tensor(warp)[None], [1, 3, *size], align_corners=False)


def _describe_warp(parameters: list[float], flip_index: int, size: tuple[int, ...]) -> str:
    """The parts of a warp that move the frame's edge by half a pixel or more."""
    zoom, stretch, roll, x, y = parameters
    parts = [
        (flip_index, _FLIP_NAMES[flip_index]),
        (zoom, f"zoomed by {math.exp(zoom):.2f}"),
        (stretch, f"widened by {math.exp(2 * stretch):.2f}"),
        (roll, f"rolled by {math.degrees(roll):.0f}°"),
        (x, f"shifted {abs(x) / 2:.0%} {'right' if x > 0 else 'left'}"),
        (y, f"shifted {abs(y) / 2:.0%} {'down' if y > 0 else 'up'}"),
    ]
    return ", ".join(text for amount, text in parts if abs(amount) * max(size) >= 1)


def compute_edge_energies(frames: np.ndarray) -> list[np.ndarray]:
    """The products xx, yy and xy of each pixel's gradient, summed over the channels."""
    grad_y, grad_x = np.gradient(frames.astype(np.float32), axis=(1, 2))
    return [(a * b).sum(-1) for a, b in ((grad_x, grad_x), (grad_y, grad_y), (grad_x, grad_y))]


def _compute_edge_field(frames: np.ndarray, saturation: float) -> np.ndarray:
    """``(3, H, W)``: how often each pixel is on an edge, times 1 and the cosine and sine of twice the edge's angle.

    :param saturation: The fraction of the strongest edges' energy above which contrast hardly matters.
    """
    xx, yy, xy = compute_edge_energies(frames)
    scale = xx + yy + max(saturation * float(np.quantile(xx + yy, 0.95)), 9)
    return np.stack([(part / scale).mean(0) for part in (xx + yy, xx - yy, 2 * xy)])


def _compute_edge_fields(starts: EpisodeStarts) -> np.ndarray:
    """``(6, H, W)``: the edges of single frames, which the robot dominates, and the fainter ones of the background."""
    background = np.median(starts.first, 0, keepdims=True)
    return np.concatenate([_compute_edge_field(starts.early, 0.1), _compute_edge_field(background, 0.01)])


def _build_warps(parameters: Tensor, flips: Tensor, aspect: float) -> Tensor:
    zoom, stretch, roll, x, y = parameters.T
    scale_x, scale_y = (zoom + stretch).exp() * flips[:, 0], (zoom - stretch).exp() * flips[:, 1]
    cos, sin = roll.cos(), roll.sin()
    entries = [scale_x * cos, -scale_y * sin / aspect, x, scale_x * sin * aspect, scale_y * cos, y]
    return torch.stack(entries, 1).view(-1, 2, 3)


def _maximize_correlation(correlate: _EdgeCorrelation, starts: Tensor, flips: Tensor) -> Tensor:
    """Gradient ascent from each row of ``starts``. Stretch is penalized, because few cameras have any."""
    parameters = starts.clone().requires_grad_()
    optimizer = torch.optim.Adam([parameters], betas=(0.7, 0.9))
    for step in range(60):
        optimizer.param_groups[0]["lr"] = 0.03 * 0.95**step
        optimizer.zero_grad()
        (2 * parameters[:, 1].square() - correlate(parameters, flips)).sum().backward()
        optimizer.step()
    return parameters.detach()


class _EdgeCorrelation:
    """Scores warps by the correlation of the edge fields, on a grid in the agent's view less a margin.

    :param blur: The standard deviation of a Gaussian blur, as a fraction of the frame's side.
    :param side: Grid points along each axis.
    """

    def __init__(self, expert_fields: np.ndarray, agent_fields: np.ndarray, blur: float, side: int) -> None:
        height, width = expert_fields.shape[1:]
        self._expert, agent = (
            torch.from_numpy(ndimage.gaussian_filter(fields, (0, blur * height, blur * width)))[None]
            for fields in (expert_fields, agent_fields)
        )
        axis = torch.linspace(-0.88, 0.88, side)
        self._points, self._aspect = torch.cartesian_prod(axis, axis), width / height
        self._agent = self._sample_fields(agent, self._points[None])

    @staticmethod
    def _sample_fields(fields: Tensor, points: Tensor) -> Tensor:
        """``(2, 3, warps, points)``."""
        return functional.grid_sample(fields, points[None], "bilinear", "border", False)[0].unflatten(0, (2, 3))

    def __call__(self, parameters: Tensor, flips: Tensor) -> Tensor:
        points = functional.pad(self._points, (0, 1), value=1) @ _build_warps(parameters, flips, self._aspect).mT
        weights = ((1 - points.abs().amax(-1)) * 16).clamp(1e-4, 1)  # 0 outside the video's view
        strength, cosine, sine = self._sample_fields(self._expert, points).unbind(1)
        cos, sin = (2 * parameters[:, 2:3]).cos(), (2 * parameters[:, 2:3]).sin()
        expert = torch.stack(
            [strength, cos * cosine + sin * sine, (cos * sine - sin * cosine) * flips.prod(1, True)], 1
        )
        a, b = (field - (field * weights).sum(-1, True) / weights.sum(-1, True) for field in (expert, self._agent))
        aa, bb, ab = ((product * weights).sum((1, 3)) for product in (a * a, b * b, a * b))
        # A small overlap would correlate by chance.
        return (ab / (aa * bb + 1e-6).sqrt()).mean(0) * weights.mean(-1) ** 0.05
