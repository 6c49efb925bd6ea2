"""Visual mismatches in the rendered frame: albumentations pipelines, and ``make_env``'s ``frame_mismatch``."""

import copy
import inspect
import itertools
import os
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import gymnasium as gym
import numpy as np
from claifo_sb3.wrappers.effects.background import Background
from claifo_sb3.wrappers.effects.base import FrameEffect
from claifo_sb3.wrappers.effects.caption import Caption
from claifo_sb3.wrappers.effects.exposure import ExposureDrift
from claifo_sb3.wrappers.effects.geometry import CameraShake, Framing

FRAME_PRESETS: dict[str, tuple[str, dict[str, Any]]] = {
    "exposure": ("RandomBrightnessContrast", {"brightness_limit": (0.1, 0.3), "contrast_limit": (-0.3, 0.3)}),
    "color_cast": ("RGBShift", {"r_shift_limit": (15, 50), "g_shift_limit": (-25, 25), "b_shift_limit": (-50, 50)}),
    "blur": ("GaussianBlur", {"blur_limit": (5, 5), "sigma_limit": (0.6, 1.5)}),
    "noise": ("GaussNoise", {"std_range": (0.02, 0.08)}),
    "compression": ("ImageCompression", {"quality_range": (15, 50)}),
}
FRAME_EFFECTS: dict[str, type[FrameEffect]] = {
    "background": Background,
    "camera_shake": CameraShake,
    "caption": Caption,
    "exposure_drift": ExposureDrift,
    "framing": Framing,
}


def import_albumentations() -> ModuleType:
    os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")  # otherwise the import makes a network request
    try:
        import albumentations
    except ImportError as error:
        raise ImportError("FrameMismatch needs albumentations. In the clone: uv pip install '.[frames]'") from error
    return albumentations


def _parse_entries(mismatch: Any) -> list[Any]:
    entries = list(mismatch) if isinstance(mismatch, list | tuple) else [mismatch]
    if not entries:
        raise ValueError(f"The list of mismatches is empty. Choose from {', '.join(FRAME_PRESETS)}.")
    return entries


class FrameMismatch(FrameEffect):
    """Pass every frame through an albumentations pipeline whose parameters are sampled once per episode.

    It changes ``render()``, and the observation too if that is a single ``(H, W, 3)`` frame.

    :param mismatch: ``exposure``, ``color_cast``, ``blur``, ``noise``, ``compression``, an albumentations
        transform or pipeline, or a list of those.
    """

    def __init__(self, env: gym.Env, mismatch: Any = "exposure") -> None:
        super().__init__(env, mismatch=mismatch)
        transforms = [self._make_transform(entry) for entry in _parse_entries(mismatch)]
        self._pipeline = import_albumentations().Compose(transforms)

    @staticmethod
    def _make_transform(entry: Any) -> Any:
        if callable(entry):
            return copy.deepcopy(entry)  # it is reseeded, and the caller may share it between envs
        if not isinstance(entry, str) or entry not in FRAME_PRESETS:
            raise ValueError(
                f"Unknown frame mismatch {entry!r}. Choose from {', '.join(FRAME_PRESETS)}. "
                f"make_env's frame_mismatch also takes {', '.join(FRAME_EFFECTS)}."
            )
        name, arguments = FRAME_PRESETS[entry]
        return getattr(import_albumentations(), name)(**arguments, p=1)

    def _transform_frame(self, frame: np.ndarray) -> np.ndarray:
        self._pipeline.set_random_seed(self._episode_seed)
        return self._pipeline(image=np.ascontiguousarray(frame))["image"]


def _is_effect(entry: Any) -> bool:
    return isinstance(entry, Mapping) or (isinstance(entry, str) and entry in FRAME_EFFECTS)


def _apply_effect(env: gym.Env, name: str, arguments: Any) -> gym.Env:
    if name not in FRAME_EFFECTS:
        raise ValueError(f"Unknown frame effect {name!r}. Those that take arguments are {', '.join(FRAME_EFFECTS)}.")
    _, *parameters = inspect.signature(FRAME_EFFECTS[name]).parameters
    if not isinstance(arguments, Mapping) or not set(arguments) <= set(parameters):
        raise ValueError(f"{name} takes a mapping with any of {', '.join(parameters)}, not {arguments!r}.")
    return FRAME_EFFECTS[name](env, **arguments)


def apply_frame_mismatch(env: gym.Env, mismatch: Any) -> gym.Env:
    """Wrap ``env`` in each entry of ``mismatch``, in order.

    :param mismatch: An entry or a list of entries. An entry is anything that :class:`FrameMismatch` takes, an
        effect's name such as ``"camera_shake"``, or a mapping such as ``{"framing": {"zoom": 1.1}}``.
    """
    for is_effect, entries in itertools.groupby(_parse_entries(mismatch), _is_effect):
        if not is_effect:
            env = FrameMismatch(env, list(entries))
            continue
        for entry in entries:
            for name, arguments in ({entry: None} if isinstance(entry, str) else entry).items():
                env = _apply_effect(env, name, {} if arguments is None else arguments)
    return env
