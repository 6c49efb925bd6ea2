"""Restoring even timing in files that MoviePy wrote, as ``RecordVideo`` and ``VecVideoRecorder`` do.

Under NumPy 2, MoviePy's ``ImageSequenceClip`` computes each image's start time in float32. From two seconds on, up to
half of the start times round upward, and the previous image is written in place of each of those images.
"""

from collections.abc import Callable

import numpy as np

from claifo_sb3.videos.timing import FrameInterpolation

_MIN_REPEAT_COUNT = 3
#: A repeated frame changes by at most this fraction of the change that follows it.
_MAX_REPEAT_FRACTION = 0.2


def find_late_frames(magnitudes: np.ndarray, fps: float) -> np.ndarray | None:
    """For each frame, whether it holds the previous image. ``None`` if the video lacks MoviePy's pattern.

    :param magnitudes: The size of the change from each frame to the next, or 0 where there is only noise.
    """
    times = np.arange(len(magnitudes) + 1) / fps
    is_late = times.astype(np.float32) - np.finfo(np.float32).eps > times
    repeats = np.flatnonzero(is_late[1:-1] & ~is_late[:-2] & (magnitudes[1:] > 0))
    if len(repeats) < _MIN_REPEAT_COUNT:
        return None
    is_repeat = magnitudes[repeats] <= _MAX_REPEAT_FRACTION * magnitudes[repeats + 1]
    return is_late if is_repeat.mean() > 0.75 else None


def restore_frame(
    get_pixels: Callable[[int], np.ndarray], is_late: np.ndarray, episode: range, index: int
) -> np.ndarray:
    """The image that belongs at ``index``. One that was never written is interpolated from its neighbors."""
    if not is_late[index] or index in (episode[0], episode[-1]):
        return get_pixels(index)
    return FrameInterpolation(index, index + 1, 1 if is_late[index + 1] else 0.5).blend(get_pixels)
