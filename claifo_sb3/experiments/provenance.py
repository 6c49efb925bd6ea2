"""Identifies the code, the packages and the video files behind a result."""

import contextlib
import functools
import glob
import hashlib
import json
import platform
import re
import subprocess
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any

from claifo_sb3 import wrappers

DISTRIBUTION_NAME = "claifo-sb3"
PACKAGE_DIRECTORY = Path(__file__).parent.parent
_HASH_LENGTH = 12


def hash_json(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:_HASH_LENGTH]


def hash_files(paths: Iterable[Path]) -> str:
    """Hash the contents of the files, regardless of their locations and order."""
    return hash_json(sorted(hashlib.sha256(path.read_bytes()).hexdigest() for path in paths))


def list_source_files(*packages: ModuleType | Path) -> set[Path]:
    """Return the modules and the expert weights in each package or package directory."""
    directories = [package if isinstance(package, Path) else Path(package.__path__[0]) for package in packages]
    return {path for directory in directories for pattern in ("*.py", "*.npz") for path in directory.rglob(pattern)}


def hash_video_files(source: str | list[str] | dict[str, Any]) -> str:
    """Hash the names and sizes of the files that a video path, a list of them or a ``path`` mapping denotes."""
    patterns = source["path"] if isinstance(source, dict) else source
    files = []
    for pattern in patterns if isinstance(patterns, list) else [patterns]:
        root = Path(str(pattern)).expanduser()
        for path in [root] if root.exists() else map(Path, glob.glob(str(root), recursive=True)):
            files += [(file.name, file.stat().st_size) for file in (path, *path.rglob("*")) if file.is_file()]
    return hash_json(sorted(files))


def _run_git(directory: Path, *arguments: str) -> str:
    command = ["git", "--no-optional-locks", "-C", str(directory), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def get_commit(package_directory: Path = PACKAGE_DIRECTORY) -> str | None:
    """Return the package's commit, from its checkout or from pip's ``direct_url.json``, or None if unknown.

    The suffix ``-dirty`` marks a checkout with uncommitted changes to tracked files.
    """
    with contextlib.suppress(OSError, subprocess.CalledProcessError):
        # A virtual environment can be inside the user's own repository, which does not track the package.
        _run_git(package_directory, "ls-files", "--error-unmatch", "__init__.py")
        is_dirty = bool(_run_git(package_directory, "status", "--porcelain", "--untracked-files=no"))
        return _run_git(package_directory, "rev-parse", "HEAD") + ("-dirty" if is_dirty else "")
    direct_url = json.loads(metadata.distribution(DISTRIBUTION_NAME).read_text("direct_url.json") or "{}")
    return direct_url.get("vcs_info", {}).get("commit_id")


@functools.cache
def get_code_identity() -> dict[str, Any]:
    """Return the commit and a hash of the package's source, as of the first call in this process."""
    return {"commit": get_commit(), "source_hash": hash_files(list_source_files(PACKAGE_DIRECTORY, wrappers))}


def get_installed_versions(distribution_names: Iterable[str]) -> dict[str, str]:
    """Return the version of each distribution that is installed."""
    versions = {}
    for name in sorted(distribution_names):
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def get_package_versions(env_modules: Iterable[str] = ()) -> dict[str, str]:
    """Return the versions of Python, this package, its dependencies and the distributions of ``env_modules``."""
    names = {DISTRIBUTION_NAME}
    for requirement in metadata.requires(DISTRIBUTION_NAME) or ():
        if not re.search(r"""extra == ["'](test|dev|docs)["']""", requirement):
            names.add(re.split(r"[^\w.-]", requirement)[0])
    if top_level_names := {module.partition(".")[0] for module in env_modules}:
        distributions = metadata.packages_distributions()
        names.update(name for module in top_level_names for name in distributions.get(module, ()))
    return {"python": platform.python_version()} | get_installed_versions(names)
