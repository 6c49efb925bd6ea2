"""Wrappers that decide what the agent observes."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from claifo_sb3.wrappers.base import PIXELS, POLICY_PIXELS, SENSORS, Wrapper, require_rendering
from claifo_sb3.wrappers.images import convert_to_grayscale, is_image, resize_frame
from claifo_sb3.wrappers.validation import parse_frame_size, require_positive_int
from gymnasium import spaces

Sensors = Sequence[int] | Sequence[str] | Mapping[str, Sequence[int] | None]


def _parse_indices(indices: Any, entry_count: int) -> np.ndarray:
    array = np.asarray(indices)
    if array.ndim != 1 or array.dtype.kind not in "iu" or not ((-entry_count <= array) & (array < entry_count)).all():
        raise ValueError(f"sensors must list indices of the observation's {entry_count} entries, not {indices!r}.")
    return array


class RobotSensors(Wrapper, gym.ObservationWrapper):
    """Keep only the entries of the state that the robot can sense, as one float32 vector.

    :param indices: For a flat Box observation, the indices to keep. For a Dict, such as a goal-conditioned env's,
        the keys to keep, or a mapping from each key to its indices (``None`` for all).
    """

    def __init__(self, env: gym.Env, indices: Sensors) -> None:
        super().__init__(env, indices=indices)
        space = env.observation_space
        if isinstance(space, spaces.Dict):
            selection = self._parse_keys(indices, space)
        elif isinstance(space, spaces.Box) and len(space.shape) == 1:
            selection = {None: indices}
        else:
            raise ValueError(f"RobotSensors needs a flat Box or a Dict, not {space}. Add FlattenObservation first.")
        self._selection: list[tuple[str | None, spaces.Space, np.ndarray]] = []
        bounds = []
        for key, key_indices in selection.items():
            subspace = space if key is None else space[key]  # type: ignore[index]
            flat_space: Any = spaces.flatten_space(subspace)
            entry_count = flat_space.shape[0]
            kept = _parse_indices(range(entry_count) if key_indices is None else key_indices, entry_count)
            self._selection.append((key, subspace, kept))
            bounds.append([flat_space.low[kept], flat_space.high[kept]])
        low, high = np.concatenate(bounds, axis=1).astype(np.float32)
        self.observation_space = spaces.Box(low, high)

    @staticmethod
    def _parse_keys(keys: Any, space: spaces.Dict) -> dict[Any, Any]:
        if isinstance(keys, str):
            keys = [keys]
        selection = dict.fromkeys(map(str, keys)) if isinstance(keys, Sequence) else keys
        if not isinstance(selection, Mapping) or not selection or not set(selection) <= set(space):
            raise ValueError(f"sensors must list keys of the observation ({', '.join(space)}), not {keys!r}.")
        return dict(selection)

    def observation(self, observation: Any) -> np.ndarray:
        parts = [
            np.asarray(spaces.flatten(subspace, observation if key is None else observation[key]))[kept]
            for key, subspace, kept in self._selection
        ]
        return np.concatenate(parts).astype(np.float32)


class PixelObservation(Wrapper, gym.ObservationWrapper):
    """Observe the rendered frame, as uint8 ``(3, H, W)``.

    :param size: A side, or ``(height, width)``.
    :param keep_sensors: Give a Dict of ``pixels`` and ``sensors``, the latter being the wrapped observation.
    :param grayscale: Give ``(1, H, W)`` frames.
    :param policy_camera: A second camera, as for :class:`MujocoRender`, which the env must be wrapped in. Its frame
        is the Dict entry ``policy_pixels``. The videos need not show that view.
    """

    def __init__(
        self,
        env: gym.Env,
        size: int | tuple[int, int] = 64,
        keep_sensors: bool = False,
        grayscale: bool = False,
        policy_camera: Any = None,
    ) -> None:
        super().__init__(env, size=size, keep_sensors=keep_sensors, grayscale=grayscale, policy_camera=policy_camera)
        require_rendering(env, "PixelObservation")
        self._size, self._keep_sensors, self._grayscale = parse_frame_size(size), keep_sensors, grayscale
        self._render_functions = {PIXELS: env.render}
        if policy_camera is not None:
            if not env.has_wrapper_attr("add_camera"):
                raise ValueError("policy_camera needs a MuJoCo env that is wrapped in MujocoRender.")
            self._render_functions[POLICY_PIXELS] = env.get_wrapper_attr("add_camera")(policy_camera)
        shape = (1 if grayscale else 3, *self._size)
        entries: dict[str, spaces.Space] = {key: spaces.Box(0, 255, shape, np.uint8) for key in self._render_functions}
        if keep_sensors:
            entries[SENSORS] = env.observation_space
        self.observation_space = spaces.Dict(entries) if len(entries) > 1 else entries[PIXELS]

    def _convert_frame(self, frame: Any) -> np.ndarray:
        frame = resize_frame(np.asarray(frame), self._size)
        return (convert_to_grayscale(frame) if self._grayscale else frame).transpose(2, 0, 1).copy()

    def observation(self, observation: Any) -> Any:
        entries = {key: self._convert_frame(render()) for key, render in self._render_functions.items()}
        if self._keep_sensors:
            entries[SENSORS] = observation
        return entries if len(entries) > 1 else entries[PIXELS]


class FrameStack(Wrapper, gym.ObservationWrapper):
    """Stack the latest RGB or grayscale frames on the channel axis, oldest first.

    A reset fills the stack with its frame. In a Dict observation, ``pixels`` and ``policy_pixels`` are stacked.

    :param frames: The number of frames.
    """

    def __init__(self, env: gym.Env, frames: int = 3) -> None:
        super().__init__(env, frames=frames)
        self.stack_size = require_positive_int("frame_stack", frames)
        space = env.observation_space
        if isinstance(space, spaces.Dict):
            self._keys = [PIXELS, POLICY_PIXELS] if POLICY_PIXELS in space.spaces else [PIXELS]
            stack_spaces = {key: self._make_stack_space(space.get(key)) for key in self._keys}
            self.observation_space = spaces.Dict({**space.spaces, **stack_spaces})
        else:
            self.observation_space = self._make_stack_space(space)
        self._previous_frames: dict[str, np.ndarray] = {}

    def _make_stack_space(self, space: Any) -> spaces.Box:
        if not is_image(space) or len(space.shape) != 3 or space.shape[0] not in (1, 3):
            raise ValueError(
                f"FrameStack needs uint8 (3, H, W) or (1, H, W) frames, not {self.env.observation_space}. "
                "Add PixelObservation first."
            )
        return spaces.Box(0, 255, (space.shape[0] * self.stack_size, *space.shape[1:]), np.uint8)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._previous_frames.clear()
        return super().reset(seed=seed, options=options)

    def _push_frame(self, key: str, frame: np.ndarray) -> np.ndarray:
        previous = self._previous_frames.get(key)
        stack = np.concatenate([frame] * self.stack_size if previous is None else [previous, frame])
        self._previous_frames[key] = stack[len(frame) :].copy()
        return stack

    def observation(self, observation: Any) -> Any:
        if isinstance(observation, dict):
            return observation | {key: self._push_frame(key, observation[key]) for key in self._keys}
        return self._push_frame(PIXELS, observation)
