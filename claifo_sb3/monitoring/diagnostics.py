"""Diagnostics of imitation, for the logs."""

import warnings
from collections.abc import Callable

import numpy as np
from stable_baselines3.common.logger import Logger
from torch import Tensor

from claifo_sb3.buffers.frame_store import FrameStore, StackPairs
from claifo_sb3.buffers.replay import FrameReplayBuffer
from claifo_sb3.monitoring import media
from claifo_sb3.monitoring.video_score import VideoScore

type RewardFunction = Callable[[StackPairs], Tensor]

_MAX_START_SEPARATION, _MIN_WARNING_ACCURACY, _WARNING_STREAK_LENGTH, _MIN_EPISODE_STARTS = 0.97, 0.8, 5, 5
_STEPS_BETWEEN_SCORES, _STEPS_BETWEEN_CLIPS = 2000, 10_000


def compute_start_separation(compute_rewards: RewardFunction, expert: FrameStore, agent: FrameStore) -> float | None:
    """How often a video's first frame is rewarded above one of the agent's. Both show a reset, so 0.5 is healthy."""
    start_ids = [store.get_episode_start_ids()[-64:] for store in (expert, agent)]
    if min(map(len, start_ids)) < _MIN_EPISODE_STARTS:
        return None
    pairs = (store.gather_pairs(ids[:, None]) for store, ids in zip((expert, agent), start_ids, strict=True))
    expert_rewards, agent_rewards = map(compute_rewards, pairs)
    return float((expert_rewards[:, None] - agent_rewards).sign().mean() + 1) / 2


class Diagnostics:
    """Logs each diagnostic of one ``learn`` call at its own interval."""

    def __init__(self, logger: Logger, fps: float) -> None:
        self._logger, self._fps = logger, fps
        self._warning_streak = self._next_score_step = self._next_clip_step = 0

    def log_video_score(self, step: int, score: VideoScore, replay: FrameReplayBuffer) -> None:
        if step >= self._next_score_step:
            self._next_score_step, store = step + _STEPS_BETWEEN_SCORES, replay.store
            first_id = max(store.count - 1000, store.oldest_id + replay.n_envs * store.stack_size)
            self._logger.record("rollout/video_score", score.score_stacks(store, np.arange(first_id, store.count)))

    def log_media(self, step: int, agent: FrameStore, alignment_preview: np.ndarray | None) -> None:
        if step >= self._next_clip_step and media.has_tensorboard(self._logger):
            if not self._next_clip_step and alignment_preview is not None and alignment_preview.size:
                media.log_image(self._logger, "alignment/expert_aligned_agent", alignment_preview, step)
            self._next_clip_step = step + _STEPS_BETWEEN_CLIPS
            frames = agent.get_frames(agent.get_latest_episode_ids(150))
            media.log_clip(self._logger, "rollout/clip", frames, self._fps, step)

    def log_start_separation(
        self, compute_rewards: RewardFunction, expert: FrameStore, agent: FrameStore, accuracy: float
    ) -> None:
        if (separation := compute_start_separation(compute_rewards, expert, agent)) is None:
            return
        self._logger.record("discriminator/start_separation", separation)
        is_suspect = separation >= _MAX_START_SEPARATION and accuracy >= _MIN_WARNING_ACCURACY
        self._warning_streak = self._warning_streak + 1 if is_suspect else 0
        if self._warning_streak == _WARNING_STREAK_LENGTH:
            warnings.warn(
                "The discriminator seems to separate the videos from the agent by appearance alone: start_separation "
                f"is {separation:.2f}. Run `claifo inspect` on the videos. If they start in mid-episode, this may be "
                "harmless.",
                stacklevel=2,
            )
