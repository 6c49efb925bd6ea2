"""A replay buffer that stores each frame once."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import BaseBuffer
from stable_baselines3.common.type_aliases import DictReplayBufferSamples, ReplayBufferSamples
from stable_baselines3.common.vec_env import VecNormalize
from torch import Tensor

from claifo_sb3.buffers.frame_store import BLANK, OPEN, FrameStore, StackPairs
from claifo_sb3.common.memory import get_available_memory
from claifo_sb3.common.observation_spec import ObservationSpec, StackSpec

_BYTES_PER_SAVED_CHUNK = 2**26
_FRAME_ARRAY_NAMES = ("frames", "policy_frames")  # by camera


class Transitions(NamedTuple):
    """A batch of n-step windows. Axis 1 of the observations holds a window's first and last step."""

    stacks: Tensor  #: uint8 (B, 2, 3 * frames, H, W)
    features: Tensor  #: as in :class:`~claifo_sb3.buffers.frame_store.StackPairs`
    flow: Tensor  #: likewise
    policy_stacks: Tensor  #: the policy camera's stacks, or (B, 2, 0) without one
    sensors: Tensor  #: (B, 2, sensor_dim)
    actions: Tensor  #: (B, n_steps, action_dim), in -1..1, and 0 past an episode's end
    task_return: Tensor  #: (B,), the env's discounted rewards over the window
    discount: Tensor  #: (B,), gamma to the window's length
    terminated: Tensor  #: (B,), 1 where the window ends in a terminal state

    @property
    def pairs(self) -> StackPairs:
        return StackPairs(self.stacks, self.features, self.flow)


