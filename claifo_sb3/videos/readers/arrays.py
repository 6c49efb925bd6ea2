"""NumPy arrays, ``.npy`` and ``.npz`` files, and arrays inside datasets."""

import functools
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from claifo_sb3.videos.filenames import has_camera_name, is_non_image_name, select_camera
from claifo_sb3.videos.streams import Frame, FrameStream, StreamInfo, iterate_frames

SUFFIXES = {".npy", ".npz"}
_CHANNEL_COUNTS = (1, 3, 4)
_MIN_IMAGE_SIDE = 8
#: Interpolation and augmentation leave floats outside their range by up to this fraction of it.
_MAX_OVERSHOOT = 0.25
#: Floats whose maximum lies between 1 + _MAX_OVERSHOOT and this are in neither range; they are usually depth.
_MIN_8_BIT_MAXIMUM = 16
_STACK_TEST_COUNT, _MAX_STACK_SAMPLE_COUNT = 5, 500


def is_color_video_shape(shape: tuple[int, ...]) -> bool:
    """Whether ``shape`` is that of a sequence, or a batch of sequences, of color frames or stacks of them."""
    if len(shape) not in (4, 5):
        return False
    layouts = (shape[-1], shape[-3:-1]), (shape[-3], shape[-2:])
    return any((count == 4 or count % 3 == 0) and min(sides) >= max(count, _MIN_IMAGE_SIDE) for count, sides in layouts)


def read_array(array: np.ndarray, name: str, is_single_episode: bool) -> Iterator[FrameStream]:
    """Yield one stream, or one for each episode of a batch."""
    if array.ndim == 6 or (array.ndim == 5 and not _is_sliding_window(array)):
        for index, episode in enumerate(array):
            yield from read_array(episode, f"{name}[{index}]", is_single_episode=True)
        return
    video = _get_channels_last_frames(array, name)
    info = StreamInfo(name, name, full_size=video.shape[1:3])
    yield FrameStream(info, _iterate_array_frames(video, name), len(video), is_single_episode)


def get_array_frames(array: Any, name: str) -> Iterator[Frame]:
    """The frames of one episode, from an array or from an object that loads frames on indexing."""
    if isinstance(array, np.ndarray) or array.dtype != np.uint8 or len(array.shape) != 4 or array.shape[-1] != 3:
        return _iterate_array_frames(_get_channels_last_frames(np.asarray(array), name), name)
    return iterate_frames(array.__getitem__, range(len(array)))


def _iterate_array_frames(video: np.ndarray, name: str) -> Iterator[Frame]:
    gain = _get_gain(video[..., :3], name)

    def get_pixels(index: int) -> np.ndarray:
        pixels = video[index, ..., :3]
        if pixels.dtype != np.uint8:
            pixels = np.rint(gain * pixels.astype(np.float64)).clip(0, 255).astype(np.uint8)
        return pixels if pixels.shape[2] == 3 else pixels.repeat(3, 2)

    yield from iterate_frames(get_pixels, range(len(video)))


def _get_gain(video: np.ndarray, name: str) -> int:
    """The factor that scales the values to 0..255."""
    if video.dtype == np.uint8 or not video.size:
        return 1
    low, high = (float(video.min()), float(video.max())) if video.dtype.kind in "fiu" else (np.nan, np.nan)
    if video.dtype.kind == "f":
        if low >= -_MAX_OVERSHOOT and high <= 1 + _MAX_OVERSHOOT:
            return 255
        if low >= -255 * _MAX_OVERSHOOT and _MIN_8_BIT_MAXIMUM <= high <= 255 * (1 + _MAX_OVERSHOOT):
            return 1
    elif 0 <= low <= high <= 255:
        return 1
    raise ValueError(f"{name} has {video.dtype} values from {low:.4g} to {high:.4g}. Scale them to 0..1 or 0..255.")


