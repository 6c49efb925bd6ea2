"""Detecting videos whose content is not an episode: tiled envs and still images."""

import math

import numpy as np

from claifo_sb3.videos.boundaries import get_averaging_matrix
from claifo_sb3.videos.streams import DecodedFrame, Size
from claifo_sb3.wrappers.images import resize_frame

_MAX_GRID_SIDE = 6
_GRID_RESOLUTION = 60  # divisible by every grid side
_MAX_SAMPLE_COUNT = 32
_MAX_SAMPLE_SIDE = 2 * _GRID_RESOLUTION
_MIN_TILE_CORRELATION = 0.7
#: For files that ``VecVideoRecorder`` named, which are often tiled.
_MIN_RECORDER_TILE_CORRELATION = 0.3
_TYPICAL_ASPECT_RATIO = 1.2
_MOTION_RESOLUTION = 64
#: The range of a pixel in a still image under lossy compression, after downscaling to ``_MOTION_RESOLUTION``.
_MAX_CODEC_NOISE_LEVELS = 8


def _correlate_bands(image: np.ndarray, band_count: int) -> float:
    """The mean correlation between horizontal bands, apart from structure that is the same in every row."""
    bands = (image - image.sum(0) / len(image)).reshape(band_count, -1)
    total, energy = bands.sum(0), np.vdot(bands, bands)
    # The added variance of one level keeps noise in a uniform image from counting.
    return float((np.vdot(total, total) - energy) / ((band_count - 1) * (energy + bands.size)))


class TileDetector:
    """Finds the grid in which SB3's ``tile_images`` shows several envs: the scene repeats, and each copy moves."""

    def __init__(self) -> None:
        self._samples: list[np.ndarray] = []
        self._frame_count, self._stride = 0, 2

    def add_frame(self, frame: DecodedFrame) -> None:
        if self._frame_count % self._stride == 0:
            is_small = max(frame.pixels.shape[:2]) <= _MAX_SAMPLE_SIDE
            size = frame.pixels.shape[:2] if is_small else (_GRID_RESOLUTION, _GRID_RESOLUTION)
            self._samples.append(resize_frame(frame.pixels, self._samples[0].shape[:2] if self._samples else size))
            if len(self._samples) > _MAX_SAMPLE_COUNT:
                self._samples, self._stride = self._samples[::2], 2 * self._stride
        self._frame_count += 1

    def find_grid(self, full_size: Size, is_vec_recording: bool) -> Size | None:
        """``(rows, columns)``, or ``None`` if the frames are not tiled."""
        samples = np.array(self._samples)
        mean = self._resize(samples.mean(0, np.float32))
        # The last row of a grid may have blank tiles, so rows are compared in the first column only.
        row_counts = range(2, _MAX_GRID_SIDE + 1)
        correlations = {rows: _correlate_bands(mean[:, : _GRID_RESOLUTION // rows], rows) for rows in row_counts}
        threshold = _MIN_RECORDER_TILE_CORRELATION if is_vec_recording else _MIN_TILE_CORRELATION
        rows = max((rows for rows in row_counts if correlations[rows] >= threshold), default=0)
        if not rows:
            return None
        first_row = mean[: _GRID_RESOLUTION // rows].swapaxes(0, 1)
        periodic = [
            count for count in (rows, rows - 1) if count > 1 and _correlate_bands(first_row, count) >= threshold
        ]
        tile_ratios = {count: full_size[1] * rows / (full_size[0] * count) for count in periodic or (rows, rows - 1)}
        columns = min(tile_ratios, key=lambda count: abs(math.log(tile_ratios[count] / _TYPICAL_ASPECT_RATIO)))
        ranges = self._resize(np.ptp(samples, 0).astype(np.float32))[:, : _GRID_RESOLUTION // columns]
        has_motion_in_each_row = ranges.reshape(rows, -1).max(1).min() > _MAX_CODEC_NOISE_LEVELS
        return (rows, columns) if is_vec_recording or has_motion_in_each_row else None

    @staticmethod
    def _resize(image: np.ndarray) -> np.ndarray:
        rows, columns = (get_averaging_matrix(side, _GRID_RESOLUTION) for side in image.shape[:2])
        return (rows @ image.transpose(2, 0, 1) @ columns.T).transpose(1, 2, 0)


def has_motion(frames: np.ndarray, is_lossy: bool) -> bool:
    """Whether any pixel changes by more than codec noise. One pixel suffices, so that small objects count."""
    size = min(frames.shape[1], _MOTION_RESOLUTION), min(frames.shape[2], _MOTION_RESOLUTION)
    if not is_lossy:
        return any((frame != frames[0]).any() for frame in frames[:0:-1])
    first = resize_frame(frames[0], size).astype(np.int16)
    return any(np.abs(resize_frame(frame, size) - first).max() > _MAX_CODEC_NOISE_LEVELS for frame in frames[:0:-1])
