"""Runs a policy on raw camera frames."""

import collections
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from claifo_sb3.deployment.formats import FORMATS, make_action_function
from claifo_sb3.deployment.loading import ModelSource, load_model
from claifo_sb3.deployment.metadata import CameraMetadata
from claifo_sb3.deployment.network import PolicyNetwork
from claifo_sb3.videos.streams import DecodedFrame
from claifo_sb3.videos.transform import FrameTransform, parse_crop
from claifo_sb3.wrappers.images import convert_to_grayscale


class CameraPolicy:
    """Crops, resizes and stacks camera frames as training did, and returns the policy's action.

    A frame whose aspect ratio differs from that of the training env's ``render()`` is center-cropped to it, as expert
    videos are. If the model does not record that ratio, the whole frame is resized.

    :param model: A model, whose current weights are copied, or the path of a saved model, a ``.pt2`` or an ``.onnx``.
    :param crop: The region of each ``frame`` to use, as ``(top, left, height, width)``.
    :param custom_objects: As for ``CLAIfO.load``, if ``model`` is the path of a saved model.
    """

    def __init__(
        self, model: ModelSource, *, crop: Sequence[int] | None = None, custom_objects: dict[str, Any] | None = None
    ) -> None:
        self._crop = None if crop is None else parse_crop(crop)
        if isinstance(model, str | os.PathLike) and (path := Path(model)).suffix in FORMATS:
            if not path.is_file():
                raise FileNotFoundError(f"There is no file at {path.absolute()}.")
            self._compute_actions, self.metadata = FORMATS[path.suffix].load(path)
        else:
            model = load_model(model, custom_objects)
            network = PolicyNetwork(model).to(model.device)
            self.metadata = network.metadata
            self._compute_actions = make_action_function(network, self.metadata, model.device)
        self._sensor_names = [name for name in self.metadata["inputs"] if name not in self.metadata["cameras"]]
        self._histories: dict[str, collections.deque[np.ndarray]] = {
            name: collections.deque(maxlen=self.metadata["stack_size"]) for name in self.metadata["cameras"]
        }

    @property
    def step_rate(self) -> float | None:
        """The calls of :meth:`predict` per second that training assumed, or ``None`` if the env did not state it."""
        return self.metadata["step_rate"]

    def reset(self) -> None:
        """Start an episode: discard the earlier frames."""
        for history in self._histories.values():
            history.clear()

    def predict(self, frame: Any, sensors: Any = None, *, policy_frame: Any = None) -> np.ndarray:
        """The action for the next step, within the env's bounds. A call that is rejected leaves the stack unchanged.

        :param frame: A uint8 RGB ``(H, W, 3)`` frame of any size. A grayscale policy also takes ``(H, W)``.
        :param sensors: The sensor values, not normalized. For several sensor keys, a mapping from each to its values.
        :param policy_frame: The second camera's frame, if the policy has one.
        """
        cameras = self.metadata["cameras"]
        if (policy_frame is not None) != (len(cameras) == 2):
            remedy = "Pass the second one's frame as policy_frame." if policy_frame is None else "Omit policy_frame."
            raise ValueError(f"The policy was trained with the cameras {list(cameras)}. {remedy}")
        arguments = (("frame", frame, self._crop), ("policy_frame", policy_frame, None))
        frames = {
            name: self._convert_frame(camera, *argument)
            for (name, camera), argument in zip(cameras.items(), arguments, strict=False)
        }
        inputs = self._parse_sensors(sensors)
        inputs |= {name: self._push_frame(name, converted) for name, converted in frames.items()}
        return self._compute_actions({name: values[None] for name, values in inputs.items()})[0]

    def _convert_frame(self, camera: CameraMetadata, argument_name: str, frame: Any, crop: Any) -> np.ndarray:
        """A new ``(H, W, C)`` array at the observation's size."""
        pixels = np.asarray(frame)
        if camera["is_grayscale"] and pixels.ndim >= 2 and pixels.shape[2:] in ((), (1,)):
            pixels = np.atleast_3d(pixels).repeat(3, 2)
        if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
            raise ValueError(
                f"{argument_name} must be one uint8 RGB image of shape (height, width, 3), not {pixels.dtype} of "
                f"shape {pixels.shape}. Pass the camera's frame, without stacking or scaling it."
            )
        full_size = (pixels.shape[0], pixels.shape[1])
        height, width = full_size if crop is None else crop[2:]
        aspect_ratio = self.metadata["aspect_ratio"] or width / height
        transform = FrameTransform((camera["size"][0], camera["size"][1]), crop, lambda: aspect_ratio)
        pixels = transform.apply(DecodedFrame(pixels, full_size), "the camera")
        return convert_to_grayscale(pixels) if camera["is_grayscale"] else pixels.copy()  # cameras reuse buffers

    def _parse_sensors(self, sensors: Any) -> dict[str, np.ndarray]:
        names = self._sensor_names
        if sensors is not None and not names:
            raise ValueError("The policy was trained without sensors. Omit sensors.")
        if not isinstance(sensors, Mapping):
            sensors = {names[0]: sensors} if sensors is not None and len(names) == 1 else {}
        if set(sensors) != set(names):
            shapes = {name: tuple(self.metadata["inputs"][name]["shape"]) for name in names}
            raise ValueError(f"The policy was trained with sensors. Pass sensors= with the keys and shapes {shapes}.")
        parsed = {}
        for name in names:
            entry = self.metadata["inputs"][name]
            values = parsed[name] = np.array(sensors[name], entry["dtype"])
            if list(values.shape) != entry["shape"]:
                raise ValueError(f"The sensor {name!r} must have shape {tuple(entry['shape'])}, not {values.shape}.")
            if not np.isfinite(values).all():
                raise ValueError(f"The sensor {name!r} has non-finite values: {values}.")
        return parsed

    def _push_frame(self, name: str, frame: np.ndarray) -> np.ndarray:
        """Add ``frame`` to a camera's history, and return the stack in the env's layout."""
        history, shape = self._histories[name], self.metadata["inputs"][name]["shape"]
        if not history:
            padding = np.zeros_like(frame) if self.metadata["blank_padding"] else frame
            history.extend([padding] * self.metadata["stack_size"])
        history.append(frame)
        if not self.metadata["cameras"][name]["channels_last"]:
            return np.stack(history).transpose(0, 3, 1, 2).reshape(shape)
        return np.stack(history) if len(shape) == 4 else np.concatenate(history, 2)