def _is_sliding_window(stacks: np.ndarray) -> bool:
    """Whether each stack along axis 1 repeats the previous stack shifted by one frame, apart from resets."""
    votes = []
    for index in range(0, len(stacks) - 1 if stacks.shape[1] > 1 else 0, len(stacks) // _MAX_STACK_SAMPLE_COUNT + 1):
        current, following = stacks[index], stacks[index + 1]
        if not np.array_equal(current[-1], following[-1]):
            votes.append(np.array_equal(current[1:], following[:-1]))
        if len(votes) == _STACK_TEST_COUNT:
            break
    return 2 * sum(votes) > len(votes)


def _get_channels_last_frames(array: np.ndarray, name: str) -> np.ndarray:
    """A ``(T, H, W, C)`` view of ``array``. From stacked observations it takes the newest frame of each stack."""
    if array.ndim == 5 and _is_sliding_window(array):
        array = array[:, -1]
    if array.ndim == 3 and array.shape[-1] not in _CHANNEL_COUNTS:
        return array[..., None]
    if array.ndim == 4 and array.size:
        is_last, is_first = array.shape[-1] in _CHANNEL_COUNTS, array.shape[1] in _CHANNEL_COUNTS
        has_last_channels = is_last if is_last != is_first else array.shape[-1] < array.shape[1]
        video = array.transpose(0, 3, 1, 2) if has_last_channels else array
        for channel_count in (3, 1):
            stack_size, remainder = divmod(video.shape[1], channel_count)
            if not remainder and _is_sliding_window(
                video.reshape(len(video), stack_size, channel_count, *video.shape[2:])
            ):
                return video[:, -channel_count:].transpose(0, 2, 3, 1)
        if is_last != is_first:
            return video.transpose(0, 2, 3, 1)
    raise ValueError(
        f"{name} has shape {array.shape}, which is not clearly a video or a sequence of frame stacks. Use "
        "(T, H, W, 3), (T, 3, H, W) or (T, H, W)."
    )


def _call_loader(load: Callable[[], Any], path: Path) -> Any:
    try:
        return load()
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(
            f"{path} is truncated, or holds no plain arrays of frames ({error}). Save it again."
        ) from error


def read_file(path: Path, camera: str | None) -> Iterator[FrameStream]:
    loaded = _call_loader(functools.partial(np.load, path, mmap_mode="r"), path)
    if isinstance(loaded, np.ndarray):
        yield from read_array(np.asarray(loaded), str(path), is_single_episode=False)
        return
    with loaded:
        for key in _select_keys(_call_loader(functools.partial(_read_shapes, loaded.zip), path), str(path), camera):
            array = _call_loader(functools.partial(loaded.__getitem__, key), path)
            yield from read_array(array, f"{path}[{key}]", is_single_episode=False)


def _read_shapes(archive: zipfile.ZipFile) -> dict[str, tuple[int, ...]]:
    """The shape of each array, from its header only."""
    shapes = {}
    for member in archive.namelist():
        if member.endswith(".npy"):
            with archive.open(member) as file:
                is_version_1 = np.lib.format.read_magic(file) == (1, 0)
                read_header = (
                    np.lib.format.read_array_header_1_0 if is_version_1 else np.lib.format.read_array_header_2_0
                )
                shapes[member.removesuffix(".npy")] = read_header(file)[0]
    return shapes


def _select_keys(shapes: dict[str, tuple[int, ...]], origin: str, camera: str | None) -> list[str]:
    """The arrays of one camera. Keys that differ only in a number, such as ``episode_0``, are its episodes."""
    if camera in shapes:
        return [camera]
    candidates = [key for key in shapes if not is_non_image_name(key) and not key.startswith("next_")]
    keys = [key for key in candidates if is_color_video_shape(shapes[key])]
    keys = keys or [key for key in candidates if sum(side >= _MIN_IMAGE_SIDE for side in shapes[key][1:]) >= 2]
    cameras: dict[str, list[str]] = {}
    for key in keys:
        stem = (
            re.sub(r"(?<![a-z\d])(ep|episode|demo|traj)_?\d+", "", key)
            if has_camera_name(key)
            else re.sub(r"\d+", "", key)
        )
        cameras.setdefault(stem.strip("_/-") or "numbered", []).append(key)
    return cameras[select_camera(origin, list(cameras), camera)]
