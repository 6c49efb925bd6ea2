"""Resolving a user's source to files, datasets and arrays, and dispatching each to its reader."""

import glob
import os
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from claifo_sb3.videos.filenames import get_natural_key, group_frame_files, is_non_image_name, select_camera_files
from claifo_sb3.videos.readers import arrays, hdf5, images, lerobot, minari, video
from claifo_sb3.videos.readers.recording import MANIFEST, ManifestIndex
from claifo_sb3.videos.streams import FrameStream

__all__ = ["MANIFEST", "read_source"]

_SIDECAR_SUFFIXES = {".json", ".txt", ".md", ".csv", ".yml", ".yaml", ".log", ".db", ".ini", ".aae", ".xmp", ".thm"}
_SYSTEM_NAMES = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "Icon\r"}
_SINGLE_STREAM_SUFFIXES = video.SUFFIXES | images.SUFFIXES | {".npy"}
_MAX_THUMBNAIL_COUNT = 3


def read_source(source: Any, camera: str | None) -> Iterator[FrameStream]:
    """The streams in a path, glob or array, or in a list of those."""
    reader, is_empty = _SourceReader(camera), True
    description = source if isinstance(source, str | os.PathLike) else "the expert videos"
    for stream in reader.read(source, "expert video"):
        is_empty = False
        yield stream
    if is_empty:
        raise ValueError(
            f"Found no videos in {description}. Supply video files (MP4, MOV, MKV, WebM, AVI, GIF), directories of PNG "
            "or JPEG frames, .npy or .npz arrays, or a LeRobot, robomimic, ALOHA or Minari dataset."
        )
    if camera is not None and not reader.has_used_camera:
        raise ValueError(f"camera={camera!r} has no effect, because there is one image stream in {description}.")


def _has_suffix(path: Path, suffixes: set[str]) -> bool:
    return path.suffix.lower() in suffixes


def _is_dataset(path: Path) -> bool:
    return lerobot.is_dataset(path) or minari.is_dataset(path)


def _is_hidden(path: Path) -> bool:
    return path.name.startswith(".") or path.name in _SYSTEM_NAMES or path.name.endswith("Zone.Identifier")


def _check_file(path: Path) -> None:
    if path.is_symlink() and not path.exists():
        raise FileNotFoundError(f"{path} is a broken symbolic link to {path.readlink()}. Restore its target.")
    if not path.stat().st_size:
        raise ValueError(f"{path} is empty (0 bytes). Record it again or remove it.")


