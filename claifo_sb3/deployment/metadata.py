"""The description of an exported policy's inputs, which the file holds as JSON."""

import json
from typing import Any, TypedDict

from gymnasium import spaces

from claifo_sb3.algorithms.base import PixelOffPolicyAlgorithm
from claifo_sb3.common.files import FORMAT_VERSION, check_version
from claifo_sb3.wrappers.base import PIXELS

#: The name of the extra file in a ``.pt2``, and of the metadata property in an ``.onnx``.
METADATA_KEY = "claifo.json"


class InputMetadata(TypedDict):
    """One input's shape, without the batch axis, and its NumPy dtype."""

    shape: list[int]
    dtype: str


class CameraMetadata(TypedDict):
    """The ``(height, width)`` and the format of one camera's frames in its stack."""

    size: list[int]
    is_grayscale: bool
    channels_last: bool


class PolicyMetadata(TypedDict):
    """``cameras`` starts with the one that the videos show. Inputs that are not cameras are sensors."""

    format_version: int
    env: str | None
    is_dict: bool
    inputs: dict[str, InputMetadata]
    cameras: dict[str, CameraMetadata]
    stack_size: int
    blank_padding: bool
    aspect_ratio: float | None
    step_rate: float | None


def make_metadata(model: PixelOffPolicyAlgorithm) -> PolicyMetadata:
    """Describe the observations of ``model``'s env, as they are before SB3 transposes any images."""
    space, spec, description = model.observation_space, model.policy.observation_spec, model.env_description
    entries: dict[str, Any] = dict(space.spaces) if isinstance(space, spaces.Dict) else {PIXELS: space}
    inputs = {name: InputMetadata(shape=list(entry.shape), dtype=entry.dtype.name) for name, entry in entries.items()}
    cameras = {}
    for camera in spec.cameras:
        name = camera.key or PIXELS
        shape = inputs[name]["shape"]
        is_transposed = description.get("is_transposed", False) and len(shape) == 3
        if is_transposed:
            shape.append(shape.pop(0))
        cameras[name] = CameraMetadata(
            size=list(camera.size),
            is_grayscale=camera.is_grayscale,
            channels_last=camera.channels_last != is_transposed,
        )
    return PolicyMetadata(
        format_version=FORMAT_VERSION,
        env=description.get("name"),
        is_dict=isinstance(space, spaces.Dict),
        inputs=inputs,
        cameras=cameras,
        stack_size=spec.frames,
        blank_padding=description.get("blank_padding", False),
        aspect_ratio=description.get("aspect_ratio"),
        step_rate=description.get("step_rate"),
    )


def parse_metadata(text: str | None, source: object) -> PolicyMetadata:
    if not text:
        raise ValueError(f"{source} has no {METADATA_KEY} metadata. Write it with `claifo export` or export_policy().")
    metadata = json.loads(text)
    check_version(metadata, source)
    return metadata
