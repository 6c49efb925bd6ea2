"""Video files and GIFs, decoded as FFmpeg displays them."""

import collections
import contextlib
import functools
import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from PIL import Image

from claifo_sb3.videos.streams import DecodedFrame, Frame, FrameStream, ScaleFunction, StreamInfo, Timebase

SUFFIXES = {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".gif", ".mpg", ".mpeg", ".wmv", ".mts", ".ogv"}
SUFFIXES |= {".ts", ".m2ts", ".flv", ".3gp"}
# Starting threads costs more than decoding frames up to this area.
_MAX_SINGLE_THREAD_PIXELS = 256**2
# Opening a file decodes its first frames to probe them. For a small MP4, whose header suffices, that takes as long as
# decoding all of it. An empty whitelist of decoders disables the probe.
_MAX_UNPROBED_BYTES, _NO_PROBE_OPTIONS = 2**16, {"codec_whitelist": "none", "probesize": "32"}
_DEFAULT_FPS = 25
# FFmpeg's threshold for a forward timestamp discontinuity, in formats that allow them.
_MAX_GAP_SECONDS = 10
_MIN_GAP_SECONDS = 1e-4
# In this header object, the file's size follows the object's 8-byte size and a 16-byte identifier.
_ASF_FILE_PROPERTIES_GUID = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_MAX_ASF_HEADER_BYTES = 2**20
_REMEDY = "Copy or export it again, or remove it."

_TimedFrame = tuple[av.VideoFrame, float | None, float]


@contextlib.contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        raise ValueError(f"{path} is truncated, damaged or not a video ({error.strerror}). {_REMEDY}") from error


def read_file(path: Path) -> Iterator[FrameStream]:
    """Yield the file's one stream."""
    is_small_mp4 = path.suffix == ".mp4" and path.stat().st_size <= _MAX_UNPROBED_BYTES
    options = _NO_PROBE_OPTIONS if is_small_mp4 else {}
    # FFmpeg never interprets an absolute path as a URL.
    with _translate_errors(path), av.open(str(path.absolute()), container_options=options) as container:
        tracks = [
            track for track in container.streams.video if av.stream.Disposition.attached_pic not in track.disposition
        ]
        if not tracks:
            raise ValueError(f"{path} has no video track. Remove it.")
        track, codec = tracks[0], tracks[0].codec_context
        if codec is None:
            raise ValueError(f"{path} is truncated or damaged, or FFmpeg has no decoder for it. {_REMEDY}")
        if codec.height * codec.width > _MAX_SINGLE_THREAD_PIXELS:
            codec.thread_type = "AUTO"
        else:
            codec.thread_count = 1
        fps = float(track.guessed_rate or _DEFAULT_FPS)
        timebase = Timebase.ARBITRARY if container.format.name == "gif" else Timebase.HEADER
        decoded_frames = _decode_frames(path, container, track)
        if (first := next(decoded_frames, None)) is None:
            raise ValueError(f"{path} is truncated or damaged: it has no frames. {_REMEDY}")
        converter = _FrameConverter(first[0], float(track.sample_aspect_ratio or codec.sample_aspect_ratio or 1))
        frames = _iterate_frames(itertools.chain([first], decoded_frames), converter, container, fps)
        is_lossy = not first[0].format.is_rgb
        info = StreamInfo(str(path), str(path), timebase, fps, (codec.height, codec.width), is_lossy)
        seconds = float(track.duration * (track.time_base or 0)) if track.duration else (container.duration or 0) / 1e6
        frame_count = track.frames or round(seconds * float(track.average_rate or 0))
        yield FrameStream(info, frames, frame_count, is_single_episode=False)


def _iterate_frames(
    decoded_frames: Iterator[_TimedFrame], converter: _FrameConverter, container: Any, fps: float
) -> Iterator[Frame]:
    """The frames with increasing timestamps. Missing ones are extrapolated, and discontinuities are closed."""
    previous, expected, offset = None, 0.0, 0.0
    allows_discontinuity = bool(container.format.flags & av.format.Flags.ts_discont.value)
    for frame, stored_timestamp, duration in decoded_frames:
        timestamp = expected if stored_timestamp is None else stored_timestamp + offset
        if previous is not None:
            if timestamp < previous - 2 / fps or (allows_discontinuity and timestamp > previous + _MAX_GAP_SECONDS):
                offset, timestamp = offset + expected - timestamp, expected
            timestamp = max(timestamp, previous + _MIN_GAP_SECONDS)
        previous, expected = timestamp, timestamp + (duration or 1 / fps)
        yield Frame(functools.partial(converter.convert, frame), timestamp, duration)


