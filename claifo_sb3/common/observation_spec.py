"""The location of frames and sensors in an env's observations, and the checks on its spaces."""

import math
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack, unwrap_vec_wrapper

from claifo_sb3.wrappers.base import PIXELS
from claifo_sb3.wrappers.images import is_image

_MAX_ACTION_BOUND = 1e18  # the dtype's extremes stand for "unbounded", and their difference overflows


def check_action_space(space: spaces.Space) -> None:
    if not isinstance(space, spaces.Box) or space.dtype is None or space.dtype.kind != "f":
        raise ValueError(
            f"The env has discrete actions, {space}, and this algorithm needs continuous (Box) actions. "
            "Use DQN or PPO with ImitationReward and DiscriminatorCallback."
        )
    if not ((np.abs([space.low, space.high]) < np.float64(_MAX_ACTION_BOUND)).all() and (space.high > space.low).all()):
        raise ValueError(f"Each action needs a finite range, and {space} lacks one. Give the env finite bounds.")


def get_stack_size(env: VecEnv) -> int | None:
    """Frames in an observation according to the env's stacking wrapper, or ``None`` if it has no known one."""
    if stacker := unwrap_vec_wrapper(env, VecFrameStack):
        return int(stacker.stacked_obs.n_stack)
    return int(env.get_attr("stack_size", 0)[0]) if env.has_attr("stack_size") else None


class StackSpec:
    """One camera's stacked frames, read as ``(B, 3 * frames, H, W)``. Gray frames are repeated to three channels.

    A stack is ``(C * frames, H, W)``, ``(H, W, C * frames)``, ``(frames, H, W, C)`` or ``(frames, C, H, W)``, where
    ``C`` is 3 or 1.

    :param key: The stack's key in a Dict observation, or ``None`` if it is the whole observation.
    :param stack_size: Frames in a stack. Without it, any multiple of three channels is read as RGB.
    """

    def __init__(self, key: str | None, shape: tuple[int, ...], stack_size: int | None) -> None:
        self.key = key
        if len(shape) == 4:
            self.channels_last, stack_size = shape[-1] in (1, 3), shape[0]
        else:
            first, last = (side in (stack_size, 3 * (stack_size or 0)) for side in (shape[0], shape[-1]))
            self.channels_last = last if first != last else shape[-1] < min(shape[:2])
        ordered = (*shape[:-3], shape[-1], *shape[-3:-1]) if self.channels_last else shape
        channels, self.size = math.prod(ordered[:-2]), (ordered[-2], ordered[-1])
        self.frames = stack_size or (channels if channels % 3 else channels // 3)
        self.is_grayscale = channels == self.frames
        if len(shape) > 4 or channels not in (self.frames, 3 * self.frames):
            raise ValueError(f"The env's images have shape {shape}. They must be stacked RGB or grayscale frames.")
        if self.frames == 1:
            raise ValueError(
                "The env observes single, unstacked frames, which show no motion. Stack them: "
                "make_env(..., frame_stack=3), wrappers.FrameStack or SB3's VecFrameStack."
            )
        self.pixel_space = spaces.Box(0, 255, (3 * self.frames, *self.size), np.uint8)

    def get_stacks(self, observations: Any) -> Any:
        """Works on arrays and on tensors."""
        pixels = observations if self.key is None else observations[self.key]
        if self.channels_last:
            pixels = pixels.swapaxes(-1, -2).swapaxes(-2, -3)
        if self.is_grayscale:
            return pixels.reshape(-1, self.frames, *self.size)[:, [index // 3 for index in range(3 * self.frames)]]
        return pixels.reshape(-1, 3 * self.frames, *self.size)


class ObservationSpec(StackSpec):
    """The stack that the videos show, any second camera that only the policy sees, and the sensors.

    In a Dict with two images, ``pixels`` is the one that the videos show. Every other ``Box`` entry is a sensor.
    """

    def __init__(self, space: spaces.Space, stack_size: int | None = None) -> None:
        entries: dict[Any, Any] = dict(space.spaces) if isinstance(space, spaces.Dict) else {None: space}
        image_keys = sorted((key for key, entry in entries.items() if is_image(entry)), key=lambda key: key != PIXELS)
        if not image_keys:
            raise ValueError(
                f"The env observes {space}, and learning from video needs uint8 pixels. Build it with make_env, or "
                "wrap it in PixelObservation and FrameStack. With VecNormalize, pass norm_obs_keys=['sensors'] or "
                "norm_obs=False."
            )
        if len(image_keys) > 2 or (len(image_keys) == 2 and PIXELS not in image_keys):
            raise ValueError(
                f"The env observes the images {image_keys}. Name the one that the videos show {PIXELS!r}, and keep at "
                "most one other, which only the policy sees."
            )
        super().__init__(image_keys[0], entries[image_keys[0]].shape, stack_size)
        self.policy_camera = next((StackSpec(key, entries[key].shape, self.frames) for key in image_keys[1:]), None)
        self.sensor_keys = [key for key in entries if key not in image_keys]
        for key in self.sensor_keys:
            if not isinstance(entries[key], spaces.Box):
                raise ValueError(f"Sensors must be Box spaces, and {key!r} is {entries[key]}. Flatten it first.")
        self.sensor_shapes = {key: entries[key].shape for key in self.sensor_keys}
        self.sensor_dim = sum(map(math.prod, self.sensor_shapes.values()))

    @classmethod
    def from_env(cls, env: VecEnv) -> Self:
        return cls(env.observation_space, get_stack_size(env))

    @property
    def cameras(self) -> list[StackSpec]:
        return [self] if self.policy_camera is None else [self, self.policy_camera]

    def get_sensor_parts(self, observations: Any) -> list[Any]:
        return [observations[key].reshape(-1, math.prod(shape)) for key, shape in self.sensor_shapes.items()]

    def split_observations(self, observations: Any) -> list[Any]:
        """Each camera's stacks, then each sensor."""
        return [*(camera.get_stacks(observations) for camera in self.cameras), *self.get_sensor_parts(observations)]

    def get_sensors(self, observations: Any) -> np.ndarray:
        """``(B, sensor_dim)``."""
        if not self.sensor_keys:
            return np.empty((len(self.get_stacks(observations)), 0), np.float32)
        return np.concatenate(self.get_sensor_parts(observations), 1, dtype=np.float32)

    def get_newest_frames(self, observations: Any) -> np.ndarray:
        """``(B, H, W, 3)``."""
        return self.get_stacks(observations)[:, -3:].transpose(0, 2, 3, 1)
