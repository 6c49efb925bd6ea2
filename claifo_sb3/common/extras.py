"""Importing optional dependencies."""

import importlib
from typing import Any


def import_extra(module_name: str, extra: str, purpose: str) -> Any:
    """Import a module that the package's ``extra`` installs. ``purpose`` is the subject of the error message."""
    try:
        return importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{purpose} needs {module_name.partition('.')[0]}. Install claifo-sb3 with its `{extra}` extra."
        ) from error
