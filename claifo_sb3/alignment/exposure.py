"""Removes exposure and white balance that vary between frames, with one gain for each frame and channel.

A *reference* holds ``indices``, the flat indices of a few static pixels in a frame of ``frame_shape``, and their
``colors`` at a fixed exposure.
"""

import numpy as np

from claifo_sb3.alignment.config import AlignmentConfig

_MIN_LEVEL, _CLIPPED_LEVEL = 12, 252
_CANDIDATE_PIXEL_COUNT, _REFERENCE_FRACTION = 768, 0.25
_MAX_GAIN = 8


def estimate_gains(colors: np.ndarray, reference_colors: np.ndarray) -> np.ndarray:
    """``(T, 3)`` factors from ``(P, 3)`` ``reference_colors`` to ``(T, P, 3)`` ``colors``, robust to occlusion."""
    if not len(reference_colors):
        return np.ones((len(colors), 3))
    usable = (reference_colors >= _MIN_LEVEL) & (reference_colors < _CLIPPED_LEVEL) & (colors < _CLIPPED_LEVEL)
    weights: np.ndarray = usable * reference_colors.astype(float)
    ratios: np.ndarray = colors / reference_colors.clip(min=1)
    median = np.quantile(ratios, 0.5, 1, weights=weights + 1e-9, method="inverted_cdf", keepdims=True)
    # The mean of the inliers is free of the median's rounding error.
    weights *= np.abs(ratios - median) * reference_colors < 3
    gains = ((weights * ratios).sum(1) + 1e-6) / (weights.sum(1) + 1e-6)
    return gains.clip(1 / _MAX_GAIN, _MAX_GAIN)


def fit_exposure_reference(frames: np.ndarray, config: AlignmentConfig) -> dict[str, np.ndarray] | None:
    """A reference at the median exposure of ``frames``, or ``None`` unless gains explain how they vary."""
    pixels = frames.reshape(len(frames), -1, 3)
    indices = np.random.default_rng(0).permutation(pixels.shape[1])[:_CANDIDATE_PIXEL_COUNT]
    colors = pixels[:, indices].astype(np.float32)
    reference = colors[np.argsort(colors.mean((1, 2)))[len(colors) // 2]]
    gains = estimate_gains(colors, reference)
    normalized = colors / (gains / np.median(gains, 0))[:, None]
    reference = np.median(normalized, 0)
    is_usable = (reference.max(1) >= 2 * _MIN_LEVEL) & (reference.max(1) < _CLIPPED_LEVEL)
    variation = np.abs(normalized - reference).mean((0, 2)) / reference.mean(1).clip(min=1)
    static = np.flatnonzero(is_usable)[np.argsort(variation[is_usable])][: int(_REFERENCE_FRACTION * len(indices))]
    if not len(static):
        return None
    colors, reference = colors[:, static], reference[static]

    def compute_deviation(values: np.ndarray) -> float:
        pixel_errors: np.ndarray = np.abs(values - reference).max(2)
        frame_errors: np.ndarray = np.median(pixel_errors, 1)
        return float(np.quantile(frame_errors, 0.9))

    before, after = compute_deviation(colors), compute_deviation(colors / estimate_gains(colors, reference)[:, None])
    if before < config.min_exposure_drift or after > config.max_exposure_residual * before:
        return None
    return {
        "indices": indices[static],
        "colors": reference.astype(np.float32),
        "frame_shape": np.array(frames.shape[1:]),
    }


def correct_exposure(frames: np.ndarray, reference: dict[str, np.ndarray]) -> np.ndarray:
    """uint8 ``(T, H, W, 3)`` frames at the exposure of ``reference``."""
    gains = estimate_gains(frames.reshape(len(frames), -1, 3)[:, reference["indices"]], reference["colors"])
    result = np.empty(frames.shape, np.uint8)
    for index, gain in enumerate(gains.astype(np.float32)):
        result[index] = np.rint(frames[index] / gain).clip(0, 255)
    return result
