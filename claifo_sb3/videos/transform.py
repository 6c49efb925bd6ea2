"""Cropping and resizing decoded frames."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from claifo_sb3.videos.streams import DecodedFrame, Size
from claifo_sb3.wrappers.images import resize_frame

Crop = tuple[int, int, int, int]
# Decoders downscale to this multiple of the output size, so that subsampled chroma keeps full output resolution.
_OVERSAMPLING = 4


def parse_crop(crop: Any) -> Crop:
    values = tuple(crop) if isinstance(crop, Sequence | np.ndarray) else ()
    is_valid = len(values) == 4 and all(isinstance(value, Integral) for value in values)
    if not is_valid or min(values[:2]) < 0 or min(values[2:]) < 1:
        raise ValueError(f"crop must be (top, left, height, width) in pixels, with a positive area, not {crop!r}.")
    top, left, height, width = map(int, values)
    return top, left, height, width


@dataclass(frozen=True)
class FrameTransform:
    """Takes ``crop`` from a frame, crops its center to an aspect ratio, and resizes that to ``size``.

    :param get_aspect_ratio: Returns the center crop's width over height, or ``None`` for that of ``size``. It is
        called only for frames whose aspect ratio differs from that of ``size``.
    """

    size: Size | None = None
    crop: Crop | None = None
    get_aspect_ratio: Callable[[], float | None] = lambda: None

    def get_region_size(self, full_size: Size) -> Size:
        return full_size if self.crop is None else self.crop[2:]

    def get_scale(self, full_size: Size) -> float:
        """The smallest scale at which a frame of ``full_size`` may be decoded."""
        if self.size is None:
            return 1.0
        return min(_OVERSAMPLING * max(self.size) / min(self.get_region_size(full_size)), 1.0)

    def apply(self, frame: DecodedFrame, name: str) -> np.ndarray:
        pixels = frame.pixels if self.crop is None else _crop_frame(frame, self.crop, name)
        if self.size is None:
            return pixels
        region_height, region_width = self.get_region_size(frame.full_size)
        if region_height * self.size[1] != region_width * self.size[0]:
            aspect_ratio = self.get_aspect_ratio() or self.size[1] / self.size[0]
            height, width = pixels.shape[:2]
            top = min(max(round((height - width / aspect_ratio) / 2), 0), (height - 1) // 2)
            left = min(max(round((width - height * aspect_ratio) / 2), 0), (width - 1) // 2)
            pixels = pixels[top : height - top, left : width - left]
        return resize_frame(pixels, self.size)


def _crop_frame(frame: DecodedFrame, crop: Crop, name: str) -> np.ndarray:
    top, left, height, width = crop
    full_height, full_width = frame.full_size
    if top + height > full_height or left + width > full_width:
        raise ValueError(
            f"crop={crop} extends beyond the frames of {name}, which have height {full_height} and width "
            f"{full_width}. Pass (top, left, height, width) inside them."
        )
    y_scale, x_scale = frame.pixels.shape[0] / full_height, frame.pixels.shape[1] / full_width
    rows = slice(round(top * y_scale), round((top + height) * y_scale))
    return frame.pixels[rows, round(left * x_scale) : round((left + width) * x_scale)]
