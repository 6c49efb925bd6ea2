"""Measures how well recolored videos match the env, with no paired frames."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, spatial
from torch import Tensor

from claifo_sb3.alignment.color_map import compute_static_background
from claifo_sb3.alignment.domains import SAMPLE_FRAME_COUNT, select_evenly
from claifo_sb3.alignment.patch_map import FrameMap
from claifo_sb3.alignment.patches import Patches, find_nearest, gather_per_row
from claifo_sb3.alignment.strategies import FitProblem

_QUERY_PATCHES_PER_ROW, _REFERENCE_PATCHES_PER_ROW = 64, 768
_QUERY_PIXEL_COUNT, _REFERENCE_PIXEL_COUNT, _NEIGHBOR_COUNT = 1500, 6000, 3
_LEVELS_PER_FRAME_SIDE = 100  # converts a distance between pixels to a distance between colors
_FLAT_LEVEL = 8
# An object is lost if no color is within this many levels, nor within this fraction of its contrast.
_LOST_LEVEL, _LOST_CONTRAST_FRACTION = 40, 0.6

PixelIndices = tuple[np.ndarray, ...]


@dataclass(frozen=True)
class Quality:
    """The errors of recolored videos, in levels. The *foreground* is what moves, with rare colors oversampled."""

    #: From the patches of the videos' first frames to the env's nearest. Later frames may show unseen states.
    initial_error: float
    #: From the env's patches to the nearest in the whole videos. Erasing an object cannot lower it.
    reverse_error: float
    #: From the colors of the env's foreground to the nearest in the videos' foreground, nearby in the frame.
    coverage_error: float
    #: From the colors of the videos' foreground to the nearest in the env's.
    precision_error: float
    #: The median and the 80th percentile over the env's static pixels, in the worst tenth of the videos' frames.
    background_errors: tuple[float, float]
    #: The fraction of the env's foreground whose colors the videos lack.
    object_loss: float
    #: The fraction of the videos' foreground that no longer differs from its background.
    motion_loss: float

    @property
    def patch_error(self) -> float:
        return (self.initial_error + self.reverse_error) / 2

    @property
    def foreground_error(self) -> float:
        return self.coverage_error + self.precision_error


class MapEvaluator:
    """Measures each color map of one problem on the same patches and pixels."""

    def __init__(self, problem: FitProblem) -> None:
        self._problem, mask, rng, threshold = problem, problem.mask, problem.rng, problem.config.min_motion_level
        frames, resets, moving = problem.expert_frames, problem.agent_frames.resets, problem.agent_frames.moving
        agent = np.concatenate([select_evenly(resets, 32), select_evenly(moving, SAMPLE_FRAME_COUNT - 32)])
        self._agent_patches = Patches(agent, _QUERY_PATCHES_PER_ROW, rng, mask)
        self._initial_patches = Patches(problem.first_frames, _QUERY_PATCHES_PER_ROW, rng, mask)
        self._expert_patches = Patches(frames, _REFERENCE_PATCHES_PER_ROW, rng, mask)
        self._background, static = compute_static_background(agent)
        self._static = static & mask

        is_moving = (_compute_deviation(frames, _compute_median(frames)) > threshold) & mask
        self._expert_pixels = _sample_pixels(frames, is_moving, rng)
        # A small object that only the expert moves, such as a handle, is foreground too.
        surroundings = ndimage.median_filter(self._background, (5, 5, 1))
        is_small = (_compute_deviation(self._background, surroundings) > threshold) & (is_moving.mean(0) > 0.05)
        background = np.where(is_small[..., None], surroundings, self._background)
        pixels = _sample_pixels(agent, (_compute_deviation(agent, background) > threshold) & mask, rng)
        self._agent_points = _encode_points(agent, self._background, pixels)
        self._agent_contrast = np.linalg.norm(agent[pixels] - background[pixels[1:]], axis=-1)[:_QUERY_PIXEL_COUNT]

    def evaluate_map(self, color_map: FrameMap) -> Quality:
        problem = self._problem
        frames, first_frames = color_map.recolor(problem.expert_frames), color_map.recolor(problem.first_frames)
        agent, initial, contrast = problem.agent_patches, self._initial_patches, problem.agent_patches.typical_contrast
        forward = _subtract_nearest(initial, initial.gather_colors(first_frames), agent, agent.colors, contrast)
        queries, expert = self._agent_patches, self._expert_patches
        reverse = _subtract_nearest(queries, queries.colors, expert, expert.gather_colors(frames), contrast)
        points = _encode_points(frames, _compute_median(frames), self._expert_pixels)
        coverage = _compute_color_distances(self._agent_points[:_QUERY_PIXEL_COUNT], points)
        precision = _compute_color_distances(points[:_QUERY_PIXEL_COUNT, :3], self._agent_points[:, :3])
        is_lost = coverage > np.maximum(_LOST_CONTRAST_FRACTION * self._agent_contrast, _LOST_LEVEL)
        is_flat = _compute_deviation(*np.split(points[:, :3], 2)) < _FLAT_LEVEL
        return Quality(
            initial_error=float(forward.abs().mean()),
            reverse_error=float(reverse.abs().mean()),
            coverage_error=_compute_mean(coverage),
            precision_error=_compute_mean(precision),
            background_errors=self._compute_background_errors(frames),
            object_loss=_compute_mean(is_lost),
            motion_loss=_compute_mean(is_flat),
        )

    def compute_residual(self, color_map: FrameMap) -> np.ndarray:
        """The ``(3, 3)`` color covariance of the smooth differences that remain between matched patches."""
        expert, agent = self._problem.expert_patches, self._problem.agent_patches
        colors = expert.gather_colors(color_map.recolor(self._problem.expert_frames))
        differences = _subtract_nearest(expert, colors, agent, agent.colors, agent.typical_contrast, 0.2)
        smooth = differences.mean(2).flatten(0, 1)
        return (smooth.T @ smooth / len(smooth)).numpy()

    def _compute_background_errors(self, frames: np.ndarray) -> tuple[float, float]:
        if not self._static.any():
            return 0.0, 0.0
        errors = np.abs(frames[::3, self._static] - self._background[self._static]).mean(-1)
        median, tail = np.quantile(np.quantile(errors, [0.5, 0.8], 1), 0.9, 1)
        return float(median), float(tail)


def _compute_mean(values: np.ndarray) -> float:
    """0 for a side with no foreground."""
    return float(values.sum() / max(len(values), 1))


def _compute_median(frames: np.ndarray) -> np.ndarray:
    return np.median(frames[::3], 0).astype(np.float32)


def _compute_deviation(colors: np.ndarray, background: np.ndarray) -> np.ndarray:
    red, green, blue = np.moveaxis(np.abs(colors - background), -1, 0)
    return np.maximum(np.maximum(red, green), blue)


def _sample_pixels(frames: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> PixelIndices:
    """Indices ``(frame, row, column)`` within ``mask``. Rare colors are oversampled, so that small objects count."""
    indices = np.nonzero(mask)
    if not mask.any():
        return indices
    bins = (frames[indices] >> 4).astype(int) @ [256, 16, 1]
    weights = np.bincount(bins)[bins] ** -0.5
    chosen = rng.choice(len(weights), _REFERENCE_PIXEL_COUNT, p=weights / weights.sum())
    return tuple(axis[chosen] for axis in indices)


def _encode_points(frames: np.ndarray, background: np.ndarray, pixels: PixelIndices) -> np.ndarray:
    """``(2 * N, 5)``: each pixel's color and position in levels, and then the same for the background behind it.

    The background is included because it is what moves on a side whose median frame shows the robot at that pixel.
    """
    positions = np.column_stack(pixels[1:]) * _LEVELS_PER_FRAME_SIDE / frames.shape[1:3]
    return np.vstack([np.column_stack([colors, positions]) for colors in (frames[pixels], background[pixels[1:]])])


def _compute_color_distances(queries: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The mean distance in color from each query to its nearest ``points``."""
    if not len(points):
        return np.zeros(len(queries))
    neighbors = points[spatial.KDTree(points).query(queries, _NEIGHBOR_COUNT)[1]]
    return np.linalg.norm(neighbors[..., :3] - queries[:, None, :3], axis=-1).mean(1)


def _subtract_nearest(
    queries: Patches,
    query_colors: Tensor,
    reference: Patches,
    reference_colors: Tensor,
    contrast: float,
    shape_weight: float = 0,
) -> Tensor:
    """Each of ``queries`` minus the closest patch of ``reference``, both in the given colors."""
    nearest = find_nearest(
        queries.compute_features(query_colors, 2 / contrast, shape_weight),
        reference.compute_features(reference_colors, 2 / contrast, shape_weight),
    )
    return query_colors - gather_per_row(reference_colors, nearest)
