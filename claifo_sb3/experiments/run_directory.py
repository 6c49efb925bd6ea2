"""The files of a run directory. Importing this module does not import torch."""

import contextlib
import dataclasses
import functools
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from claifo_sb3.common.files import read_record, write_record
from claifo_sb3.experiments.config import Config, Job, get_algorithm
from claifo_sb3.experiments.yaml_loader import ZooFileLoader, load_yaml

COMMAND_FILENAME = "command.json"
RESULT_FILENAME = "result.json"
CHECKPOINT_FILENAME = "checkpoint.zip"
LOG_FILENAME = "output.log"
LOCK_FILENAME = ".lock"
# RL Zoo reads the following names.
BEST_MODEL_FILENAME = "best_model.zip"
EVALUATIONS_FILENAME = "evaluations.npz"
REPLAY_BUFFER_FILENAME = "replay_buffer.pkl"
ZOO_ARGUMENTS_FILENAME = "args.yml"
ZOO_CONFIG_FILENAME = "config.yml"
VEC_NORMALIZE_FILENAME = "vecnormalize.pkl"


def get_env_filename(env_id: str) -> str:
    """Return an env id as RL Zoo spells it in file names."""
    return env_id.rpartition(":")[2].replace("/", "-")


def list_numbered_directories(parent: Path, prefix: str) -> list[tuple[int, Path]]:
    """Return each ``<prefix>_<number>`` directory, with or without a UUID suffix, and its number, highest first."""
    pattern = re.compile(rf"{re.escape(prefix)}_(\d+)(_[-0-9a-f]{{36}})?")
    matches = ((pattern.fullmatch(path.name), path) for path in parent.glob("*/"))
    return sorted(((int(match[1]), path) for match, path in matches if match), reverse=True)


def create_numbered_directory(parent: Path, prefix: str, suffix: str = "") -> Path:
    """Create ``<prefix>_<next number><suffix>``. Concurrent processes get different directories."""
    parent.mkdir(parents=True, exist_ok=True)
    last_number = max((number for number, _ in list_numbered_directories(parent, prefix)), default=0)
    for number in itertools.count(last_number + 1):
        path = parent / f"{prefix}_{number}{suffix}"
        with contextlib.suppress(FileExistsError):
            path.mkdir()
            break
    return path


class RunDirectory:
    """Reads and writes the directory of one ``claifo train`` run."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.command_path = path / COMMAND_FILENAME
        self.result_path = path / RESULT_FILENAME
        self.checkpoint_path = path / CHECKPOINT_FILENAME

    @functools.cached_property
    def command(self) -> dict[str, Any]:
        if not self.command_path.is_file():
            raise FileNotFoundError(f"{self.path} is not the directory of a `claifo train` run: no {COMMAND_FILENAME}.")
        return read_record(self.command_path)

    @property
    def config(self) -> Config:
        return Config(**self.command["config"])

    @property
    def seed(self) -> int:
        return self.command["seed"]

    @property
    def env_kwargs(self) -> dict[str, Any]:
        """The configuration's ``env_kwargs``, merged with ``--env-kwargs``."""
        return self.read_zoo_file(ZOO_ARGUMENTS_FILENAME)["env_kwargs"]

    @property
    def model_path(self) -> Path:
        return self.path / f"{get_env_filename(self.config.env_id)}.zip"

    @property
    def zoo_directory(self) -> Path:
        """The subdirectory in which RL Zoo stores its arguments and the normalization statistics."""
        return self.path / get_env_filename(self.config.env_id)

    def read_zoo_file(self, filename: str) -> dict[str, Any]:
        return load_yaml(self.zoo_directory / filename, ZooFileLoader)

    def load_model(self) -> Any:
        return get_algorithm(self.config.algo).load(self.model_path)

    def is_empty(self) -> bool:
        return all(path.name == LOCK_FILENAME for path in self.path.iterdir())

    def is_finished(self) -> bool:
        return self.result_path.is_file() and read_record(self.result_path)["finished"]

    def matches_config(self, config: Config, config_path: Path) -> bool:
        """Return whether this run was trained from the configuration file at ``config_path``."""
        if not self.command_path.is_file():  # earlier versions wrote none for RL Zoo's algorithms
            path = self.path / get_env_filename(config.env_id) / ZOO_ARGUMENTS_FILENAME
            return path.is_file() and Path(load_yaml(path, ZooFileLoader)["conf_file"] or "").stem == config_path.stem
        # Files in different directories can share a name. A stored path that no longer exists was moved.
        stored_path = Path(self.command.get("config_path") or config_path)
        return self.config.name == config.name and (not stored_path.is_file() or stored_path.samefile(config_path))

    def write_command(self, job: Job, **fields: Any) -> None:
        """Store what ``--resume`` needs to repeat ``job``."""
        self.command = {
            "config": dataclasses.asdict(job.config),
            "config_path": job.config_path,
            "zoo_arguments": job.zoo_arguments,
            "cwd": str(Path.cwd()),
            **fields,
        }
        write_record(self.command_path, self.command)

    @contextlib.contextmanager
    def lock(self, blocking: bool = False) -> Iterator[None]:
        """Create the directory, and exclude other processes from training in it.

        :param blocking: Wait for another process's lock, instead of raising ``FileExistsError``.
        """
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            held_lock = filelock.FileLock(self.path.absolute() / LOCK_FILENAME).acquire(blocking=blocking)
        except filelock.Timeout as error:
            raise FileExistsError(f"Another process is training in {self.path}. Stop it first.") from error
        with held_lock:
            yield
