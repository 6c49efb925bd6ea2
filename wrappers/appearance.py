"""Descriptions of a scene's appearance, and the named presets."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

Color = tuple[float, ...]
FLOOR_PATTERNS = ("checker", "stripes", "noise", "plain")


def _parse_color(name: str, value: Any) -> Color:
    channels = np.asarray(value, dtype=float)
    if channels.shape not in ((3,), (4,)) or not ((channels >= 0) & (channels <= 1)).all():
        raise ValueError(f"{name} must be an RGB or RGBA color with values from 0 to 1, not {value!r}.")
    return tuple(channels.tolist())


def _parse_color_pair(name: str, value: Any) -> tuple[Color, Color]:
    if len(value) != 2:
        raise ValueError(f"{name} must be a pair of RGB colors, such as ((1, 0, 0), (0, 0, 1)), not {value!r}.")
    return _parse_color(name, value[0]), _parse_color(name, value[1])


@dataclass(frozen=True)
class Appearance:
    """A scene's appearance. Each default leaves that part of the scene unchanged.

    >>> Appearance(light=-0.25) == Appearance.of("dark")
    True

    :param light: The paper's δ: negative darkens the headlight, positive brightens it.
    :param body: Color of the robot.
    :param floor: The floor's two colors; the first replaces its darker one.
    :param sky: The sky's two colors; the first replaces its brighter one.
    :param lamp: Diffuse strength of the scene's own lights.
    :param floor_pattern: A new floor texture: ``checker``, ``stripes``, ``noise`` or ``plain``.
    :param colors: New colors, by the name of a material, geom or body.
    :param repaint: A pair (old, new): geoms of exactly the old color, if any, get the new one.
    :param camera_turn: Degrees that the camera orbits its subject, about the vertical.
    :param camera_tilt: Degrees that the camera rises over its subject.
    :param camera_zoom: How many times closer the camera is.
    """

    light: float = 0.0
    body: Color | None = None
    floor: tuple[Color, Color] | None = None
    sky: tuple[Color, Color] | None = None
    lamp: float | None = None
    floor_pattern: str | None = None
    colors: Mapping[str, Color] | tuple[tuple[str, Color], ...] = ()
    repaint: tuple[Color, Color] | None = None
    camera_turn: float = 0.0
    camera_tilt: float = 0.0
    camera_zoom: float = 1.0

    def __post_init__(self) -> None:
        # Lists from YAML become tuples, so that equal appearances have equal hashes.
        for name, check in (
            ("body", _parse_color),
            ("floor", _parse_color_pair),
            ("sky", _parse_color_pair),
            ("repaint", _parse_color_pair),
        ):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, check(name, getattr(self, name)))
        colors = tuple((name, _parse_color(name, color)) for name, color in dict(self.colors).items())
        object.__setattr__(self, "colors", colors)
        if not -1 <= self.light <= 1:
            raise ValueError(f"light must be from -1 to 1, not {self.light}. The paper uses -0.25 and 0.2.")
        if self.camera_zoom <= 0:
            raise ValueError(f"camera_zoom must be positive, not {self.camera_zoom}.")
        if self.floor_pattern not in (None, *FLOOR_PATTERNS):
            raise ValueError(f"Unknown floor_pattern {self.floor_pattern!r}. Choose from {', '.join(FLOOR_PATTERNS)}.")

    @classmethod
    def of(cls, value: AppearanceLike) -> Appearance:
        """The appearance for a preset's name, a dict of fields, or an ``Appearance``."""
        if isinstance(value, Appearance):
            return value
        if isinstance(value, Mapping):
            known = [field.name for field in fields(cls)]
            if unknown := sorted(set(value) - set(known)):
                raise ValueError(f"Unknown appearance field {unknown[0]!r}. Choose from {', '.join(known)}.")
            return cls(**value)
        if not isinstance(value, str) or value not in PRESETS:
            raise ValueError(f"Unknown appearance {value!r}. Choose from {', '.join(PRESETS)}, or random.")
        return PRESETS[value]

    @classmethod
    def random(cls, rng: np.random.Generator) -> Appearance:
        """An appearance with random light, body, floor and sky."""
        body, *pairs = (tuple(color) for color in rng.uniform(size=(5, 3)).round(3))
        return cls(round(rng.uniform(-0.2, 0.2), 3), body, (pairs[0], pairs[1]), (pairs[2], pairs[3]))

    def get_changes(self) -> dict[str, Any]:
        """The fields that differ from the stock appearance."""
        return {f.name: getattr(self, f.name) for f in fields(self) if getattr(self, f.name) != f.default}


AppearanceLike = str | Appearance | Mapping[str, Any]

_CYAN_AND_DARK_RED = ((0.570, 0.811, 0.834), (0.493, 0.011, 0.082))
PRESETS = {
    "stock": Appearance(),
    "bright": Appearance(light=0.2),
    "dark": Appearance(light=-0.25),
    "body": Appearance(body=(0.811, 0.834, 0.493, 0.893)),
    "floor": Appearance(floor=_CYAN_AND_DARK_RED),
    "background": Appearance(sky=_CYAN_AND_DARK_RED),
    "full": Appearance(
        body=(0.979, 0.608, 0.106, 0.917), floor=((0.331, 0.430, 0.852), (0.011, 0.260, 0.400)), sky=_CYAN_AND_DARK_RED
    ),
    "light": Appearance(lamp=0.1),
    "color": Appearance(
        colors={"table2d": (0.1, 0.3, 0.8), "tablecube": (0.1, 0.3, 0.8)}, repaint=((1, 0, 0), (0, 1, 0))
    ),
}
