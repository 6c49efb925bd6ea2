"""The public container of expert episodes."""

import base64
import os
import zlib
from collections.abc import Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from claifo_sb3.common.validation import check_names
from claifo_sb3.videos.loading import EpisodeLoader, Resampling, ResamplingPolicy
from claifo_sb3.videos.sources import read_source
from claifo_sb3.videos.streams import Episode, StreamInfo
from claifo_sb3.videos.transform import FrameTransform, parse_crop
from claifo_sb3.videos.writing import encode_gif, enlarge_frames
from claifo_sb3.wrappers.validation import parse_frame_size

_MAX_FPS = 10_000


class ExpertVideos:
    """An expert's episodes, as frames only. Create it with :meth:`load`."""

    def __init__(self, records: Sequence[Episode], source: dict[str, Any] | None = None) -> None:
        self.records = tuple(records)
        #: The absolute ``path`` and the options that load these videos again, or ``None`` for arrays.
        self.source = source
        #: How frames were matched to an env's steps. Empty until the videos are loaded for an env.
        self.timing_description = ""
        #: Whether a video is slower than that env's steps, so that its frames are repeated.
        self.repeats_frames = False

    @classmethod
    def load(
        cls,
        source: Any,
        size: int | tuple[int, int] | None = None,
        fps: float | None = None,
        *,
        camera: str | None = None,
        source_fps: float | None = None,
        crop: tuple[int, int, int, int] | None = None,
    ) -> ExpertVideos:
        """Decode videos, downscaling each frame as it is read.

        >>> ExpertVideos.load(np.zeros((10, 3, 64, 64)), size=(32, 32)).episodes[0].shape
        (10, 32, 32, 3)

        :param source: A file, directory, dataset, glob or array, a list of those, or an ``ExpertVideos``. It may
            also be a mapping with that under ``path``, and any of the other parameters.
        :param size: ``(height, width)``. Frames are center-cropped to its aspect ratio. By default each video
            keeps its size.
        :param fps: The frames to keep per second; each is then one agent step. By default all frames are kept with
            their timestamps, and training matches them to the env's steps. Frames without timestamps are all kept.
        :param camera: The image stream to read, in a source that has several.
        :param source_fps: The source's frame rate in real time. It overrides the rate in a file, and gives
            timestamps to arrays and image files.
        :param crop: ``(top, left, height, width)`` in the source's pixels, applied before resizing.
        """
        arguments = {"size": size, "fps": fps, "camera": camera, "source_fps": source_fps, "crop": crop}
        options = parse_source(source, **arguments)
        output_fps = options.get("fps")

        def get_resampling(info: StreamInfo) -> Resampling | None:
            return Resampling(output_fps, is_final=True) if output_fps and info.fps else None

        transform = FrameTransform(options.get("size"), options.get("crop"))
        return load_videos(options, transform, get_resampling, output_fps)

    @property
    def episodes(self) -> list[np.ndarray]:
        """One uint8 ``(T, H, W, 3)`` RGB array for each episode."""
        return [record.frames for record in self.records]

    @property
    def names(self) -> list[str]:
        """The name of each episode, for messages."""
        return [record.info.name for record in self.records]

    def fingerprint(self) -> int:
        """A checksum of the frames, which identifies the videos that a saved alignment was fitted to."""
        checksum = 0
        for frames in self.episodes:
            checksum = zlib.crc32(np.ascontiguousarray(frames).data, checksum)
        return checksum

    def __len__(self) -> int:
        return len(self.records)

    def __repr__(self) -> str:
        return f"ExpertVideos({len(self)} episodes, {sum(map(len, self.episodes))} frames)"

    def _repr_html_(self) -> str:
        previews = ExpertVideos([Episode(record.info, record.frames[:100]) for record in self.records[:4]])
        gifs = (encode_gif(enlarge_frames(frames), 20) for frames in ExpertVideos.load(previews, 64).episodes)
        images = (f'<img src="data:image/gif;base64,{base64.b64encode(gif).decode()}">' for gif in gifs)
        return f"<p>{self!r}</p>{' '.join(images)}"


def _parse_fps(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) <= _MAX_FPS:
        raise ValueError(f"{name} must be a number above 0 and at most {_MAX_FPS:,}, not {value!r}.")
    return float(value)


_OPTION_PARSERS = {
    "size": parse_frame_size,
    "fps": lambda value: _parse_fps("fps", value),
    "camera": str,
    "source_fps": lambda value: _parse_fps("source_fps", value),
    "crop": parse_crop,
}


def parse_source(source: Any, **arguments: Any) -> dict[str, Any]:
    """Return ``path`` and the validated options that are not ``None``. ``arguments`` override those in ``source``."""
    mapping = source if isinstance(source, Mapping) else {"path": source}
    check_names(mapping, ["path", *_OPTION_PARSERS], "the expert videos' mapping")
    if mapping.get("path") is None:
        raise ValueError(f"The expert videos need a path, as in {{'path': 'videos'}}, but are {source!r}.")
    options = {"path": mapping["path"]}
    for name, value in (*mapping.items(), *arguments.items()):
        if name != "path" and value is not None:
            options[name] = _OPTION_PARSERS[name](value)
    return options


def _get_reload_mapping(options: dict[str, Any]) -> dict[str, Any] | None:
    """The JSON form of ``options`` with absolute paths, or ``None`` if they refer to data in memory."""
    source = options["path"]
    is_list = isinstance(source, list | tuple)
    items = source if is_list else [source]
    if not all(isinstance(item, str | os.PathLike) for item in items):
        return None
    paths = [str(Path(item).expanduser().absolute()) for item in items]
    values = {name: list(value) if isinstance(value, tuple) else value for name, value in options.items()}
    return values | {"path": paths if is_list else paths[0]}


def load_videos(
    options: dict[str, Any], transform: FrameTransform, get_resampling: ResamplingPolicy, max_fps: float | None
) -> ExpertVideos:
    """Load the result of :func:`parse_source`."""
    source = options["path"]
    loader = EpisodeLoader(transform, get_resampling, options.get("source_fps"), max_fps)
    if not isinstance(source, ExpertVideos):
        records = list(loader.load_streams(read_source(source, options.get("camera"))))
        return ExpertVideos(records, _get_reload_mapping(options))
    if "camera" in options:
        raise ValueError("camera= has no effect on an ExpertVideos, which holds one camera. Pass it with the path.")
    # One mapping cannot describe two successive transforms.
    mapping = source.source if len(options) == 1 else None
    return ExpertVideos([loader.convert_episode(record) for record in source.records], mapping)
