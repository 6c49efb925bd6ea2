"""Sampling weights that keep the still parts of videos from outnumbering the parts in which the task is done."""

import numpy as np
import torch
from torch.nn import functional as F

from claifo_sb3.buffers.frame_store import FrameStore

_WORKING_SIDE = 32  # larger frames are averaged down to about this size, which also suppresses their noise
_FRAMES_PER_BATCH = 64
_FULL_MOTION_FRACTION = 0.25  # of the typical motion. Steady locomotion stays above it, so its weights are uniform.


def measure_motion(store: FrameStore) -> np.ndarray:
    """The mean squared change from each frame of a full store to the next. It is 0 for an episode's last frame."""
    stride, motion = max(min(store.frames.shape[2:]) // _WORKING_SIDE, 1), []
    for ids in torch.arange(store.count).split(_FRAMES_PER_BATCH):
        change = store.frames[torch.from_numpy(store.following)[ids]].float().sub_(store.frames[ids])
        motion.append(F.avg_pool2d(change, stride).square_().mean((1, 2, 3)))
    return torch.cat(motion).cpu().numpy().astype(np.float64)


def compute_motion_weights(motion: np.ndarray, moving_fraction: float) -> np.ndarray:
    """Probabilities: ``moving_fraction`` is spread over the frames that move, and the rest over all frames."""
    if not motion.any():
        return np.full(len(motion), 1 / len(motion))
    # Weighting by the root keeps both long still parts and a few cuts from setting the typical motion.
    typical_motion = np.quantile(motion, 0.5, weights=np.sqrt(motion), method="inverted_cdf")
    activity = np.minimum(motion / (_FULL_MOTION_FRACTION * typical_motion), 1)
    return moving_fraction * activity / activity.sum() + (1 - moving_fraction) / len(motion)
