"""Splitting a stream into the episodes that it holds."""

import dataclasses
import functools
import itertools
import math
import re
import tempfile
from collections.abc import Callable, Iterator
from typing import IO

import numpy as np

from claifo_sb3.videos.boundaries import BoundaryDetector, select_boundaries
from claifo_sb3.videos.content_checks import TileDetector
from claifo_sb3.videos.limits import check_frame_count
from claifo_sb3.videos.readers.moviepy import find_late_frames, restore_frame
from claifo_sb3.videos.streams import FrameStream, Size, StreamInfo, Timebase, iterate_frames
from claifo_sb3.videos.timing import estimate_fps
from claifo_sb3.videos.transform import FrameTransform

_MAX_SPOOL_MEMORY_BYTES = 2**24
_BATCH_BYTES, _MAX_BATCH_LENGTH = 2**20, 32
_VEC_RECORDER_NAME = re.compile(r"-step-\d+-to-step-\d+\.mp4$")


def check_same_shape(name: str, index: int, shape: tuple[int, ...], first_shape: tuple[int, ...]) -> None:
    if shape != first_shape:
        raise ValueError(f"{name} changes size at frame {index}. Pass size= to resize all frames to one size.")


def check_min_length(name: str, frame_count: int) -> None:
    if frame_count < 2:
        raise ValueError(f"{name} is too short: {frame_count} frame(s) show no motion. Remove it or record for longer.")


class _FrameSpool:
    """Frames of one shape in a temporary file, so that a long video at its own frame rate takes no memory."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self._file, self._name = file, name
        self.shape: tuple[int, ...] = ()
        self.length = 0

    def append(self, pixels: np.ndarray) -> None:
        self.shape = self.shape or pixels.shape
        check_same_shape(self._name, self.length, pixels.shape, self.shape)
        check_frame_count(self._name, self.length + 1)
        self._file.write(np.ascontiguousarray(pixels).data)
        self.length += 1

    def read_frames(self, start: int, count: int) -> np.ndarray:
        frame_bytes = math.prod(self.shape)
        self._file.seek(start * frame_bytes)
        return np.frombuffer(self._file.read(count * frame_bytes), np.uint8).reshape(-1, *self.shape)

    def read_frame(self, index: int) -> np.ndarray:
        return self.read_frames(index, 1)[0]


def split_stream(stream: FrameStream, transform: FrameTransform, checks_tiles: bool) -> Iterator[FrameStream]:
    """Decode ``stream`` once, and yield a stream of transformed frames for each episode in it.

    :param checks_tiles: Whether to raise ``ValueError`` if the frames show several envs.
    """
    info = stream.info
    with tempfile.SpooledTemporaryFile(_MAX_SPOOL_MEMORY_BYTES) as file:
        spool, tile_detector, timestamps = _FrameSpool(file, info.name), TileDetector(), []
        for frame in stream.frames:
            decoded = frame.decode(transform.get_scale)
            spool.append(transform.apply(decoded, info.name))
            if checks_tiles:
                tile_detector.add_frame(decoded)
            timestamps.append(frame.timestamp)
        check_min_length(info.name, spool.length)
        if checks_tiles:
            _refuse_tiles(info, tile_detector, decoded.full_size)

        times, positions = None, np.arange(spool.length + 1)
        if frame.timestamp is not None:
            fps = estimate_fps(np.array(timestamps), info.fps)
            info = dataclasses.replace(info, fps=fps)
            times = np.array([*timestamps, frame.timestamp + frame.duration])
            if info.timebase is not Timebase.ARBITRARY and frame.duration < 1.5 * (times[-2] - times[-3]):
                times[-1] = times[-2] + 1 / fps  # the frame rate has dropped; the last frame is not held
            positions[1:] = np.rint(np.diff(times) * fps).clip(min=1).cumsum()
        detector = _measure_changes(spool)
        is_late = find_late_frames(detector.get_magnitudes(), info.fps) if info.fps else None
        bounds = [0, *_find_boundaries(detector.compute_scores(is_late), positions[:-1], info), spool.length]
        lengths = tuple(np.diff(positions[bounds]).tolist())
        info = dataclasses.replace(info, full_size=decoded.full_size, episode_lengths=lengths)

        # A recorder that stops at a reset leaves one frame of the next episode.
        spans = [(start, stop) for start, stop in itertools.pairwise(bounds) if stop - start > 1]
        for start, stop in spans:
            indices, episode_times = list(range(start, stop)), None
            if times is not None:
                episode_times = times[start:stop].tolist()
                if positions[stop] - positions[stop - 1] > 1:  # the last frame is held
                    indices.append(stop - 1)
                    episode_times.append(times[stop] - 1 / fps)
            name = info.name if len(bounds) == 2 else f"{info.name}[{start}:{stop}]"
            get_pixels: Callable[[int], np.ndarray] = spool.read_frame
            if is_late is not None:
                get_pixels = functools.partial(restore_frame, get_pixels, is_late, range(start, stop))
            frames = iterate_frames(get_pixels, indices, episode_times)
            yield FrameStream(dataclasses.replace(info, name=name), frames, len(indices))


def _measure_changes(spool: _FrameSpool) -> BoundaryDetector:
    detector = BoundaryDetector()
    batch_length = min(max(_BATCH_BYTES // math.prod(spool.shape), 1), _MAX_BATCH_LENGTH)
    for start in range(0, spool.length, batch_length):
        detector.add_frames(spool.read_frames(start, batch_length))
    return detector


def _find_boundaries(scores: np.ndarray, positions: np.ndarray, info: StreamInfo) -> list[int]:
    if info.timebase is not Timebase.ARBITRARY:
        # Motion continues while a camera drops frames. A long frame in a GIF stands for identical frames.
        scores /= np.diff(positions)
    return select_boundaries(scores, positions[1:])


def _refuse_tiles(info: StreamInfo, detector: TileDetector, full_size: Size) -> None:
    if grid := detector.find_grid(full_size, bool(_VEC_RECORDER_NAME.search(info.name))):
        height, width = full_size
        raise ValueError(
            f"{info.name} shows {grid[0]}x{grid[1]} tiles, as VecVideoRecorder writes for several envs. Record one "
            f"env, or pass crop=(0, 0, {height // grid[0]}, {width // grid[1]}) for the first tile. If the frames "
            f"show a single scene, pass crop=(0, 0, {height}, {width})."
        )
