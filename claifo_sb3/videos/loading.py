"""The pipeline from frame streams to episodes: splitting, resampling and resizing."""

import dataclasses
import functools
import os
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from claifo_sb3.videos.limits import LoadBudget, check_frame_count, check_frame_size, check_memory
from claifo_sb3.videos.splitting import check_min_length, check_same_shape, split_stream
from claifo_sb3.videos.streams import Episode, Frame, FrameStream, StreamInfo, Timebase, iterate_frames
from claifo_sb3.videos.timing import resample, retime_frames
from claifo_sb3.videos.transform import FrameTransform


class Resampling(NamedTuple):
    """Keep ``output_fps`` frames per second. ``input_fps``, if given, replaces the stream's own rate.

    With ``is_final``, each output frame is one agent step in any env. Otherwise the output is in real time.
    """

    output_fps: float
    input_fps: float | None = None
    is_final: bool = False


#: Returns how to resample a stream, or ``None`` to keep every frame.
ResamplingPolicy = Callable[[StreamInfo], Resampling | None]


class EpisodeLoader:
    """Decodes streams to episodes, holding one full-size frame at a time.

    :param source_fps: The real-time frame rate of every stream, which overrides its metadata.
    :param max_fps: The highest ``output_fps`` of ``get_resampling``, to estimate memory before decoding.
    """

    def __init__(
        self,
        transform: FrameTransform,
        get_resampling: ResamplingPolicy,
        source_fps: float | None = None,
        max_fps: float | None = None,
    ) -> None:
        self._transform, self._get_resampling = transform, get_resampling
        self._source_fps, self._max_fps = source_fps, max_fps
        self._budget = LoadBudget()
        self._checked_layouts: set[object] = set()

    def load_streams(self, streams: Iterable[FrameStream]) -> Iterator[Episode]:
        for stream in streams:
            self._check_header(stream)
            if stream.is_single_episode:
                if stream.info.name == stream.info.origin and stream.frame_count:
                    check_min_length(stream.info.name, stream.frame_count)
                yield self._collect_episode(stream, self._transform)
            else:
                for episode_stream in split_stream(stream, self._transform, self._needs_tile_check(stream.info)):
                    yield self._collect_episode(episode_stream, FrameTransform())

    def convert_episode(self, episode: Episode) -> Episode:
        """Resize and resample a decoded episode. Its frames are shared if they do not change."""
        info, frames = episode.info, episode.frames
        has_size = self._transform.crop is None and self._transform.size in (None, frames.shape[1:3])
        if has_size and self._source_fps is None:
            resampling = self._get_resampling(info)
            if resampling is None:
                return episode
            if resampling.output_fps == (resampling.input_fps or info.fps) and _is_evenly_spaced(episode):
                return Episode(_get_resampled_info(info, resampling), frames)
        stream = FrameStream(info, iterate_frames(frames.__getitem__, range(len(frames)), episode.timestamps))
        return self._collect_episode(stream, self._transform)

    def _needs_tile_check(self, info: StreamInfo) -> bool:
        """Files of one frame size in one directory have the same tiling, so only the first is checked."""
        layout = (os.path.dirname(info.origin), info.full_size) if info.full_size else info.origin
        is_new = layout not in self._checked_layouts
        self._checked_layouts.add(layout)
        return is_new and self._transform.crop is None

    def _check_header(self, stream: FrameStream) -> None:
        info = stream.info
        check_frame_count(info.name, stream.frame_count)
        if info.full_size is not None:
            check_frame_size(info.name, info.full_size)
        fps = self._source_fps or info.fps
        kept_fraction = min(self._max_fps / fps, 1) if self._max_fps and fps else 1
        size = self._transform.size or (info.full_size and self._transform.get_region_size(info.full_size))
        if size:
            check_memory(info.name, stream.frame_count * kept_fraction, size)

    def _collect_episode(self, stream: FrameStream, transform: FrameTransform) -> Episode:
        info, frames = stream.info, stream.frames
        if self._source_fps:
            frames = retime_frames(frames, info.fps, self._source_fps)
            info = dataclasses.replace(info, timebase=Timebase.REAL_TIME, fps=self._source_fps)
        timestamps: list[float] = []

        def get_pixels(frame: Frame) -> np.ndarray:
            return transform.apply(frame.decode(transform.get_scale), info.name)

        def iterate_all_pixels() -> Iterator[np.ndarray]:
            for frame in frames:
                if frame.timestamp is not None:
                    timestamps.append(frame.timestamp)
                yield get_pixels(frame)

        resampling = self._get_resampling(info)
        if resampling is None:
            pixels = self._stack_frames(info.name, iterate_all_pixels())
            return Episode(info, pixels, np.array(timestamps) if timestamps else None)
        pixels = self._stack_frames(info.name, _resample_frames(frames, info.fps, resampling, get_pixels))
        return Episode(_get_resampled_info(info, resampling), pixels)

    def _stack_frames(self, name: str, frames: Iterable[np.ndarray]) -> np.ndarray:
        # A bytearray grows in place, while a list and np.stack would hold every frame twice.
        buffer, shape, count = bytearray(), (), 0
        for count, pixels in enumerate(frames, 1):
            shape = shape or pixels.shape
            check_same_shape(name, count - 1, pixels.shape, shape)
            self._budget.add_frames(name, 1, pixels.nbytes)
            buffer += np.ascontiguousarray(pixels).data
        if count == 0:
            raise ValueError(f"{name} has no frames. Remove it.")
        return np.frombuffer(buffer, np.uint8).reshape(count, *shape)


def _is_evenly_spaced(episode: Episode) -> bool:
    if episode.timestamps is None or episode.info.fps is None:
        return True
    positions = (episode.timestamps - episode.timestamps[0]) * episode.info.fps
    return bool(np.abs(positions - np.arange(len(positions))).max() < 0.25)


def _get_resampled_info(info: StreamInfo, resampling: Resampling) -> StreamInfo:
    if resampling.is_final:
        return dataclasses.replace(info, timebase=Timebase.AGENT_STEP, fps=None)
    return dataclasses.replace(info, timebase=Timebase.REAL_TIME, fps=resampling.output_fps)


def _resample_frames(
    frames: Iterable[Frame], fps: float | None, resampling: Resampling, get_pixels: Callable[[Frame], np.ndarray]
) -> Iterator[np.ndarray]:
    if resampling.input_fps:
        frames = retime_frames(frames, fps, resampling.input_fps)
    timed_frames = (
        (index / (fps or 1) if frame.timestamp is None else frame.timestamp, frame)
        for index, frame in enumerate(frames)
    )
    # A frame may be used by no output frame or by several, so it is converted on demand, and once.
    get_cached_pixels = functools.lru_cache(2)(get_pixels)
    return (interpolation.blend(get_cached_pixels) for interpolation in resample(timed_frames, resampling.output_fps))
