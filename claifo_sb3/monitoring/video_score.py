"""A reward-free measure of how closely behavior follows the videos."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from claifo_sb3.buffers.frame_store import FrameStore

_SAMPLES, _SIDE = 1500, 16


def _compute_features(store: FrameStore, ids: np.ndarray) -> Tensor:
    """Small copies of each stack's newest frame and of the motion that led to it."""
    stacks = torch.cat(
        [
            F.adaptive_avg_pool2d(store.gather_stacks(part).float(), _SIDE)
            for part in np.array_split(ids, 8)
            if len(part)
        ]
    )
    return torch.cat([stacks[:, -3:], stacks[:, -3:] - stacks[:, :3]], 1).flatten(1).cpu()


class VideoScore:
    """1 for behavior that is as close to the videos as they are to each other, and 0 for random actions.

    It uses pixel distances to the nearest stacks, both ways, and nothing that training learns. So unlike the
    imitation reward, it can be compared between checkpoints and between runs on the same videos.

    :param expert: The videos, in the agent's appearance.
    :param random: Frames of the agent acting at random.
    """

    def __init__(self, expert: FrameStore, random: FrameStore) -> None:
        self._stack_size, self._blank_padding = expert.stack_size, bool(expert.previous[0] < 0)
        features = _compute_features(expert, expert.get_evenly_spaced_ids(2 * _SAMPLES))
        self._expert = features[::2]
        self._expert_distance = self._compute_distance(features[1::2])
        self._random_distance = self._compute_distance(
            _compute_features(random, random.get_evenly_spaced_ids(_SAMPLES))
        )

    def _compute_distance(self, features: Tensor) -> float:
        distances = torch.cdist(features, self._expert)
        return float(distances.amin(0).mean() + distances.amin(1).mean()) / 2

    def score_stacks(self, store: FrameStore, ids: np.ndarray) -> float:
        return (self._random_distance - self._compute_distance(_compute_features(store, ids))) / max(
            self._random_distance - self._expert_distance, 1e-6
        )

    def __call__(self, episodes: list[np.ndarray]) -> float:
        """Score the agent's uint8 ``(T, H, W, 3)`` episodes."""
        store = FrameStore.from_episodes(episodes, self._stack_size, self._blank_padding, torch.device("cpu"))
        return self.score_stacks(store, store.get_evenly_spaced_ids(_SAMPLES))
