"""Synthetic footage for the tests of ``claifo_sb3.videos``."""

from fractions import Fraction

import av
import numpy as np

from claifo_sb3 import ExpertVideos
from claifo_sb3.common.vec_env import as_vec_env
from claifo_sb3.envs.dot import DotEnv, steer_to_goal
from claifo_sb3.videos.env_loading import load_videos_for_env


def make_frames(times=None, height=48, width=64):
    """A blob that crosses a smooth, asymmetric background in two seconds."""
    times = np.arange(20) / 10 if times is None else times
    y, x = (np.indices((height, width)) + 0.5) / np.array([height, width])[:, None, None]
    blob = np.exp(-((x - 0.1 - 0.4 * np.array(times)[:, None, None]) ** 2 + (y - 0.3) ** 2) / 0.01)
    return np.stack([40 + 200 * blob, 40 + 150 * y + 0 * blob, 200 - 150 * x - 40 * blob], -1).astype(np.uint8)


def make_counter_frames(count, height=16, width=16):
    """Uniform frames whose value is their index."""
    return np.broadcast_to(np.arange(count, dtype=np.uint8)[:, None, None, None], (count, height, width, 3))


def render_dot_episodes(lengths, size=16):
    env, episodes = DotEnv(size=size), []
    for seed, length in enumerate(lengths):
        position, frames = env.reset(seed=seed)[0], []
        for _ in range(length):
            frames.append(env.render())
            position = env.step(steer_to_goal(position))[0]
        episodes.append(np.stack(frames))
    return episodes


def encode_video(
    path, frames, codec="libx264", pixel_format="yuv420p", fps=10, times=None, audio=False, rotation=0, **muxer_options
):
    with av.open(str(path), "w", options=muxer_options) as output:
        stream = output.add_stream(codec, fps, {"crf": "10"} if codec.startswith("lib") else {"qmax": "3"})
        encoder = stream.codec_context
        encoder.height, encoder.width, encoder.pix_fmt = *frames.shape[1:3], pixel_format
        if times is not None:
            encoder.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        audio_stream = output.add_stream("aac", 8000, layout="mono") if audio else None
        for index, array in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(array), format="rgb24")
            if times is not None:
                frame.pts, frame.time_base = round(1000 * times[index]), Fraction(1, 1000)
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
        if audio_stream:  # longer than the video track
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 32_000), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            output.mux([*audio_stream.encode(silence), *audio_stream.encode()])
    return path


def assert_episodes(videos, expected, tolerance=0):
    """Each frame's mean absolute error is at most ``tolerance`` levels."""
    assert [frames.shape for frames in videos.episodes] == [frames.shape for frames in expected]
    for frames, expected_frames in zip(videos.episodes, expected, strict=True):
        assert frames.dtype == np.uint8
        assert np.abs(frames.astype(int) - expected_frames).mean((1, 2, 3)).max() <= tolerance


def assert_loads_as(source, expected=None, tolerance=3, **options):
    assert_episodes(ExpertVideos.load(source, **options), [make_frames() if expected is None else expected], tolerance)


def load_for_env(source, env):
    return load_videos_for_env(source, as_vec_env(env))
