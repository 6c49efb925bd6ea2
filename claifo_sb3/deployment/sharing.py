"""Writes a saved model's card as a file to publish beside it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from claifo_sb3.common.files import read_record, require_new, write_atomically
from claifo_sb3.serialization.archive import open_archive
from claifo_sb3.serialization.model_card import make_model_card


def write_model_card(
    model_path: str | os.PathLike,
    path: str | os.PathLike,
    *,
    returns: Sequence[float] | None = None,
    result_path: str | os.PathLike | None = None,
    overwrite: bool = False,
) -> Path:
    """Write the card of a saved model: its env, spaces, settings, versions and evaluation.

    :param path: The output file. The Hugging Face Hub shows one named ``README.md``.
    :param returns: The returns of your own evaluation episodes.
    :param result_path: A run's ``result.json``. Without ``returns``, its evaluation at the model's step is used.
    :param overwrite: Replace an existing file.
    """
    path = Path(path)
    if path.suffix != ".md" or path.is_dir():
        raise ValueError(f"The output must be a file whose name ends in .md, not {str(path)!r}.")
    require_new(path, overwrite, "Pass overwrite=True (--overwrite) or another path.")
    with open_archive(model_path, kind=None) as archive:
        evaluation = {}
        if returns is not None:
            evaluation = {"returns": [float(value) for value in returns]}
        elif result_path is not None:
            evaluation = _find_evaluation(read_record(Path(result_path)), archive.data.get("num_timesteps"))
        card = make_model_card(archive.kind, archive.data, archive.read_system_info(), evaluation)
    with write_atomically(path) as file:
        file.write(card.encode())
    return path


def _find_evaluation(result: dict[str, Any], step: int | None) -> dict[str, Any]:
    """The run's description, with its evaluation at ``step`` if it has one."""
    entries = [result.get("final", {}), *result.get("evaluations", ())]
    entry: dict[str, Any] = next((entry for entry in entries if entry.get("step") == step), {})
    description = {key: result.get(key) for key in ("env", "expert_return", "random_return")}
    return description | {"env_kwargs": result.get("settings", {}).get("env_kwargs")} | entry
