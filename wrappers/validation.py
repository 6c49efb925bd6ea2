"""Validation of the wrappers' arguments."""

from numbers import Real
from typing import Any

import numpy as np

MAX_FRAME_SIDE = 4096


def require_positive_int(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 1:
        raise ValueError(f"{name} must be a whole number of 1 or more, not {value!r}.")
    return int(value)


def parse_frame_size(size: Any) -> tuple[int, int]:
    """``(height, width)`` from a side or a pair."""
    sides = tuple(size) if isinstance(size, tuple | list) else (size, size)
    if len(sides) != 2 or max(require_positive_int("size", side) for side in sides) > MAX_FRAME_SIDE:
        raise ValueError(f"size must be a side or (height, width), of at most {MAX_FRAME_SIDE} pixels, not {size!r}.")
    return int(sides[0]), int(sides[1])


def require_in_range(name: str, value: Any, low: float, high: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        raise ValueError(f"{name} must be a number from {low} to {high}, not {value!r}.")
    return float(value)


def parse_vector(name: str, value: Any, lengths: tuple[int, ...], low: float, high: float) -> tuple[float, ...]:
    """A sequence of numbers from ``low`` to ``high``, with one of the given lengths."""
    if not isinstance(value, tuple | list | np.ndarray) or len(value) not in lengths:
        raise ValueError(
            f"{name} must be {' or '.join(map(str, lengths))} numbers from {low} to {high}, not {value!r}."
        )
    return tuple(require_in_range(f"Each entry of {name}", entry, low, high) for entry in value)
