"""Samples of the agent's env that imitation takes outside training. The env must be reset after each."""

import copy

import numpy as np
import torch
from stable_baselines3.common.vec_env import VecEnv
from torch.nn import functional as F

from claifo_sb3.common.observation_spec import ObservationSpec
from claifo_sb3.common.vec_env import VecFrameRecorder

_SIGNATURE_GRID, _COMPARISON_RESETS = 8, 32
_MAX_STANDARD_ERRORS, _TOLERANCE_GRAY_LEVELS = 6.0, 1.0


def collect_random_episodes(env: VecEnv, seed: int) -> list[np.ndarray]:
    """What a warm-up would have seen, for a model that is past its own."""
    recorder, action_space = VecFrameRecorder(env), copy.deepcopy(env.action_space)
    action_space.seed(seed)
    recorder.reset()
    for _ in range(max(1000 // env.num_envs, 50)):
        recorder.step(np.stack([action_space.sample() for _ in range(env.num_envs)]))
    return recorder.episodes


def compute_env_signature(reset_frames: np.ndarray) -> np.ndarray:
    """The mean color of each cell of a coarse grid over the reset frames, and that mean's squared standard error."""
    frames = torch.from_numpy(reset_frames).permute(0, 3, 1, 2).float()
    cells = F.adaptive_avg_pool2d(frames, _SIGNATURE_GRID).flatten(1).numpy()
    return np.stack([cells.mean(0), cells.var(0) / len(cells)])


def matches_env_signature(env: VecEnv, signature: np.ndarray) -> bool:
    """Whether the env's resets have the appearance that ``signature`` was computed from, up to sampling noise."""
    spec = ObservationSpec.from_env(env)
    frames = [spec.get_newest_frames(env.reset()).copy() for _ in range(-(-_COMPARISON_RESETS // env.num_envs))]
    mean, variance = compute_env_signature(np.concatenate(frames))
    tolerance = _MAX_STANDARD_ERRORS * np.sqrt(variance + signature[1]) + _TOLERANCE_GRAY_LEVELS
    return bool((np.abs(mean - signature[0]) <= tolerance).all())
