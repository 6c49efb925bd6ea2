"""Resampling timestamped frames to another frame rate."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from claifo_sb3.videos.streams import Frame

_TIMESTAMP_TOLERANCE = 6e-4  # seconds: many containers round timestamps to milliseconds
_MAX_JITTER = 0.05  # as a fraction of the output interval


class FrameInterpolation(NamedTuple):
    """A point in time between two frames. ``weight`` is the weight of the later frame."""

    earlier: Any
    later: Any
    weight: float

    def get_nearest(self) -> Any:
        return self.later if self.weight > 0.5 else self.earlier

    def blend(self, get_pixels: Callable[[Any], np.ndarray]) -> np.ndarray:
        """The weighted mean of the two frames. ``get_pixels`` is called only for frames with a nonzero weight."""
        if self.weight in (0, 1):
            return get_pixels(self.get_nearest())
        earlier, later = get_pixels(self.earlier), get_pixels(self.later)
        if earlier.shape != later.shape:  # the caller reports the change of size
            return later
        return np.rint(earlier + self.weight * (later.astype(np.float32) - earlier)).astype(np.uint8)


def resample(timed_frames: Iterable[tuple[float, Any]], fps: float) -> Iterator[FrameInterpolation]:
    """One interpolation for each multiple of ``1 / fps`` after the first of the ``(timestamp, frame)`` pairs."""
    tick, start, previous_time, previous = 0, None, 0.0, None
    for timestamp, frame in timed_frames:
        start = timestamp if start is None else start
        time = timestamp - start
        while previous is not None and tick / fps < time:
            weight = _compute_weight(tick / fps - previous_time, time - previous_time, 1 / fps)
            yield FrameInterpolation(previous, frame, weight)
            tick += 1
        previous_time, previous = time, frame
    while previous is not None and tick / fps <= previous_time + 0.25 / fps:
        yield FrameInterpolation(previous, previous, 0.0)
        tick += 1


def _compute_weight(elapsed: float, input_interval: float, output_interval: float) -> float:
    """Blend only where the nearest frames would be unevenly spaced, which biases the apparent speed.

    A frame that lasts longer than ``output_interval`` is held until the tick nearest to the next frame, as in FFmpeg.
    """
    jitter = abs(1 - input_interval * round(output_interval / input_interval) / output_interval)
    is_between_frames = _TIMESTAMP_TOLERANCE < elapsed < input_interval - _TIMESTAMP_TOLERANCE
    if input_interval < output_interval and jitter > _MAX_JITTER and is_between_frames:
        return elapsed / input_interval
    return float(elapsed > input_interval - min(input_interval, output_interval) / 2 + _TIMESTAMP_TOLERANCE)


def estimate_fps(timestamps: np.ndarray, header_fps: float | None) -> float:
    """The rate of the typical frame interval, unaffected by held and dropped frames."""
    intervals = np.diff(timestamps)
    typical_interval = np.sort(intervals)[(len(intervals) - 1) // 2]
    fps = float(np.rint(intervals / typical_interval).clip(min=1).sum() / intervals.sum())
    # The header has the exact rate where the timestamps are rounded.
    return header_fps if header_fps and abs(header_fps / fps - 1) < 0.02 else fps


def retime_frames(frames: Iterable[Frame], fps: float | None, new_fps: float) -> Iterator[Frame]:
    """Space frames that are at ``fps`` evenly at ``new_fps``. A frame that lasts several intervals still does."""
    position, previous_timestamp = -1, None
    for frame in frames:
        if fps and frame.timestamp is not None and previous_timestamp is not None:
            position += max(round((frame.timestamp - previous_timestamp) * fps), 1)
        else:
            position += 1
        previous_timestamp = frame.timestamp
        yield Frame(frame.decode, position / new_fps)
