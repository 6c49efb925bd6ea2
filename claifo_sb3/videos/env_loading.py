"""Loading videos at an env's frame size and step rate."""

import functools
import itertools
import warnings
from collections.abc import Mapping
from typing import Any

from stable_baselines3.common.vec_env import VecEnv

from claifo_sb3.common.observation_spec import ObservationSpec
from claifo_sb3.common.vec_env import get_render_aspect_ratio, get_step_timing
from claifo_sb3.videos.content_checks import has_motion
from claifo_sb3.videos.expert_videos import ExpertVideos, load_videos, parse_source
from claifo_sb3.videos.step_matching import StepMatcher
from claifo_sb3.videos.streams import Episode
from claifo_sb3.videos.transform import FrameTransform


def load_videos_for_env(source: Any, env: VecEnv) -> ExpertVideos:
    """Load RGB videos with the env's frame size and one frame for each agent step.

    :param source: As for :meth:`ExpertVideos.load`. A mapping with a ``size`` or ``fps`` key is passed to that
        method first.
    """
    if isinstance(source, Mapping) and ("size" in source or source.get("fps") is not None):
        source = ExpertVideos.load(source)
    options = parse_source(source)
    spec, timing = ObservationSpec.from_env(env), get_step_timing(env)
    # If the env resizes its render() to another aspect ratio, videos are distorted in the same way.
    get_aspect_ratio = functools.cache(functools.partial(get_render_aspect_ratio, env))
    matcher = StepMatcher(timing, get_aspect_ratio)
    transform = FrameTransform(spec.size, options.get("crop"), get_aspect_ratio)
    loaded = load_videos(options, transform, matcher.get_resampling, timing.step_rate)

    mapping = loaded.source
    if mapping is not None and isinstance(source, ExpertVideos) and not source.timing_description:
        mapping = {"size": None, **mapping}  # resizing in two stages rounds differently, so reloading repeats both
    groups = itertools.groupby(loaded.records, lambda record: record.info.origin)
    records = [record for _, group in groups for record in _select_episodes(list(group), spec.frames)]
    videos = ExpertVideos(records, mapping)
    videos.timing_description = matcher.describe_choices()
    if split := [record for record in records if len(record.info.episode_lengths) > 1]:
        file_count = len({record.info.origin for record in split})
        videos.timing_description += f" {file_count} file(s) were split at resets into {len(split)} episodes."
    if message := matcher.describe_repeated_frames():
        videos.repeats_frames = True
        warnings.warn(message, stacklevel=2)
    return videos


def _select_episodes(records: list[Episode], stack_size: int) -> list[Episode]:
    """The episodes of one file or dataset that hold a transition between two stacks. There must be one that moves."""
    origin, selected = records[0].info.origin, [record for record in records if len(record.frames) > stack_size]
    if not selected:
        raise ValueError(
            f"{origin} is too short: its longest episode has {max(len(record.frames) for record in records)} agent "
            f"steps, and a frame stack with its successor needs {stack_size + 1}. Remove it or record for longer."
        )
    if not any(has_motion(record.frames, record.info.is_lossy) for record in selected):
        height, width = selected[0].frames.shape[1:3]
        raise ValueError(
            f"Nothing moves in {origin} at the env's frame size of {width}x{height}. Check that the recorder copies "
            "each frame and that the camera shows the task, or remove the video."
        )
    return selected
