"""The types that readers produce: a :class:`FrameStream` of frames that are decoded on demand."""

import enum
import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

Size = tuple[int, int]
#: Maps a frame's full ``(height, width)`` to the smallest scale at which it may be decoded.
ScaleFunction = Callable[[Size], float]


class Timebase(enum.Enum):
    """What is known about the interval between a stream's frames."""

    #: ``fps`` is in real time.
    REAL_TIME = enum.auto()
    #: ``fps`` is from a header. It is real time, or the ``render_fps`` at which an env's steps were written.
    HEADER = enum.auto()
    #: ``fps`` is a playback rate that the author chose freely, as in a GIF.
    ARBITRARY = enum.auto()
    SIMULATOR_STEP = enum.auto()
    AGENT_STEP = enum.auto()


class DecodedFrame(NamedTuple):
    """uint8 ``(H, W, 3)`` RGB pixels, which may be downscaled from the frame's ``full_size``."""

    pixels: np.ndarray
    full_size: Size


class Frame(NamedTuple):
    """A frame that is not yet converted to RGB. Without a ``timestamp``, frames are evenly spaced."""

    decode: Callable[[ScaleFunction], DecodedFrame]
    timestamp: float | None = None
    duration: float = 0.0


@dataclass(frozen=True)
class StreamInfo:
    """A stream's metadata.

    :param name: The stream's name in messages.
    :param origin: The name of the file, dataset or array that holds it.
    :param full_size: The source's ``(height, width)``, if it is known before decoding.
    :param is_lossy: Whether a codec has added noise.
    :param is_env_recording: Whether the source is known to show an env's ``render()``.
    :param episode_lengths: The frame count of each episode that was detected in ``origin``.
    """

    name: str
    origin: str
    timebase: Timebase = Timebase.AGENT_STEP
    fps: float | None = None
    full_size: Size | None = None
    is_lossy: bool = False
    is_env_recording: bool = False
    episode_lengths: tuple[int, ...] = ()


@dataclass(frozen=True)
class FrameStream:
    """Consecutive frames. Consume ``frames`` before taking the reader's next stream, which may close the file.

    :param frame_count: The number of frames according to the header, or 0.
    :param is_single_episode: Whether metadata delimits the episode, so that no boundaries need to be detected.
    """

    info: StreamInfo
    frames: Iterable[Frame]
    frame_count: int = 0
    is_single_episode: bool = True


@dataclass(frozen=True)
class Episode:
    """One decoded episode: uint8 ``(T, H, W, 3)`` frames, and their timestamps in seconds if the source has any."""

    info: StreamInfo
    frames: np.ndarray
    timestamps: np.ndarray | None = None


def _decode_pixels(get_pixels: Callable[[int], np.ndarray], index: int, get_scale: ScaleFunction) -> DecodedFrame:
    pixels = get_pixels(index)
    return DecodedFrame(pixels, (pixels.shape[0], pixels.shape[1]))


def iterate_frames(
    get_pixels: Callable[[int], np.ndarray], indices: Iterable[int], timestamps: Iterable[float] | None = None
) -> Iterator[Frame]:
    """The frames of a source with random access to full-size RGB pixels."""
    decoders = (functools.partial(_decode_pixels, get_pixels, index) for index in indices)
    return map(Frame, decoders) if timestamps is None else map(Frame, decoders, timestamps, strict=True)
