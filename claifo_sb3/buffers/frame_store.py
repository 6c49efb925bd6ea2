"""Frames stored once each and linked into episodes. Agent and expert stacks are both built here."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from claifo_sb3.buffers.row_cache import RowCache

BLANK = -1  # the black frame that VecFrameStack puts before an episode's first
OPEN = -2  # the step after this one has not been taken yet
_FLOW_PREFETCH_COUNT = 256


class StackPairs(NamedTuple):
    """A batch of stacks, each with the stack some steps later."""

    stacks: Tensor  #: uint8 (B, 2, 3 * frames, H, W)
    features: Tensor  #: (B, 2, frames * feature_dim) of a frozen backbone or color moments, or else (B, 2, 0)
    flow: Tensor  #: (B, 2, flow_dim), or (B, 2, 0) if nothing reads it


class CachedInputs(NamedTuple):
    """Fixed functions of the frames, whose results a store caches."""

    embed_frames: Callable[[Tensor], Tensor] | None = None  #: uint8 (N, 3, H, W) frames to (N, D)
    compute_flow: Callable[[Tensor], Tensor] | None = None  #: uint8 (N, 3 * frames, H, W) stacks to (N, D)


class FrameStore:
    """A ring buffer of frames. Each frame has an ever-growing id and is stored in slot ``id % capacity``.

    ``previous`` and ``following`` hold the ids of its neighbors in the episode. At an episode's ends they point to the
    frame itself (or to ``BLANK``), so a traversal never crosses into another episode.
    """

    def __init__(self, capacity: int, size: tuple[int, int], stack_size: int, device: torch.device) -> None:
        self.capacity, self.stack_size, self.device = capacity, stack_size, device
        self.count = 0
        shape = (capacity + 1, 3, *size)
        # Host memory is only reserved here: the system commits each page when it is first written.
        self.frames = torch.empty(shape, dtype=torch.uint8, device=_choose_storage_device(device, int(np.prod(shape))))
        self.frames[capacity] = 0
        self.previous = np.empty(capacity, np.int64)
        self.following = np.empty(capacity, np.int64)
        self.cached_inputs = CachedInputs()
        #: For a store that no longer changes: the cumulative probability that a window starts at each id.
        #: ``None`` is uniform.
        self.start_cdf: np.ndarray | None = None
        self._feature_cache, self._flow_cache = RowCache(capacity), RowCache(capacity)

    @classmethod
    def from_episodes(
        cls, episodes: Sequence[np.ndarray], stack_size: int, blank_padding: bool, device: torch.device
    ) -> Self:
        """A full store of uint8 ``(T, H, W, 3)`` episodes, padded at their starts as the env pads its own."""
        return cls.consume_episodes(list(episodes), stack_size, blank_padding, device)

    @classmethod
    def consume_episodes(
        cls,
        episodes: list[np.ndarray],
        stack_size: int,
        blank_padding: bool,
        device: torch.device,
        transform: Callable[[np.ndarray], np.ndarray] = np.asarray,
    ) -> Self:
        """:meth:`from_episodes` that empties the list as it goes, so that no frame is in memory twice."""
        store = cls(sum(map(len, episodes)), episodes[0].shape[1:3], stack_size, device)
        store.count = end = store.capacity
        while episodes:  # newest first, the order in which the allocator can return memory to the system
            episode = transform(episodes.pop())
            ids = np.arange(end - len(episode), end)
            store.frames[ids[0] : end] = torch.from_numpy(episode.transpose(0, 3, 1, 2).copy())
            store.previous[ids] = [BLANK if blank_padding else ids[0], *ids[:-1]]
            store.following[ids] = [*ids[1:], ids[-1]]
            end -= len(episode)
        return store

    @property
    def oldest_id(self) -> int:
        return max(self.count - self.capacity, 0)

    def append(self, frame: np.ndarray, previous: int | None) -> int:
        """Store a ``(3, H, W)`` frame and return its id. ``previous=None`` starts an episode by repetition."""
        slot = self.count % self.capacity
        self.frames[slot] = torch.from_numpy(np.ascontiguousarray(frame))
        self.previous[slot], self.following[slot] = self.count if previous is None else previous, OPEN
        self.count += 1
        return self.count - 1

    def get_stack_ids(self, ids: np.ndarray) -> np.ndarray:
        """The ids of the stacks that end at ``ids``, oldest first, on a new last axis."""
        stacks = np.empty((*ids.shape, self.stack_size), np.int64)
        stacks[..., -1] = ids
        for position in range(self.stack_size - 2, -1, -1):
            stacks[..., position] = ids = np.where(ids == BLANK, BLANK, self.previous[ids % self.capacity])
        return stacks

    def _get_slots(self, ids: np.ndarray) -> np.ndarray:
        return np.where(ids == BLANK, self.capacity, ids % self.capacity)

    def _sample_ids(self, count: int, rng: np.random.Generator) -> np.ndarray:
        if self.start_cdf is None:
            return rng.integers(self.oldest_id, self.count, count)
        return np.searchsorted(self.start_cdf, self.start_cdf[-1] * rng.random(count))

    def sample_windows(self, count: int, steps: int, rng: np.random.Generator) -> np.ndarray:
        """``(count, steps + 1)`` consecutive ids from a random start. A window stops at its episode's end."""
        accepted = np.empty((0, steps + 1), np.int64)
        for _ in range(1000):
            windows = np.empty((count + 16, steps + 1), np.int64)
            windows[:, 0] = ids = self._sample_ids(len(windows), rng)
            for step in range(1, steps + 1):
                windows[:, step] = ids = np.where(ids == OPEN, OPEN, self.following[ids % self.capacity])
            is_valid = (ids != OPEN) & (windows[:, 1] != windows[:, 0])
            if self.oldest_id:
                context = self.get_stack_ids(windows[:, 0])
                is_valid &= ((context >= self.oldest_id) | (context == BLANK)).all(1)
            accepted = np.concatenate([accepted, windows[is_valid]])
            if len(accepted) >= count:
                return accepted[:count]
        raise ValueError(f"No complete window of {steps} steps is stored yet. Collect more steps first.")

    def _gather_frames(self, slots: np.ndarray) -> Tensor:
        # Frames that do not fit on the GPU stay on the host, and reach it through pinned memory.
        pinned = self.device.type == "cuda" and not self.frames.is_cuda
        frames = self.frames.new_empty((len(slots), *self.frames.shape[1:]), pin_memory=pinned)
        torch.index_select(
            self.frames, 0, torch.from_numpy(slots).to(self.frames.device, non_blocking=True), out=frames
        )
        return frames.to(self.device, non_blocking=pinned)

    def gather_stacks(self, ids: np.ndarray) -> Tensor:
        """The uint8 stacks that end at ``ids``, on the learner's device: ``(*ids.shape, 3 * stack_size, H, W)``."""
        frames = self._gather_frames(self._get_slots(self.get_stack_ids(ids).ravel()))
        return frames.view(*ids.shape, -1, *self.frames.shape[2:])

    def clear_features(self) -> None:
        """Discard the cached results of ``embed_frames``."""
        self._feature_cache = RowCache(self.capacity)

    def _gather_features(self, ids: np.ndarray) -> Tensor:
        if (embed_frames := self.cached_inputs.embed_frames) is None:
            return torch.empty(*ids.shape, 0, device=self.device)
        frame_ids = self.get_stack_ids(ids)
        self._feature_cache.fill(frame_ids, lambda batch: embed_frames(self._gather_frames(self._get_slots(batch))))
        return self._feature_cache.read(frame_ids).flatten(-2)

    def _gather_flow(self, ids: np.ndarray) -> Tensor:
        if (compute_flow := self.cached_inputs.compute_flow) is None:
            return torch.empty(*ids.shape, 0, device=self.device)
        if len(missing_ids := self._flow_cache.find_missing_ids(ids)):
            # A call costs more than its rows do, so the newest stacks are computed with the missing ones.
            newest_ids = np.arange(max(self.count - _FLOW_PREFETCH_COUNT, self.oldest_id), self.count)
            self._flow_cache.fill(
                np.append(missing_ids, newest_ids), lambda batch: compute_flow(self.gather_stacks(batch))
            )
        return self._flow_cache.read(ids)

    def gather_pairs(self, windows: np.ndarray) -> StackPairs:
        """The stacks at both ends of each window."""
        ids = windows[:, [0, -1]]
        return StackPairs(self.gather_stacks(ids), self._gather_features(ids), self._gather_flow(ids))

    def sample_pairs(self, count: int, steps: int, rng: np.random.Generator) -> StackPairs:
        return self.gather_pairs(self.sample_windows(count, steps, rng))

    def get_frames(self, ids: np.ndarray) -> np.ndarray:
        """Single uint8 ``(N, H, W, 3)`` frames."""
        return self.frames[torch.from_numpy(ids % self.capacity)].permute(0, 2, 3, 1).cpu().numpy()

    def get_evenly_spaced_ids(self, count: int) -> np.ndarray:
        """Up to ``count`` stored ids."""
        return np.unique(np.linspace(self.oldest_id, self.count - 1, count).astype(np.int64))

    def get_evenly_spaced_frames(self, count: int) -> np.ndarray:
        return self.get_frames(self.get_evenly_spaced_ids(count))

    def get_episode_start_ids(self) -> np.ndarray:
        ids = np.arange(self.oldest_id, self.count)
        previous = self.previous[ids % self.capacity]
        return ids[(previous == ids) | (previous == BLANK)]

    def get_first_episodes(self, max_frames: int) -> list[np.ndarray]:
        """The oldest stored episodes, up to ``max_frames`` in total."""
        episodes, start_ids = [], self.get_episode_start_ids()
        for start_id in start_ids if len(start_ids) else [self.oldest_id]:
            ids = [start_id]
            while len(ids) < max_frames and self.following[ids[-1] % self.capacity] > ids[-1]:
                ids.append(self.following[ids[-1] % self.capacity])
            episodes.append(self.get_frames(np.array(ids)))
            if (max_frames := max_frames - len(ids)) <= 0:
                break
        return episodes

    def get_latest_episode_ids(self, max_frames: int) -> np.ndarray:
        """Up to ``max_frames`` consecutive ids that end at the newest frame."""
        ids = [self.count - 1]
        while len(ids) < max_frames and self.oldest_id <= self.previous[ids[-1] % self.capacity] < ids[-1]:
            ids.append(int(self.previous[ids[-1] % self.capacity]))
        return np.array(ids[::-1])


def _choose_storage_device(device: torch.device, required_bytes: int) -> torch.device:
    fits = device.type == "cuda" and required_bytes < torch.cuda.mem_get_info(device)[0] / 2
    return device if fits else torch.device("cpu")