class FrameReplayBuffer(BaseBuffer):
    """Stores the newest frame of each observation, and rebuilds stacks and n-step windows when sampled.

    A row holds one frame with its sensors, and the action taken there with its outcome.

    :param stack_size: Frames in an observation. Needed only where grayscale stacks could be read as RGB.
    """

    def __init__(
        self,
        buffer_size: int,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        device: torch.device | str = "auto",
        n_envs: int = 1,
        n_steps: int = 1,
        gamma: float = 0.99,
        seed: int | None = None,
        stack_size: int | None = None,
    ) -> None:
        super().__init__(buffer_size, observation_space, action_space, device, n_envs)
        self.observation_spec, self.n_steps, self.gamma = ObservationSpec(observation_space, stack_size), n_steps, gamma
        self.rng = np.random.default_rng(seed)
        #: If false, zeros are stored in place of the env's rewards.
        self.stores_rewards = True
        if buffer_size < (min_size := 4 * n_envs * (self.observation_spec.frames + n_steps)):
            raise ValueError(f"buffer_size={buffer_size} cannot hold whole stacks and windows. Use {min_size} or more.")
        self._allocate(buffer_size)

    def _allocate(self, capacity: int) -> None:
        spec = self.observation_spec
        frame_bytes = sum(3 * math.prod(camera.size) + 24 for camera in spec.cameras)
        row_bytes = frame_bytes + 4 * (spec.sensor_dim + self.action_dim + 2)
        available_bytes = 0.9 * get_available_memory()
        if self.device.type == "cuda":
            available_bytes = max(available_bytes, torch.cuda.mem_get_info(self.device)[0] / 2)
        if capacity * row_bytes > available_bytes:
            raise MemoryError(
                f"buffer_size={capacity} needs {capacity * row_bytes / 1e9:.1f} GB once full, and "
                f"{available_bytes / 1e9:.1f} GB are available. Use buffer_size={int(available_bytes // row_bytes)} "
                "or less, or smaller frames."
            )
        self.buffer_size = capacity
        # One store for each camera, with equal ids. The first one's links define the windows.
        self.stores = [FrameStore(capacity, camera.size, spec.frames, self.device) for camera in spec.cameras]
        self.store = self.stores[0]
        self.sensors = np.zeros((capacity, spec.sensor_dim), np.float32)
        self.actions = np.zeros((capacity, self.action_dim), np.float32)
        self.rewards = np.zeros(capacity, np.float32)
        self.terminated = np.zeros(capacity, np.float32)
        self.steps_added = 0
        self.blank_padding = False
        self._tail_ids = [OPEN] * self.n_envs  # each env's newest row, while its episode is running

    def reset(self) -> None:
        self._allocate(self.buffer_size)

    def size(self) -> int:
        """The number of stored transitions."""
        ids = np.arange(self.store.oldest_id, self.store.count)
        return int((self.store.following[ids % self.buffer_size] > ids).sum())

    def has_min_steps(self, steps: int) -> bool:
        """Whether ``steps`` have been added, and enough for a complete window."""
        return self.steps_added >= max(steps, self.n_envs * self.n_steps)

    def add(self, obs: Any, next_obs: Any, action: np.ndarray, reward: Any, done: Any, infos: Any) -> None:
        spec = self.observation_spec
        stacks, next_stacks = ([camera.get_stacks(batch) for camera in spec.cameras] for batch in (obs, next_obs))
        sensors, next_sensors = spec.get_sensors(obs), spec.get_sensors(next_obs)
        if spec.sensor_dim and not (np.isfinite(sensors).all() and np.isfinite(next_sensors).all()):
            raise FloatingPointError("The env gave a non-finite sensor observation. Check its physics and wrappers.")
        if not all(np.array_equal(old[:, 3:], new[:, :-3]) for old, new in zip(stacks, next_stacks, strict=True)):
            raise ValueError(
                "The env's observations are not a sliding stack of frames, oldest first. Stack with FrameStack, "
                "FrameStackObservation or VecFrameStack, outside any wrapper that repeats actions or changes pixels."
            )
        for env in range(self.n_envs):
            if (row_id := self._tail_ids[env]) == OPEN:
                row_id = self._start_episode([batch[env] for batch in stacks], sensors[env])
            slot, next_id = row_id % self.buffer_size, self._append([batch[env] for batch in next_stacks], -1, row_id)
            self.store.following[slot] = self._tail_ids[env] = next_id
            self.sensors[next_id % self.buffer_size] = next_sensors[env]
            self.actions[slot], self.rewards[slot] = action[env].ravel(), reward[env] if self.stores_rewards else 0
            self.terminated[slot] = done[env] and not infos[env].get("TimeLimit.truncated", False)
            if done[env]:
                self._end_episode(env)
        self.steps_added += self.n_envs

    def _append(self, stacks: list[np.ndarray], frame_index: int, previous_id: int | None) -> int:
        for store, stack in zip(self.stores, stacks, strict=True):
            row_id = store.append(stack[3 * frame_index :][:3], previous_id)
        return row_id

    def _start_episode(self, stacks: list[np.ndarray], sensors: np.ndarray) -> int:
        """Store the distinct frames of the observation at which an episode starts, or is joined."""
        frames = np.hstack([stack.reshape(self.store.stack_size, -1) for stack in stacks])
        is_blank = not frames[0].any() and bool(frames.any())
        self.blank_padding |= is_blank
        first = 0
        while first < len(frames) - 1 and (
            not frames[first].any() if is_blank else np.array_equal(frames[first], frames[first + 1])
        ):
            first += 1
        row_id = self._append(stacks, first, BLANK if is_blank else None)
        for index in range(first + 1, len(frames)):
            self.store.following[row_id % self.buffer_size] = row_id  # context only: its action is unknown
            row_id = self._append(stacks, index, row_id)
        self.sensors[row_id % self.buffer_size] = sensors
        return row_id

    def _end_episode(self, env: int) -> None:
        if self._tail_ids[env] != OPEN:
            self.store.following[self._tail_ids[env] % self.buffer_size] = self._tail_ids[env]
        self._tail_ids[env] = OPEN

    def truncate_episodes(self) -> None:
        """Treat the running episodes as truncated. Call this whenever the env is reset or stepped without ``add``."""
        for env in range(self.n_envs):
            self._end_episode(env)

    def derive_rng(self, index: int) -> np.random.Generator:
        """A generator that depends on ``index`` and on the state of :attr:`rng`, which it does not advance."""
        return np.random.default_rng([self.rng.bit_generator.state["state"]["state"], index])

    def sample_transitions(
        self, batch_size: int, env: VecNormalize | None = None, rng: np.random.Generator | None = None
    ) -> Transitions:
        """Uniformly sampled windows. With ``env``, sensors and rewards are normalized by its current statistics."""
        windows = self.store.sample_windows(batch_size, self.n_steps, rng or self.rng)
        slots, is_step = windows % self.buffer_size, windows[:, 1:] != windows[:, :-1]
        discounts = is_step * np.float32(self.gamma) ** np.arange(self.n_steps, dtype=np.float32)
        arrays = (
            self._normalize_sensors(self.sensors[slots[:, [0, -1]]], env),
            is_step[..., None] * self.actions[slots[:, :-1]],
            (discounts * self._normalize_reward(self.rewards[slots[:, :-1]], env)).sum(1),
            np.float32(self.gamma) ** is_step.sum(1, dtype=np.float32),
            (is_step * self.terminated[slots[:, :-1]]).max(1),
        )
        if len(self.stores) > 1:
            policy_stacks = self.stores[1].gather_stacks(windows[:, [0, -1]])
        else:
            policy_stacks = torch.empty(batch_size, 2, 0, device=self.device)
        tensors = (torch.from_numpy(array).to(self.device, non_blocking=True) for array in arrays)
        return Transitions(*self.store.gather_pairs(windows), policy_stacks, *tensors)

    def _split_sensors(self, sensors: Any) -> dict[str, Any]:
        parts, start = {}, 0
        for key, shape in self.observation_spec.sensor_shapes.items():
            parts[key] = sensors[..., start : (start := start + math.prod(shape))].reshape(*sensors.shape[:-1], *shape)
        return parts

    def _normalize_sensors(self, sensors: np.ndarray, env: VecNormalize | None) -> np.ndarray:
        if env is None or not sensors.size:
            return sensors
        return self.observation_spec.get_sensors(env.normalize_obs(self._split_sensors(sensors))).reshape(sensors.shape)

    def sample(self, batch_size: int, env: VecNormalize | None = None) -> Any:
        """A batch in SB3's form, with observations as in the observation space, and the env's own rewards."""
        batch, spec = self.sample_transitions(batch_size, env), self.observation_spec
        observations = [
            {
                camera.key: self._restore_shape(stacks[:, end], camera)
                for camera, stacks in zip(spec.cameras, (batch.stacks, batch.policy_stacks), strict=False)
            }
            | self._split_sensors(batch.sensors[:, end])
            for end in (0, 1)
        ]
        first, last = (observation.get(None, observation) for observation in observations)
        samples_class: Any = ReplayBufferSamples if spec.key is None else DictReplayBufferSamples
        scalars = (batch.terminated[:, None], batch.task_return[:, None], batch.discount[:, None])
        return samples_class(first, batch.actions[:, 0], last, *scalars)

    def _restore_shape(self, stacks: Tensor, camera: StackSpec) -> Tensor:
        """The inverse of :meth:`StackSpec.get_stacks`."""
        space: Any = self.observation_space
        shape = (space if camera.key is None else space[camera.key]).shape
        stacks = stacks[:, ::3] if camera.is_grayscale else stacks
        stacks = stacks.unflatten(1, (*shape[:-3], -1))
        return stacks.movedim(-3, -1) if camera.channels_last else stacks

    def _get_samples(self, batch_inds: np.ndarray, env: Any = None) -> ReplayBufferSamples:
        raise NotImplementedError("Rows are frames, not transitions. Use sample() or sample_transitions().")

    def _get_columns(self) -> dict[str, np.ndarray]:
        columns = {name: getattr(self, name) for name in ("sensors", "actions", "rewards", "terminated")}
        return columns | {"previous": self.store.previous, "following": self.store.following}

    def export_arrays(self) -> Iterator[tuple[str, np.ndarray]]:
        """The contents as named arrays. Frames come in chunks, so that saving and loading never copy them all."""
        row_count = min(self.store.count, self.buffer_size)
        yield "counts", np.array([self.buffer_size, self.store.count, self.steps_added, self.blank_padding])
        yield "tails", np.array(self._tail_ids)
        yield from ((name, column[:row_count]) for name, column in self._get_columns().items())
        for name, store in zip(_FRAME_ARRAY_NAMES, self.stores, strict=False):
            chunk_size = max(_BYTES_PER_SAVED_CHUNK // store.frames[0].numel(), 1)
            for start in range(0, row_count, chunk_size):
                yield f"{name}{start}", store.frames[start : min(start + chunk_size, row_count)].cpu().numpy()

    def import_arrays(self, read_array: Callable[[str], np.ndarray]) -> None:
        """Take the contents, and the size, of a buffer saved by :meth:`export_arrays`."""
        capacity, count, steps_added, blank_padding = read_array("counts").tolist()
        self._allocate(capacity)
        row_count = min(count, capacity)
        try:
            for name, column in self._get_columns().items():
                column[:row_count] = read_array(name)
            for name, store in zip(_FRAME_ARRAY_NAMES, self.stores, strict=False):
                store.count, store.previous[:], start = count, self.store.previous, 0
                while start < row_count:
                    chunk = torch.from_numpy(read_array(f"{name}{start}"))
                    store.frames[start : start + len(chunk)] = chunk
                    start += max(len(chunk), 1)
        except (ValueError, RuntimeError, KeyError) as error:
            self.reset()
            raise ValueError(f"The saved replay buffer comes from an env with other spaces ({error}).") from error
        self.steps_added, self.blank_padding = steps_added, bool(blank_padding)
        tail_ids = read_array("tails")
        if len(tail_ids) == self.n_envs:
            self._tail_ids = tail_ids.tolist()
        else:
            self.store.following[tail_ids[tail_ids != OPEN] % capacity] = tail_ids[tail_ids != OPEN]
