"""robomimic and ALOHA-style HDF5 files."""

import contextlib
import functools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from claifo_sb3.common.extras import import_extra
from claifo_sb3.videos.filenames import get_natural_key, is_non_color_name, select_camera
from claifo_sb3.videos.readers.arrays import get_array_frames, is_color_video_shape
from claifo_sb3.videos.readers.images import decode_image
from claifo_sb3.videos.streams import DecodedFrame, Frame, FrameStream, ScaleFunction, StreamInfo, Timebase

SUFFIXES = {".hdf5", ".h5"}


def has_files(directory: Path) -> bool:
    return any(path.suffix.lower() in SUFFIXES for path in directory.iterdir())


def is_preview_video(path: Path) -> bool:
    """Whether ``path`` is the video of all cameras that ALOHA's visualization script writes beside an episode."""
    return path.name.endswith("_video.mp4") and path.with_name(f"{path.name.removesuffix('_video.mp4')}.hdf5").exists()


def _make_read_error(name: object, error: OSError) -> ValueError:
    return ValueError(f"{name} is truncated, damaged or not HDF5 ({error}). Copy it again or remove it.")


@contextlib.contextmanager
def open_file(path: Path) -> Iterator[Any]:
    try:
        # The chunk cache is disabled because _ChunkReader reads each chunk once.
        file = import_extra("h5py", "hdf5", f"Reading {path}").File(path, "r", rdcc_nbytes=0)
    except OSError as error:
        raise _make_read_error(path, error) from error
    with file:
        yield file


class _ChunkReader:
    """Indexes the rows of an HDF5 dataset. A chunk that spans several rows is read and decompressed once."""

    def __init__(self, dataset: Any, name: str) -> None:
        self._dataset, self._name = dataset, name
        self.shape, self.dtype = dataset.shape, dataset.dtype
        self._block_length = dataset.chunks[0] if dataset.chunks else 1
        self._block_index = -1
        self._block: Any = None

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self._read(slice(None))

    def __getitem__(self, index: int) -> np.ndarray:
        block_index, offset = divmod(index, self._block_length)
        if block_index != self._block_index:
            self._block_index, self._block = block_index, None  # frees the previous block first
            self._block = self._read(slice(index - offset, index - offset + self._block_length))
        return self._block[offset].copy() if self._block_length > 1 else self._block[0]

    def _read(self, rows: slice) -> np.ndarray:
        try:
            return self._dataset[rows]
        except OSError as error:
            raise _make_read_error(self._name, error) from error


def is_encoded(dataset: Any) -> bool:
    """Whether each row holds the bytes of an image file, with variable length or padded."""
    return (dataset.ndim == 1 and dataset.dtype.kind in "OS") or (dataset.ndim == 2 and dataset.dtype == np.uint8)


def get_dataset_frames(dataset: Any, name: str, jpeg_channel_order: str = "RGB") -> Iterator[Frame]:
    """The frames in an HDF5 dataset of raw or encoded images."""
    rows = _ChunkReader(dataset, name)
    if not is_encoded(dataset):
        return get_array_frames(rows, name)

    def decode(index: int, get_scale: ScaleFunction) -> DecodedFrame:
        return decode_image(rows[index], f"Frame {index} of {name}", get_scale, jpeg_channel_order)

    return (Frame(functools.partial(decode, index)) for index in range(len(rows)))


def read_file(path: Path, camera: str | None) -> Iterator[FrameStream]:
    with open_file(path) as file:
        if "observations/images" in file:
            yield _read_aloha(file, path, camera)
        elif hasattr(file.get("data"), "keys"):
            yield from _read_robomimic(file["data"], path, camera)
        else:
            raise ValueError(
                f"{path} has neither robomimic's data/demo_N/obs nor ALOHA's observations/images, but "
                f"{', '.join(list(file)[:8]) or 'nothing'}. Read its frames with h5py and pass them as arrays."
            )


def _list_cameras(group: Any, allows_encoded: bool) -> list[str]:
    def is_camera(key: str, dataset: Any) -> bool:
        if is_non_color_name(key) or not hasattr(dataset, "shape"):
            return False
        return is_color_video_shape(dataset.shape) or (allows_encoded and is_encoded(dataset))

    return [key for key, dataset in group.items() if is_camera(key, dataset)]


def _read_aloha(file: Any, path: Path, camera: str | None) -> FrameStream:
    """One episode with a dataset for each camera. The format states no rate, but some writers add ``fps``."""
    group = file["observations/images"]
    dataset = group[select_camera(str(path), _list_cameras(group, allows_encoded=True), camera)]
    fps = float(file.attrs.get("fps", 0)) or None
    timebase = Timebase.REAL_TIME if fps else Timebase.SIMULATOR_STEP
    info = StreamInfo(str(path), str(path), timebase, fps, is_lossy=is_encoded(dataset))
    # ALOHA passes RGB frames to cv2.imencode, which expects BGR, so its JPEGs have red and blue exchanged.
    return FrameStream(info, get_dataset_frames(dataset, str(path), jpeg_channel_order="BGR"), len(dataset))


def _read_robomimic(data: Any, path: Path, camera: str | None) -> Iterator[FrameStream]:
    env_kwargs = json.loads(data.attrs.get("env_args", "{}")).get("env_kwargs") or {}
    fps = float(env_kwargs.get("control_freq") or 0) or None
    key = None
    for demo in sorted(data, key=get_natural_key):
        name, observations = f"{path}[{demo}]", data[demo].get("obs", {})
        key = key or select_camera(str(path), _list_cameras(observations, allows_encoded=False), camera)
        if key not in observations:
            raise ValueError(f"{name} lacks obs/{key}, which the first episode has. Extract the observations again.")
        dataset = observations[key]
        info = StreamInfo(name, str(path), Timebase.REAL_TIME if fps else Timebase.SIMULATOR_STEP, fps)
        yield FrameStream(info, get_dataset_frames(dataset, name), len(dataset))
