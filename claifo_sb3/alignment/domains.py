"""Groups videos into domains, which are sets of videos with the same appearance, and samples their frames."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial import distance

from claifo_sb3.alignment.config import AlignmentConfig
from claifo_sb3.alignment.probe import PROBE_STEPS, AgentFrames

_QUANTILES = np.array([0.005, 0.1, 0.3, 0.5, 0.7, 0.9, 0.995])
_NORMALIZED_MEAN = 100  # levels
SAMPLE_FRAME_COUNT, _MAX_FIRST_FRAME_COUNT = 256, 64
EARLY_FRAME_COUNT, _MAX_EARLY_VIDEO_COUNT = 3, 12


class VideoSample(NamedTuple):
    """uint8 ``(N, H, W, 3)`` frames of videos: from all over them, the first of each, and the first few of some."""

    frames: np.ndarray
    first_frames: np.ndarray
    early_frames: np.ndarray


@dataclass
class Domain:
    """Videos that differ at most in exposure, with one color signature for each exposure."""

    episodes: list[np.ndarray]
    signatures: list[np.ndarray]
    normalized_signature: np.ndarray


def sample_videos(episodes: list[np.ndarray], rng: np.random.Generator) -> VideoSample:
    """A quarter of the frames come from the first steps of a video, where an expert most resembles a random agent."""
    videos = [episodes[index] for index in rng.integers(len(episodes), size=SAMPLE_FRAME_COUNT)]
    limits = [len(video) if index % 4 else min(len(video), PROBE_STEPS) for index, video in enumerate(videos)]
    return VideoSample(
        np.stack([video[rng.integers(limit)] for video, limit in zip(videos, limits, strict=True)]),
        np.stack([episode[0] for episode in episodes[:_MAX_FIRST_FRAME_COUNT]]),
        np.concatenate([episode[:EARLY_FRAME_COUNT] for episode in episodes[:_MAX_EARLY_VIDEO_COUNT]]),
    )


def select_evenly(frames: np.ndarray, count: int) -> np.ndarray:
    """``count`` evenly spaced frames, including the first and the last."""
    return frames[np.linspace(0, len(frames) - 1, count).astype(int)]


def select_typical_appearance(agent_frames: AgentFrames, config: AlignmentConfig) -> AgentFrames:
    """If the env's appearance changes at resets, the frames closest to its typical one. A map needs a single target."""
    reset_colors = agent_frames.resets.mean((1, 2))
    spreads = np.median(distance.cdist(reset_colors, reset_colors), 1)
    if spreads.min() <= config.max_env_appearance_spread:
        return agent_frames

    def select_closest(frames: np.ndarray) -> np.ndarray:
        distances = distance.cdist(frames.mean((1, 2)), reset_colors[[spreads.argmin()]]).ravel()
        return frames[distances <= np.quantile(distances, config.typical_appearance_fraction)]

    return AgentFrames(select_closest(agent_frames.resets), select_closest(agent_frames.moving))


def compute_color_signature(frames: np.ndarray) -> np.ndarray:
    """Quantiles of each channel and of the differences between channels, which motion hardly changes."""
    sample = select_evenly(frames, 16).astype(np.int16)
    pixels = sample.reshape(-1, 3)[:: max(sample[0].size // 3072, 1) | 1]
    channels = np.concatenate([pixels, pixels - np.roll(pixels, 1, axis=1)], 1)
    ranks = _QUANTILES * (len(channels) - 1)
    return np.sort(channels.T)[:, ranks.astype(int)].astype(np.float32)


def _compute_distances(signature: np.ndarray, signatures: list[np.ndarray]) -> np.ndarray:
    return np.abs(np.array(signatures) - signature).mean((1, 2))


def find_domain_index(frames: np.ndarray, signatures: list[np.ndarray]) -> int:
    """The index of the signature that is closest to that of ``frames``."""
    return int(_compute_distances(compute_color_signature(frames), signatures).argmin()) if len(signatures) > 1 else 0


def _compute_normalized_signature(frames: np.ndarray) -> np.ndarray:
    sample = select_evenly(frames, 16)
    return compute_color_signature(sample * (_NORMALIZED_MEAN / sample.mean((1, 2), keepdims=True).clip(min=1)))


def _measure_drift(frames: np.ndarray) -> float:
    """The distance between the color signatures of a video's halves, beyond what exposure explains."""
    first, second = map(_compute_normalized_signature, (frames[: len(frames) // 2 + 1], frames[len(frames) // 2 :]))
    return float(np.abs(first - second).mean())


def group_by_domain(episodes: list[np.ndarray], config: AlignmentConfig) -> list[Domain]:
    """Stops after ``config.max_domain_count + 1`` domains."""
    domains: list[Domain] = []
    # Colors that change within a video, as a moving background's do, also differ between videos of one domain.
    drift = np.median([_measure_drift(episode) for episode in episodes[:_MAX_EARLY_VIDEO_COUNT]])
    max_distance = max(config.max_domain_distance, config.domain_drift_ratio * float(drift))
    for episode in episodes:
        signature = compute_color_signature(episode)
        distances = [_compute_distances(signature, domain.signatures).min() for domain in domains]
        if min(distances, default=np.inf) < max_distance:
            domains[np.argmin(distances)].episodes.append(episode)
            continue
        normalized = _compute_normalized_signature(episode)
        distances = [np.abs(normalized - domain.normalized_signature).mean() for domain in domains]
        if min(distances, default=np.inf) < config.max_normalized_domain_distance:
            domains[np.argmin(distances)].episodes.append(episode)
            domains[np.argmin(distances)].signatures.append(signature)
            continue
        domains.append(Domain([episode], [signature], normalized))
        if len(domains) > config.max_domain_count:
            break
    return domains
