"""The zip file that holds a model: SB3's layout, written atomically, with no pickled code."""

import contextlib
import io
import json
import os
import pickle
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from importlib import metadata
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch
from stable_baselines3.common.utils import get_system_info

from claifo_sb3.common.files import FORMAT_VERSION, check_version, write_atomically
from claifo_sb3.serialization.json_codec import encode
from claifo_sb3.serialization.migrations import migrate_data, migrate_weights
from claifo_sb3.serialization.model_card import make_model_card

Location = str | os.PathLike | io.BufferedIOBase


def _describe_system() -> str:
    text = get_system_info(print_info=False)[1]
    with contextlib.suppress(metadata.PackageNotFoundError):  # a clone can be imported without being installed
        text += f"- claifo-sb3: {metadata.version('claifo-sb3')}\n"
    return text


def write_archive(
    location: Location,
    kind: str,
    data: dict[str, Any],
    weights: Mapping[str, Any],
    arrays: Iterable[tuple[str, np.ndarray]] = (),
    suffix: str = ".zip",
) -> None:
    """Write ``data`` as JSON, each of ``weights`` as ``<name>.pth`` and each of ``arrays`` as ``<name>.npy``.

    An archive with weights also holds its model card, as ``README.md``.
    """
    for name, state in weights.items():
        if not all(value.isfinite().all() for value in state.values() if isinstance(value, torch.Tensor)):
            raise FloatingPointError(f"Nothing was saved: the weights of {name!r} are non-finite.")
    encoded, system_info = encode(data), _describe_system()
    text = json.dumps({"format_version": FORMAT_VERSION, "kind": kind, **encoded}, indent=1)
    target: Any = contextlib.nullcontext(location)
    if isinstance(location, str | os.PathLike):
        path = Path(location)
        target = write_atomically(path if path.suffix else path.with_suffix(suffix))
    with target as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr("data", text, zipfile.ZIP_DEFLATED)
        archive.writestr("system_info.txt", system_info)
        if weights:
            archive.writestr("README.md", make_model_card(kind, encoded, system_info))
        for name, state in weights.items():
            # Through a buffer, as torch reports a full disk as an obscure RuntimeError.
            buffer = io.BytesIO()
            torch.save(state, buffer)
            archive.writestr(f"{name}.pth", buffer.getvalue())
        for name, array in arrays:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


class Archive:
    """An open file from :func:`write_archive`, migrated to the current format. ``data`` is still encoded."""

    def __init__(self, zipped: zipfile.ZipFile, location: Location) -> None:
        self._zipped, self.location, self.name = zipped, location, str(location)
        data = json.loads(zipped.read("data"))
        check_version(data, self.name)
        self._version, self.kind = data.pop("format_version"), data.pop("kind")
        self.data = migrate_data(data, self.kind, self._version)

    def read_weights(self, device: torch.device) -> dict[str, Any]:
        names = [name for name in self._zipped.namelist() if name.endswith(".pth")]
        files = {name.removesuffix(".pth"): io.BytesIO(self._zipped.read(name)) for name in names}
        weights = {name: torch.load(file, device, weights_only=True) for name, file in files.items()}
        return migrate_weights(weights, self._version)

    def read_array(self, name: str) -> np.ndarray:
        with self._zipped.open(f"{name}.npy") as member:
            return np.lib.format.read_array(member, allow_pickle=False)

    def read_system_info(self) -> str:
        return self._zipped.read("system_info.txt").decode()


@contextlib.contextmanager
def open_archive(location: Location, kind: str | None, suffix: str = ".zip") -> Iterator[Archive]:
    """Open an archive of this ``kind``, or of any kind for ``None``."""
    source: Path | IO[bytes] | Any = location
    if isinstance(location, str | os.PathLike):
        source = Path(location) if Path(location).is_file() else Path(f"{location}{suffix}")
        if not source.is_file():
            raise FileNotFoundError(f"There is no file at {Path(location).absolute()}, with or without {suffix}.")
    try:
        with zipfile.ZipFile(source) as zipped:
            if "data" not in zipped.namelist():
                raise zipfile.BadZipFile("it has no `data` entry")
            archive = Archive(zipped, location)
            if kind not in (None, archive.kind):
                raise ValueError(f"{location} holds a {archive.kind}, not a {kind}. Load it with {archive.kind}.")
            yield archive
    except pickle.UnpicklingError as error:
        raise ValueError(f"{location} holds more than weights, and loading never runs code from a file.") from error
    except zipfile.BadZipFile as error:
        raise ValueError(f"{location} is truncated, damaged or not a claifo-sb3 file: {error}.") from error
