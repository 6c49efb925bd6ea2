"""LeRobot datasets in formats v2 and v3, with video or image features."""

import contextlib
import functools
import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from claifo_sb3.common.extras import import_extra
from claifo_sb3.videos.filenames import is_non_color_name, select_camera
from claifo_sb3.videos.limits import check_frame_count
from claifo_sb3.videos.readers import video
from claifo_sb3.videos.readers.images import decode_image
from claifo_sb3.videos.streams import Frame, FrameStream, StreamInfo, Timebase

_INFO = "meta/info.json"
_BATCH_LENGTH = 8
_READ_BUFFER_BYTES = 2**20
_REMEDY = "Download or copy the dataset again."


@dataclass(frozen=True)
class _EpisodeEntry:
    """An episode's location: ``length`` frames in ``path``, from ``start_time`` if that is a video."""

    index: int
    length: int
    path: Path
    start_time: float = 0.0


def is_dataset(path: Path) -> bool:
    return (path / _INFO).is_file()


def _is_color_camera(key: str, feature: dict[str, Any]) -> bool:
    details = (feature.get("info") or {}) | (feature.get("video_info") or {})
    is_depth = details.get("is_depth_map") or details.get("video.is_depth_map") or is_non_color_name(key)
    return feature["dtype"] in ("video", "image") and not is_depth


def read_dataset(root: Path, camera: str | None) -> Iterator[FrameStream]:
    with _translate_metadata_errors(root):
        info = json.loads((root / _INFO).read_bytes())
        version, fps = str(info["codebase_version"]), float(info["fps"])
        cameras = [key for key, feature in info["features"].items() if _is_color_camera(key, feature)]
    if not version.startswith(("v2.", "v3.")):
        raise ValueError(f"{root} has codebase_version {version}. Convert it to LeRobot's format v2 or v3.")
    key = select_camera(str(root), cameras, camera)
    feature = info["features"][key]
    is_video = feature["dtype"] == "video"
    with _translate_metadata_errors(root):
        entries = list((_list_v2_episodes if version.startswith("v2.") else _list_v3_episodes)(root, info, key))
        episode_count, shape = info["total_episodes"], feature["shape"]
    if len(entries) != episode_count:
        raise ValueError(f"{root} has metadata for {len(entries)} of its {episode_count} episodes. {_REMEDY}")
    if missing := next((entry.path for entry in entries if not entry.path.is_file()), None):
        raise FileNotFoundError(f"{missing} is listed in the dataset's metadata, but is missing. {_REMEDY}")
    check_frame_count(str(root), sum(entry.length for entry in entries))

    height, width = shape[1:] if shape[0] <= 4 else shape[:2]
    entries.sort(key=lambda entry: entry.index)
    for path, group in itertools.groupby(entries, lambda entry: entry.path):
        file_entries = sorted(group, key=lambda entry: entry.start_time)
        with contextlib.closing(_iterate_video(path, fps) if is_video else _iterate_images(root, path, key)) as rows:
            for entry in file_entries:
                name = f"{root}[episode {entry.index}]"
                stream_info = StreamInfo(name, str(root), Timebase.HEADER, fps, (height, width), is_lossy=is_video)
                start = round(entry.start_time * fps) if is_video else entry.index
                yield FrameStream(stream_info, _take_frames(rows, entry, start, is_video), entry.length)


@contextlib.contextmanager
def _translate_metadata_errors(root: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{root / 'meta'} is not valid LeRobot metadata ({error!r}). {_REMEDY}") from error


def _get_path_template(info: dict[str, Any], key: str) -> str:
    return info["video_path" if info["features"][key]["dtype"] == "video" else "data_path"]


def _list_v2_episodes(root: Path, info: dict[str, Any], key: str) -> Iterator[_EpisodeEntry]:
    for line in filter(bytes.strip, (root / "meta/episodes.jsonl").read_bytes().splitlines()):
        episode = json.loads(line)
        index = episode["episode_index"]
        fields = {"episode_chunk": index // info["chunks_size"], "episode_index": index, "video_key": key}
        yield _EpisodeEntry(index, episode["length"], root / _get_path_template(info, key).format(**fields))


def _list_v3_episodes(root: Path, info: dict[str, Any], key: str) -> Iterator[_EpisodeEntry]:
    parquet = import_extra("pyarrow.parquet", "arrow", f"Reading {root}")
    is_video = info["features"][key]["dtype"] == "video"
    prefix = f"videos/{key}" if is_video else "data"
    columns = ["episode_index", "length", f"{prefix}/chunk_index", f"{prefix}/file_index"]
    columns += [f"{prefix}/from_timestamp"] * is_video
    for metadata_path in sorted(root.glob("meta/episodes/*/[!.]*.parquet")):
        with parquet.ParquetFile(metadata_path) as file:
            table = file.read(columns, use_threads=False).to_pydict()
        for index, length, chunk_index, file_index, *start_time in zip(*map(table.__getitem__, columns), strict=True):
            fields = {"chunk_index": int(chunk_index), "file_index": int(file_index), "video_key": key}
            yield _EpisodeEntry(index, length, root / _get_path_template(info, key).format(**fields), *start_time)


def _iterate_video(path: Path, fps: float) -> Any:
    """Generate each frame with its index in the file."""
    for stream in video.read_file(path):
        for frame in stream.frames:
            yield round((frame.timestamp or 0) * fps), Frame(frame.decode)


def _iterate_images(root: Path, path: Path, key: str) -> Any:
    """Generate each frame with the index of its episode."""
    pyarrow, parquet = (import_extra(name, "arrow", f"Reading {root}") for name in ("pyarrow", "pyarrow.parquet"))
    try:
        with parquet.ParquetFile(path, buffer_size=_READ_BUFFER_BYTES, pre_buffer=False) as file:
            for batch in file.iter_batches(_BATCH_LENGTH, columns=["episode_index", key], use_threads=False):
                for row in batch.to_pylist():
                    source = row[key]["bytes"] or root / row[key]["path"]
                    yield row["episode_index"], Frame(functools.partial(decode_image, source, f"An image in {path}"))
    except (OSError, KeyError, pyarrow.ArrowException) as error:
        raise ValueError(f"{path} is truncated or damaged ({error}). {_REMEDY}") from error


def _take_frames(
    rows: Iterator[tuple[int, Frame]], entry: _EpisodeEntry, start: int, is_video: bool
) -> Iterator[Frame]:
    """The episode's frames, from a file's rows. ``start`` is its first frame's index in a video, or its own index."""
    count = 0
    for position, frame in itertools.islice(itertools.dropwhile(lambda row: row[0] < start, rows), entry.length):
        if position != start + count * is_video:
            break
        count += 1
        yield frame
    if count < entry.length:
        raise ValueError(f"{entry.path} has {count} of the {entry.length} frames of episode {entry.index}. {_REMEDY}")
