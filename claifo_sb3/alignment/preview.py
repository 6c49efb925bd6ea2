"""Rows of frames that show what an alignment does."""

import numpy as np

from claifo_sb3.alignment.domains import select_evenly
from claifo_sb3.alignment.probe import AgentFrames
from claifo_sb3.alignment.transform import Alignment
from claifo_sb3.alignment.view import get_stride
from claifo_sb3.videos.writing import enlarge_frames


def render_frame_row(episodes: list[np.ndarray], alignment: Alignment | None) -> np.ndarray:
    """Eight frames, from the start of the first video to the end of the eighth, after ``alignment``."""
    row = []
    for index in range(8):
        # The color signature of these frames equals that of the whole video.
        frames = select_evenly(episodes[index % len(episodes)], 16)
        row.append((frames if alignment is None else alignment(frames))[round(15 * index / 7)])
    return np.stack(row)


def render_preview(episodes: list[np.ndarray], alignment: Alignment, agent_frames: AgentFrames) -> np.ndarray:
    """Three rows of frames: unchanged, aligned, and the agent's closest."""
    stride, aligned, closest = get_stride(agent_frames.resets), render_frame_row(episodes, alignment), []
    small = np.s_[..., ::stride, ::stride, :]
    for index, frame in enumerate(aligned):
        pool = agent_frames.moving if index else agent_frames.resets
        closest.append(pool[np.abs(pool[small].astype(np.int16) - frame[small]).sum((1, 2, 3)).argmin()])
    rows = render_frame_row(episodes, None), aligned, np.stack(closest)
    return np.vstack([np.hstack(list(enlarge_frames(row))) for row in rows])
