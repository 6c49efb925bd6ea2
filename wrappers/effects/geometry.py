"""Effects that move pixels: a fixed framing, and camera shake."""

from collections.abc import Sequence

import gymnasium as gym
import numpy as np
from claifo_sb3.wrappers.effects.base import FrameEffect, parse_rgb
from claifo_sb3.wrappers.validation import parse_vector, require_in_range
from PIL import Image


def _warp_image(
    image: Image.Image, zoom: float, shift: Sequence[float] | np.ndarray, roll: float, fill: tuple[int, ...] = (0, 0, 0)
) -> Image.Image:
    """Scale and rotate counterclockwise about the center, then translate by ``shift`` pixels right and down."""
    center = np.array(image.size) / 2
    cosine, sine = np.cos(np.radians(roll)), np.sin(np.radians(roll))
    inverse = np.array([[cosine, -sine], [sine, cosine]]) / zoom
    coefficients = np.column_stack([inverse, center - inverse @ (center + shift)]).ravel().tolist()
    return image.transform(image.size, Image.Transform.AFFINE, coefficients, Image.Resampling.BILINEAR, fillcolor=fill)


class Framing(FrameEffect):
    """Reframe each frame, keeping its size. The steps apply in the order of the parameters.

    :param crop: ``(top, left, height, width)`` as fractions of the frame. That region is stretched to fill it.
    :param mirror: Swap left and right.
    :param zoom: Magnification about the center.
    :param roll: Counterclockwise rotation, in degrees.
    :param shift: Translation right and down, as fractions of the width and height.
    :param border: Shrink the picture to leave this fraction of the frame on each side.
    :param letterbox: Cover this fraction of the height with a bar, at the top and at the bottom.
    :param fill: The RGB color, from 0 to 1, of borders, bars and uncovered areas.
    """

    moves_pixels = True

    def __init__(
        self,
        env: gym.Env,
        *,
        crop: Sequence[float] = (0, 0, 1, 1),
        mirror: bool = False,
        zoom: float = 1.0,
        roll: float = 0.0,
        shift: Sequence[float] = (0, 0),
        border: float = 0.0,
        letterbox: float = 0.0,
        fill: Sequence[float] = (0, 0, 0),
    ) -> None:
        super().__init__(
            env,
            crop=crop,
            mirror=mirror,
            zoom=zoom,
            roll=roll,
            shift=shift,
            border=border,
            letterbox=letterbox,
            fill=fill,
        )
        top, left, height, width = parse_vector("crop", crop, (4,), 0, 1)
        if min(height, width) == 0 or max(top + height, left + width) > 1 + 1e-9:
            raise ValueError(f"crop={crop!r} is empty or leaves the frame. Give (top, left, height, width) fractions.")
        self._crop_box = np.minimum([left, top, left + width, top + height], 1)
        self._mirror, self._fill = mirror, parse_rgb("fill", fill)
        self._zoom, self._roll = require_in_range("zoom", zoom, 0.1, 10), require_in_range("roll", roll, -180, 180)
        self._shift = np.array(parse_vector("shift", shift, (2,), -0.9, 0.9))
        self._border = require_in_range("border", border, 0, 0.45)
        self._letterbox = require_in_range("letterbox", letterbox, 0, 0.45)
        if (height, width, zoom) == (1, 1, 1) and not any([mirror, roll, *shift, border, letterbox]):
            raise ValueError("Framing changes nothing. Give crop, mirror, zoom, roll, shift, border or letterbox.")

    def _transform_frame(self, frame: np.ndarray) -> np.ndarray:
        image = Image.fromarray(frame)
        size = np.array(image.size)
        image = image.resize(image.size, Image.Resampling.BILINEAR, tuple(self._crop_box * np.tile(size, 2)))
        if self._mirror:
            image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        image = _warp_image(image, self._zoom, self._shift * size, self._roll, self._fill)
        margins = np.minimum(np.rint(self._border * size).astype(int), (size - 1) // 2)
        canvas = Image.new("RGB", image.size, self._fill)
        canvas.paste(image.resize(tuple(size - 2 * margins), Image.Resampling.BILINEAR), tuple(margins))
        result, bar_height = np.array(canvas), round(self._letterbox * len(frame))
        result[:bar_height] = result[len(result) - bar_height :] = self._fill
        return result


class CameraShake(FrameEffect):
    """Translate and rotate the frame smoothly over time, as a handheld camera does. Edge pixels are extended.

    :param shift: The largest translation, as a fraction of the frame's width and height.
    :param roll: The largest rotation, in degrees.
    :param period: The typical duration of one oscillation, in simulated seconds.
    """

    moves_pixels = True

    def __init__(self, env: gym.Env, shift: float = 0.03, roll: float = 1.5, period: float = 0.7) -> None:
        super().__init__(env, shift=shift, roll=roll, period=period)
        self._shift, self._roll = require_in_range("shift", shift, 0, 0.25), require_in_range("roll", roll, 0, 20)
        self._period = require_in_range("period", period, 0.001, 1000)

    def _transform_frame(self, frame: np.ndarray) -> np.ndarray:
        noise = self._sample_smooth_noise(3, self._period)
        margin = int(max(frame.shape[:2]) * (2 * self._shift + np.radians(self._roll))) + 2
        padded = Image.fromarray(np.pad(frame, ((margin, margin), (margin, margin), (0, 0)), "edge"))
        warped = _warp_image(padded, 1, self._shift * noise[:2] * frame.shape[1::-1], self._roll * noise[2])
        return np.asarray(warped)[margin:-margin, margin:-margin].copy()
