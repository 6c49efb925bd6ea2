"""Converts between a model's values, by stored key, and the ``data`` entry of its archive."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from claifo_sb3.serialization.archive import Archive, Location
from claifo_sb3.serialization.json_codec import decode
from claifo_sb3.serialization.paths import is_path_reference, make_path_reference, resolve_path_reference
from claifo_sb3.serialization.schema import EXCLUDED, EXTRA, RUN, check_keys
from claifo_sb3.videos import ExpertVideos


def _get_base_directory(location: Location) -> Path:
    return Path(os.path.abspath(location)).parent if isinstance(location, str | os.PathLike) else Path.cwd()


def make_model_data(
    values: dict[str, Any],
    extra: dict[str, Any],
    excluded: Collection[str],
    video_keys: Collection[str],
    target: Location,
) -> dict[str, Any]:
    """``values`` without the ``excluded`` keys, with references in place of videos and absolute paths."""
    directory = _get_base_directory(target)
    data = {key: value for key, value in values.items() if key not in excluded}
    data |= {key: _make_video_reference(data[key], directory) for key in video_keys if key in data}
    if data.get("tensorboard_log") and os.path.isabs(data["tensorboard_log"]):
        data["tensorboard_log"] = make_path_reference(data["tensorboard_log"], directory)
    return data | {EXTRA: extra, EXCLUDED: sorted(values.keys() - data.keys())}


def read_model_data(
    archive: Archive, keys: Collection[str], video_keys: Collection[str], overrides: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The values of ``keys`` and the extra attributes. ``overrides`` replaces values, and supplies user objects."""
    data, directory = (
        {key: value for key, value in archive.data.items() if key != RUN},
        _get_base_directory(archive.location),
    )
    check_keys(data, [*keys, EXTRA, EXCLUDED], archive.name, optional=data.get(EXCLUDED, ()))
    del data[EXCLUDED]
    extra = data.pop(EXTRA)
    values, extra = (
        {key: overrides[key] if key in overrides else decode(value, overrides, key) for key, value in entries.items()}
        for entries in (data, extra)
    )
    values |= {
        key: _resolve_video_reference(values[key], directory)
        for key in video_keys
        if key in values and key not in overrides
    }
    if is_path_reference(values.get("tensorboard_log")):  # a directory to write to is never taken from the file
        values["tensorboard_log"] = resolve_path_reference(values["tensorboard_log"], directory, allow_relative=False)
    return values | {key: overrides[key] for key in keys if key in overrides}, extra


def _make_video_reference(source: Any, directory: Path) -> Any:
    """``None`` for frames in memory, which are never stored."""
    if isinstance(source, ExpertVideos):
        source = source.source
    options = dict(source) if isinstance(source, Mapping) else {"path": source}
    paths = options["path"] if isinstance(options["path"], list | tuple) else [options["path"]]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        return None
    return options | {"path": [make_path_reference(path, directory) for path in paths]}


def _resolve_video_reference(reference: Any, directory: Path) -> Any:
    if not isinstance(reference, dict):  # None, or a list of paths from before version 4
        return reference
    paths = [resolve_path_reference(path, directory) for path in reference["path"]]
    if None in paths:
        return None
    return paths if len(reference) == 1 else reference | {"path": paths}
