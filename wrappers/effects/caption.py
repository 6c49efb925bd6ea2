"""Text over the frame."""

import functools
from collections.abc import Sequence

import gymnasium as gym
import numpy as np
from claifo_sb3.wrappers.effects.base import FrameEffect, parse_rgb
from claifo_sb3.wrappers.validation import require_in_range
from PIL import Image, ImageDraw, ImageFont

_load_font = functools.cache(ImageFont.load_default)


class Caption(FrameEffect):
    """Write one centered line of outlined text over the frame.

    :param text: A format string, which may use ``{seconds}`` and ``{step}`` since the reset.
    :param position: ``top`` or ``bottom``.
    :param height: The font size, as a fraction of the frame's height.
    :param color: The text's RGB color, from 0 to 1.
    """

    def __init__(
        self,
        env: gym.Env,
        text: str = "Demo {seconds:.1f}",
        position: str = "bottom",
        height: float = 0.16,
        color: Sequence[float] = (1, 1, 1),
    ) -> None:
        super().__init__(env, text=text, position=position, height=height, color=color)
        if position not in ("top", "bottom"):
            raise ValueError(f"position must be 'top' or 'bottom', not {position!r}.")
        self._text, self._position = text, position
        self._height, self._color = require_in_range("height", height, 0.01, 0.5), parse_rgb("color", color)
        try:
            self._format_text()
        except (AttributeError, LookupError, ValueError) as error:
            raise ValueError(
                f"text must be a string whose only fields are {{seconds}} and {{step}}, not {text!r}."
            ) from error

    def _format_text(self) -> str:
        return " ".join(self._text.format(seconds=self._seconds, step=self._step_count).splitlines())

    def _transform_frame(self, frame: np.ndarray) -> np.ndarray:
        image = Image.fromarray(frame)
        font_size = max(round(self._height * image.height), 1)
        y, anchor = (0, "ma") if self._position == "top" else (image.height, "md")
        ImageDraw.Draw(image).text(
            (image.width / 2, y),
            self._format_text(),
            self._color,
            _load_font(font_size),
            anchor,
            stroke_width=max(font_size // 12, 1),
            stroke_fill=(0, 0, 0),
        )
        return np.array(image)
