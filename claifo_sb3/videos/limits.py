"""Limits on the size of expert videos."""

import math

from claifo_sb3.common.memory import get_available_memory
from claifo_sb3.videos.streams import Size

MAX_SIDE = 8192
MAX_FRAME_COUNT = 5_000_000
_MEMORY_CHECK_BYTES = 2**26
_MEMORY_REMEDY = "Pass a smaller size= or fps=, or fewer videos."


def check_frame_size(name: str, size: Size) -> None:
    if not 0 < min(size) <= max(size) <= MAX_SIDE:
        raise ValueError(f"{name} is {size[1]}x{size[0]} pixels. Each side must be from 1 to {MAX_SIDE}: resize it.")


def check_frame_count(name: str, frame_count: float) -> None:
    if frame_count > MAX_FRAME_COUNT:
        raise ValueError(f"{name} has about {frame_count:,.0f} frames; the limit is {MAX_FRAME_COUNT:,}. Shorten it.")


def check_memory(name: str, frame_count: float, size: Size) -> None:
    """Refuse, before decoding, frames that would take more than half of the available memory."""
    byte_count = frame_count * 3 * math.prod(size)
    if byte_count > _MEMORY_CHECK_BYTES and 2 * byte_count > (available := get_available_memory()):
        raise MemoryError(
            f"{name} needs {byte_count / 1e9:.2f} GB once decoded, which is over half of the available "
            f"{available / 1e9:.2f} GB. {_MEMORY_REMEDY}"
        )


class LoadBudget:
    """Enforces the limits on the total of the frames that have been loaded."""

    def __init__(self) -> None:
        self._frame_count = self._byte_count = self._checked_byte_count = 0

    def add_frames(self, name: str, frame_count: int, byte_count: int) -> None:
        self._frame_count += frame_count
        self._byte_count += byte_count
        if self._frame_count > MAX_FRAME_COUNT:
            raise ValueError(f"With {name} the videos exceed the limit of {MAX_FRAME_COUNT:,} frames. Use fewer.")
        if self._byte_count > self._checked_byte_count + _MEMORY_CHECK_BYTES:
            self._checked_byte_count = self._byte_count
            if self._byte_count > get_available_memory():
                raise MemoryError(
                    f"With {name} the videos take {self._byte_count / 1e9:.2f} GB, which is over half of the "
                    f"available memory. {_MEMORY_REMEDY}"
                )
