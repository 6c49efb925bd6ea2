"""Exports that are imported on first use, so that using one part never loads the others' libraries."""

import importlib
from collections.abc import Callable
from typing import Any


def make_lazy_getattr(package: str, modules: dict[str, str]) -> Callable[[str], Any]:
    """A module ``__getattr__`` that finds each name in its module within ``package``."""

    def import_export(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{package}.{modules[name]}"), name)

    return import_export
