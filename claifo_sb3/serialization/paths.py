"""References to local paths that a shared file can hold without disclosing them."""

import contextlib
import hashlib
import os
from pathlib import Path
from typing import Any

from claifo_sb3.common.files import get_cache_directory, write_atomically

_KEY = "local_path_key"


def _get_index_file(key: str) -> Path:
    return get_cache_directory() / "paths" / Path(key).name


def make_path_reference(path: str | os.PathLike, base_directory: Path) -> dict[str, Any]:
    """A key into this user's index of paths, and the path relative to ``base_directory`` if the two are near.

    The index finds the path after the model has moved, and the relative path after both have moved together.
    """
    absolute = Path(os.path.abspath(os.path.expanduser(path)))
    key = hashlib.sha256(os.fsencode(absolute)).hexdigest()[:24]
    # A read-only home directory must not prevent saving.
    with contextlib.suppress(OSError), write_atomically(_get_index_file(key)) as file:
        file.write(os.fsencode(absolute))
    ancestor = next((each for each in (base_directory, *base_directory.parents) if absolute.is_relative_to(each)), None)
    is_near = ancestor is not None and ancestor != ancestor.parent and ancestor not in Path.home().parents
    return {_KEY: key, "relative": absolute.relative_to(base_directory, walk_up=True).as_posix() if is_near else None}


def is_path_reference(value: Any) -> bool:
    return isinstance(value, dict) and _KEY in value


def resolve_path_reference(reference: dict[str, Any], base_directory: Path, allow_relative: bool = True) -> str | None:
    """The absolute path, or ``None`` if the reference comes from another machine and has no relative path."""
    candidates = []
    if (index_file := _get_index_file(reference[_KEY])).is_file():
        candidates.append(os.fsdecode(index_file.read_bytes()))
    if allow_relative and reference["relative"] is not None:
        candidates.append(os.path.normpath(base_directory / reference["relative"]))
    return min(candidates, key=lambda path: not os.path.exists(path), default=None)
