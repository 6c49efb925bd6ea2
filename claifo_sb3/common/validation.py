"""Validation of user-supplied names."""

import difflib
from collections.abc import Iterable


def check_names(given: Iterable[str], known: Iterable[str], where: str) -> None:
    """Refuse a misspelled name, and suggest the closest known one."""
    names = sorted(known)
    for name in given:
        if name not in names:
            close = difflib.get_close_matches(str(name), names, 1)
            hint = f"Did you mean {close[0]!r}?" if close else f"Choose from {', '.join(names)}."
            raise ValueError(f"Unknown key {name!r} in {where}. {hint}")