def _decode_frames(path: Path, container: Any, track: Any) -> Iterator[_TimedFrame]:
    """Each frame with its timestamp and duration in seconds. Raises ``ValueError`` if the file is truncated."""
    unit, is_avi = float(track.time_base), container.format.name == "avi"
    decode_times: collections.deque[int] = collections.deque()
    end_times: dict[int, float] = collections.defaultdict(float)
    with _translate_errors(path):
        for packet in container.demux():
            index = packet.stream.index
            start = packet.dts if is_avi or packet.pts is None else packet.pts
            if start is not None:
                packet_unit = unit if index == track.index else float(packet.time_base)
                end_times[index] = max(end_times[index], (start + (packet.duration or 0)) * packet_unit)
            if index != track.index:
                continue
            # MPEG-TS also sets this flag where intact files were concatenated.
            if packet.is_corrupt and container.format.name != "mpegts":
                raise ValueError(f"{path} is truncated or damaged: a frame is incomplete. {_REMEDY}")
            if is_avi and start is not None:
                decode_times.append(start)
            for frame in packet.decode():
                # AVI stores no presentation timestamps: frames are displayed at the packets' times, in order.
                ticks = decode_times.popleft() if decode_times else frame.pts
                yield frame, None if ticks is None else ticks * unit, (frame.duration or 0) * unit
    if _is_truncated(path, container, track, end_times):
        raise ValueError(f"{path} is truncated after {end_times[track.index]:.2f} s. {_REMEDY}")


def _is_truncated(path: Path, container: Any, track: Any, end_times: dict[int, float]) -> bool:
    """Whether the packets end before the header says. Formats such as MPEG-TS state no length."""
    format_name, unit, end_time = container.format.name, float(track.time_base), end_times[track.index]
    if format_name == "gif":
        return not path.read_bytes().rstrip(b"\0\r\n").endswith(b";")
    if format_name == "asf":  # FFmpeg discards the duration of a truncated file
        with path.open("rb") as file:
            properties = file.read(_MAX_ASF_HEADER_BYTES).partition(_ASF_FILE_PROPERTIES_GUID)[2]
        return int.from_bytes(properties[24:32], "little") > container.size
    if format_name == "avi":  # FFmpeg shortens the duration to match a truncated file, but not the frame count
        stated_end_time = track.frames * unit
    elif format_name.startswith("mov"):
        stated_end_time = ((track.start_time or 0) + (track.duration or 0)) * unit
    elif format_name.startswith(("matroska", "flv")):  # the duration is that of the longest track
        stated_end_time, end_time = (container.duration or 0) / av.time_base, max(end_times.values())
    else:
        return False
    return stated_end_time > end_time + 1.5 / float(track.average_rate or track.guessed_rate or _DEFAULT_FPS)


class _FrameConverter:
    """Converts frames to RGB with square pixels, and applies the display matrix of ``first_frame``."""

    def __init__(self, first_frame: av.VideoFrame, sample_aspect_ratio: float) -> None:
        self._reformatter, self._sample_aspect_ratio = VideoReformatter(), sample_aspect_ratio
        side_data = first_frame.side_data.get("DISPLAYMATRIX")
        # The stored pixel (x, y) is displayed at (x, y) @ matrix.
        matrix = np.eye(2) if side_data is None else np.frombuffer(side_data, np.int32).reshape(3, 3)[:2, :2]
        (xx, xy), (yx, yy) = matrix.tolist()
        self._transposes = abs(xx) < 0.01 * abs(xy)
        self._degrees = 0.0
        if self._transposes:
            self._steps = math.copysign(1, xy), math.copysign(1, yx)
        elif abs(xy) <= 0.01 * abs(xx):
            self._steps = math.copysign(1, yy), math.copysign(1, xx)
        else:
            self._steps, self._degrees = (1, 1), -math.degrees(math.atan2(xy, xx))

    def convert(self, frame: av.VideoFrame, get_scale: ScaleFunction) -> DecodedFrame:
        height, width = frame.height, frame.width * self._sample_aspect_ratio
        full_size = (round(width), height) if self._transposes else (height, round(width))
        scale = get_scale(full_size)
        pixels = self._reformatter.reformat(
            frame, round(width * scale), round(height * scale), "rgb24", interpolation="AREA", threads=1
        ).to_ndarray()
        if self._transposes:
            pixels = pixels.swapaxes(0, 1)
        if self._degrees:
            pixels = np.asarray(Image.fromarray(pixels).rotate(self._degrees, Image.Resampling.BILINEAR))
        return DecodedFrame(pixels[:: int(self._steps[0]), :: int(self._steps[1])], full_size)
