"""The argument that names a saved model."""

import argparse
from pathlib import Path


def add_model_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="a saved model or checkpoint, or the directory of a finished run")


def get_model_path(path: Path) -> Path:
    """``path``, or the final model of the run directory at ``path``."""
    if not path.is_dir() or Path(f"{path}.zip").is_file():
        return path

    from claifo_sb3.experiments.run_directory import RunDirectory

    return RunDirectory(path).model_path
