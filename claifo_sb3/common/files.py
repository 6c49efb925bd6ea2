"""Writing files so that a kill or a full disk never damages the last good one, and versioning them."""

import contextlib
import glob
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import psutil

FORMAT_VERSION = 7
CACHE_VARIABLE = "CLAIFO_VIDEO_CACHE"


def get_cache_directory() -> Path:
    return Path(os.environ.get(CACHE_VARIABLE) or Path.home() / ".cache" / "claifo-sb3").absolute()


@contextlib.contextmanager
def write_atomically(path: Path) -> Iterator[IO[bytes]]:
    """A binary file that replaces ``path`` only once it is complete and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    for stale in path.parent.glob(f".{glob.escape(path.name)}.*.partial"):
        writer_pid = stale.name.split(".")[-2]
        if writer_pid.isdigit() and not psutil.pid_exists(int(writer_pid)):
            stale.unlink(missing_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def check_version(record: Any, source: object) -> None:
    version = record.get("format_version") if isinstance(record, dict) else None
    if not isinstance(version, int | float) or version < 1 or version % 1:
        raise ValueError(f"{source} has no integer format_version: claifo-sb3 did not write it, or it was edited.")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{source} has format version {version}, and this claifo-sb3 reads up to {FORMAT_VERSION}. "
            "Upgrade claifo-sb3."
        )


def write_record(path: Path, record: dict[str, Any]) -> None:
    with write_atomically(path) as file:
        file.write(json.dumps({"format_version": FORMAT_VERSION, **record}, indent=1).encode() + b"\n")


def read_record(path: Path) -> dict[str, Any]:
    try:
        record = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not valid JSON: {error}. Repair or remove it.") from error
    check_version(record, path)
    return record


def require_new(path: Path, overwrite: bool, remedy: str = "Choose another path, or pass --overwrite.") -> None:
    """Refuse to write over a file, or into a non-empty directory, unless ``overwrite`` is set."""
    if not overwrite and (path.is_file() or (path.is_dir() and any(path.iterdir()))):
        raise FileExistsError(f"{path} already exists. {remedy}")