class _SourceReader:
    def __init__(self, camera: str | None) -> None:
        self._camera, self._manifests = camera, ManifestIndex()
        self.has_used_camera = False

    def read(self, source: Any, name: str) -> Iterator[FrameStream]:
        if isinstance(source, str | os.PathLike):
            yield from self._read_path(source)
        elif isinstance(source, list | tuple):
            yield from self._read_list(source, name)
        elif hasattr(source, "__array__"):
            yield from arrays.read_array(np.asarray(source), name, is_single_episode=True)
        else:
            raise TypeError(f"Expert videos must be a path, an array or a list of those, not {type(source).__name__}.")

    def _read_list(self, items: Any, name: str) -> Iterator[FrameStream]:
        def is_frame(item: Any) -> bool:
            return isinstance(item, np.ndarray) and item.ndim == 3 and item.shape[-1] in (3, 4)

        def is_image_file(item: Any) -> bool:
            return isinstance(item, str | os.PathLike) and _has_suffix(Path(item), images.SUFFIXES)

        if items and all(map(is_frame, items)):
            yield from self.read(np.stack(items), name)
        elif items and all(map(is_image_file, items)):
            paths = [Path(item).expanduser() for item in items]
            yield images.read_image_files(paths, str(paths[0].parent))
        else:
            for index, item in enumerate(items):
                yield from self.read(item, f"{name} {index}")

    def _read_path(self, source: str | os.PathLike) -> Iterator[FrameStream]:
        if not str(source).strip():
            raise ValueError("The path of the expert videos is empty. Name a file, a directory or a glob.")
        path = Path(source).expanduser()
        if path.is_dir() and not _is_dataset(path):
            yield from self._read_listing(self._expand_paths([path], is_named=True), path, str(path))
        elif os.path.lexists(path):
            yield from self._read_entry(path)
        elif matches := {Path(match) for match in glob.glob(str(path), recursive=True)}:
            # `**` matches directories as well as their contents.
            datasets = set(filter(_is_dataset, matches))
            leaves = (matches - {match.parent for match in matches}) | datasets
            roots = [leaf for leaf in leaves if datasets.isdisjoint(leaf.parents)]
            root = Path(os.path.commonpath([leaf.parent for leaf in roots]))
            yield from self._read_listing(self._expand_paths(roots), root, str(path))
        else:
            raise FileNotFoundError(f"There are no expert videos at {path.absolute()}. Check the path.")

    def _expand_paths(self, paths: Iterable[Path], is_named: bool = False) -> Iterator[Path]:
        """The media files and dataset directories at or below ``paths``, in natural order."""
        for path in sorted(paths, key=get_natural_key):
            if _is_hidden(path) and not is_named:
                continue
            if path.is_dir():
                if _is_dataset(path):
                    yield path
                else:
                    self._manifests.check_complete(path)
                    yield from self._expand_paths(path.iterdir())
            elif _has_suffix(path, arrays.SUFFIXES):
                if not (_has_suffix(path, {".npy"}) and is_non_image_name(path.stem)):
                    yield path
            elif _has_suffix(path, video.SUFFIXES | images.SUFFIXES | hdf5.SUFFIXES):
                if not hdf5.is_preview_video(path):
                    yield path
            elif not path.exists():
                _check_file(path)
            elif not _has_suffix(path, _SIDECAR_SUFFIXES):
                warnings.warn(f"Skipped {path}: its type is unknown. Pass its path to load it.", stacklevel=2)

    def _read_listing(self, listing: Iterable[Path], root: Path, name: str) -> Iterator[FrameStream]:
        paths = list(listing)
        # Datasets and archives name their cameras inside.
        single_streams = [path for path in paths if _has_suffix(path, _SINGLE_STREAM_SUFFIXES)]
        selected, has_used_camera = select_camera_files(name, root, single_streams, self._camera)
        skipped = set(single_streams) - set(selected)
        paths = [path for path in paths if path not in skipped]
        self.has_used_camera |= has_used_camera
        image_files: dict[Path, list[Path]] = {}
        for path in paths:
            if _has_suffix(path, images.SUFFIXES):
                image_files.setdefault(path.parent, []).append(path)
        # Images beside or above other sources are thumbnails or plots.
        leaves = {path.parent if _has_suffix(path, images.SUFFIXES) else path for path in paths}
        non_leaves = {parent for leaf in leaves for parent in leaf.parents}
        for path in paths:
            if not _has_suffix(path, images.SUFFIXES):
                yield from self._read_entry(path)
            elif files := image_files.pop(path.parent, None):
                if path.parent not in non_leaves:
                    yield from self._read_image_directory(files)
                elif len(files) > _MAX_THUMBNAIL_COUNT and not hdf5.has_files(path.parent):
                    raise ValueError(
                        f"{path.parent} holds both videos and image files. Move the frames into their own directory."
                    )

    def _read_image_directory(self, files: list[Path]) -> Iterator[FrameStream]:
        episodes, has_used_camera = group_frame_files(files, self._camera)
        self.has_used_camera |= has_used_camera
        for paths in episodes:
            yield images.read_image_files(paths, str(paths[0].parent if len(episodes) == 1 else paths[0]))

    def _read_entry(self, path: Path) -> Iterator[FrameStream]:
        """Read one file or dataset directory."""
        if path.is_dir():
            self.has_used_camera = True
            return (lerobot if lerobot.is_dataset(path) else minari).read_dataset(path, self._camera)
        _check_file(path)
        if _has_suffix(path, hdf5.SUFFIXES):
            self.has_used_camera = True
            if minari.is_dataset(path.parent):
                return minari.read_dataset(path.parent, self._camera)
            return hdf5.read_file(path, self._camera)
        if _has_suffix(path, arrays.SUFFIXES):
            self.has_used_camera |= _has_suffix(path, {".npz"})
            return arrays.read_file(path, self._camera)
        return (self._manifests.annotate_stream(path, stream) for stream in video.read_file(path))
