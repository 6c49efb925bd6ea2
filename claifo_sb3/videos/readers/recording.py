"""The manifest that ``claifo record`` writes beside its videos."""

import dataclasses
from pathlib import Path
from typing import Any

from claifo_sb3.common.files import read_record
from claifo_sb3.videos.streams import FrameStream, Timebase

MANIFEST = "claifo-recording.json"
# By the manifest's one_frame_per_step. Manifests before format version 4 lack that key.
_TIMEBASES = {True: Timebase.SIMULATOR_STEP, False: Timebase.REAL_TIME, None: Timebase.HEADER}


class ManifestIndex:
    """Reads each directory's manifest once."""

    def __init__(self) -> None:
        self._manifests: dict[Path, tuple[dict[str, Any], set[str]]] = {}

    def _get_manifest(self, directory: Path) -> tuple[dict[str, Any], set[str]]:
        if directory not in self._manifests:
            path = directory / MANIFEST
            manifest = read_record(path) if path.exists() else {}
            try:
                self._manifests[directory] = manifest, {video["file"] for video in manifest.get("videos", [])}
            except (KeyError, TypeError) as error:
                raise ValueError(f"{path} has an entry of 'videos' without a 'file'. Repair or remove it.") from error
        return self._manifests[directory]

    def check_complete(self, directory: Path) -> None:
        filenames = self._get_manifest(directory)[1]
        if missing := sorted(name for name in filenames if not (directory / name).exists()):
            raise FileNotFoundError(
                f"{directory / MANIFEST} lists {len(filenames)} videos, and {len(missing)} are missing, starting with "
                f"{missing[0]}. Copy or record them again, or pass '{directory / '*.mp4'}' to load the others."
            )

    def annotate_stream(self, path: Path, stream: FrameStream) -> FrameStream:
        """Add what the manifest states about the video at ``path``, if it lists that file."""
        manifest, filenames = self._get_manifest(path.parent)
        if path.name not in filenames:
            return stream
        timebase = _TIMEBASES[manifest.get("one_frame_per_step")]
        info = dataclasses.replace(stream.info, timebase=timebase, is_env_recording=True)
        return dataclasses.replace(stream, info=info, is_single_episode=True)
