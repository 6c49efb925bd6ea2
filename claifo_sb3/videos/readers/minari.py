"""Minari datasets in HDF5, Arrow or Parquet storage."""

import functools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from claifo_sb3.common.extras import import_extra
from claifo_sb3.videos.filenames import is_non_color_name, select_camera
from claifo_sb3.videos.readers import hdf5
from claifo_sb3.videos.readers.arrays import get_array_frames, is_color_video_shape
from claifo_sb3.videos.readers.images import decode_image
from claifo_sb3.videos.streams import Frame, FrameStream, StreamInfo, Timebase

_METADATA = "metadata.json"
_MIN_GRAYSCALE_SIDE = 32


def _get_data_directory(path: Path) -> Path:
    return path if path.name == "data" and (path / _METADATA).is_file() else path / "data"


def is_dataset(path: Path) -> bool:
    """Whether ``path`` is a dataset's directory, or the ``data`` directory in it."""
    directory = _get_data_directory(path)
    storage_paths = directory / "main_data.hdf5", directory / "0" / _METADATA
    return (directory / _METADATA).is_file() and any(map(Path.is_file, storage_paths))


def _iterate_image_spaces(space: dict[str, Any], keys: tuple[str | int, ...] = ()) -> Iterator[tuple[Any, Any]]:
    """The keys that lead to each image in a serialized space, and the image's shape."""
    if space["type"] in ("Dict", "Tuple"):
        subspaces = space["subspaces"]
        for key, subspace in subspaces.items() if space["type"] == "Dict" else enumerate(subspaces):
            if not is_non_color_name(str(key)):
                yield from _iterate_image_spaces(subspace, (*keys, key))
    elif space["type"] == "Box":
        shape = tuple(space["shape"])
        is_grayscale = len(shape) == 2 and space["dtype"] == "uint8" and min(shape) >= _MIN_GRAYSCALE_SIDE
        if is_grayscale or is_color_video_shape((1, *shape)):
            yield keys, shape


def _has_action_repeat(metadata: dict[str, Any]) -> bool:
    """Whether the recorded env applied an action repeat itself, so that its steps are agent steps."""
    spec = json.loads(metadata.get("env_spec") or "{}")
    wrapper_names = {wrapper["name"] for wrapper in spec.get("additional_wrappers", [])}
    return spec.get("id", "").startswith("claifo/") or not wrapper_names.isdisjoint({"ActionRepeat", "RepeatAction"})


def read_dataset(path: Path, camera: str | None) -> Iterator[FrameStream]:
    directory = _get_data_directory(path)
    try:
        metadata = json.loads((directory / _METADATA).read_bytes())
        spaces = _iterate_image_spaces(json.loads(metadata["observation_space"]))
        cameras = {"/".join(map(str, keys)) or "observations": (keys, shape) for keys, shape in spaces}
        episode_count, data_format = metadata["total_episodes"], metadata.get("data_format", "hdf5")
        timebase = Timebase.AGENT_STEP if _has_action_repeat(metadata) else Timebase.SIMULATOR_STEP
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{directory / _METADATA} is not valid Minari metadata ({error!r}). Restore it.") from error
    keys, shape = cameras[select_camera(str(path), list(cameras), camera)]

    def make_stream(index: int, frames: Iterator[Frame], frame_count: int, is_lossy: bool) -> FrameStream:
        info = StreamInfo(f"{path}[episode_{index}]", str(path), timebase, is_lossy=is_lossy)
        return FrameStream(info, frames, frame_count)

    if data_format == "hdf5":
        with hdf5.open_file(directory / "main_data.hdf5") as file:
            subpath = "".join(f"/_index_{key}" if isinstance(key, int) else f"/{key}" for key in keys)
            for index in range(episode_count):
                dataset = file.get(name := f"episode_{index}/observations{subpath}")
                if dataset is None:
                    raise ValueError(f"{path} lacks {name}, though it lists {episode_count} episodes. Copy it again.")
                frames = hdf5.get_dataset_frames(dataset, f"{path}[{name}]")
                yield make_stream(index, frames, len(dataset), hdf5.is_encoded(dataset))
    else:
        for index in range(episode_count):
            yield make_stream(index, *_read_arrow_episode(directory / str(index), data_format, keys, shape))


def _read_arrow_episode(
    directory: Path, data_format: str, keys: tuple[str | int, ...], shape: tuple[int, ...]
) -> tuple[Iterator[Frame], int, bool]:
    """The frames, their count and whether they are JPEG-encoded."""
    pyarrow, datasets = (import_extra(name, "arrow", f"Reading {directory}") for name in ("pyarrow", "pyarrow.dataset"))
    try:
        dataset = datasets.dataset(directory, format=data_format, ignore_prefixes=["_", ".", _METADATA])
        field = datasets.field("observations", *map(str, keys))
        column = dataset.to_table({"image": field}, use_threads=False)["image"]
    except (OSError, pyarrow.ArrowException) as error:
        raise ValueError(f"{directory} is missing, truncated or damaged ({error}). Copy the dataset again.") from error
    if pyarrow.types.is_binary(column.type):
        decoders = (functools.partial(decode_image, row.as_buffer(), f"A frame in {directory}") for row in column)
        return map(Frame, decoders), len(column), True
    array = np.asarray(column.combine_chunks().flatten()).reshape(-1, *shape)
    return get_array_frames(array, str(directory)), len(array), False
