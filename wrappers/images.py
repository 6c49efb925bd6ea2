"""Image spaces and frame resizing."""

import numpy as np
from gymnasium import spaces
from PIL import Image


def is_image(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Box) and space.dtype == np.uint8 and len(space.shape) >= 3


def has_image(space: spaces.Space) -> bool:
    return any(map(is_image, space.values())) if isinstance(space, spaces.Dict) else is_image(space)


def resize_frame(frame: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resize a uint8 ``(H, W, 3)`` frame, averaging when it shrinks. Envs and videos both use this function."""
    if frame.shape[:2] == size:
        return frame
    shrinks = frame.shape[0] >= size[0] and frame.shape[1] >= size[1]
    method = Image.Resampling.BOX if shrinks else Image.Resampling.BILINEAR
    return np.asarray(Image.fromarray(frame).resize(size[::-1], method))


def convert_to_gray_rgb(frames: np.ndarray) -> np.ndarray:
    """:func:`convert_to_grayscale`, repeated to three channels."""
    return convert_to_grayscale(frames).repeat(3, -1)


def convert_to_grayscale(frames: np.ndarray) -> np.ndarray:
    """Convert uint8 ``(..., 3)`` pixels to ``(..., 1)`` ITU-R 601 luma. Envs and videos both use this function."""
    image = Image.fromarray(np.ascontiguousarray(frames).reshape(1, -1, 3))
    return np.array(image.convert("L")).reshape(*frames.shape[:-1], 1)
