"""Frames are matched to the env's steps."""

import json

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from moviepy.video.io.ImageSequenceClip import ImageSequenceClip
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecMonitor
from video_support import (
    assert_loads_as,
    encode_video,
    load_for_env,
    make_counter_frames,
    make_frames,
    render_dot_episodes,
)

from claifo_sb3 import ExpertVideos, make_env, wrappers
from claifo_sb3.common.vec_env import StepTiming, get_step_timing
from claifo_sb3.envs.dot import DotEnv
from claifo_sb3.videos.loading import EpisodeLoader, Resampling
from claifo_sb3.videos.sources import MANIFEST
from claifo_sb3.videos.streams import FrameStream, StreamInfo, iterate_frames
from claifo_sb3.videos.timing import resample
from claifo_sb3.videos.transform import FrameTransform
from claifo_sb3.videos.writing import encode_gif, write_mp4


def make_timed_env(dt=0.05, render_fps=30, action_repeat=1, render_size=16):
    """The dot task, which lasts 40 steps. The default rates are Pendulum's."""
    env = DotEnv(size=render_size)
    env.dt, env.metadata = dt, {"render_modes": ["rgb_array"], "render_fps": render_fps}
    return wrappers.FrameStack(wrappers.PixelObservation(wrappers.ActionRepeat(env, action_repeat), 16))


def load_frame_indices(source, env):
    (frames,) = load_for_env(source, env).episodes
    return frames[:, 0, 0, 0].tolist()


@given(st.integers(2, 80), st.sampled_from([10, 24, 29.97, 40, 60]), st.sampled_from([5, 12.5, 20, 40]))
def test_resample_any_rates_selects_displayed_frame(count, source_fps, fps):
    times = np.arange(count) / source_fps
    selected = np.array([item.get_nearest() for item in resample(zip(7 + times, times, strict=True), fps)])
    lead = selected - np.arange(len(selected)) / fps
    assert lead.max() <= 0.5 / max(source_fps, fps) + 1e-3
    assert lead.min() >= -max(1 / source_fps - 0.5 / max(source_fps, fps), 0.25 / fps) - 1e-3
    assert abs(len(selected) - 1 - times[-1] * fps) < 1


@pytest.mark.parametrize("source_fps", [2, 15, 20, 20.02, 40, 59.94, 60, 240])
def test_resample_dividing_or_lower_rate_never_blends(source_fps):
    times = (np.arange(2000) / source_fps).round(3)
    assert {item.weight for item in resample(zip(times, times, strict=True), 20)} <= {0, 1}


@pytest.mark.parametrize("source_fps", [24, 25, 29.97, 30, 50])
@pytest.mark.parametrize("is_preloaded", [False, True])
def test_load_non_dividing_rate_keeps_constant_speed(tmp_path, source_fps, is_preloaded):
    fade = np.rint(240 * np.arange(int(source_fps)) / source_fps).astype(np.uint8)
    write_mp4(tmp_path / "a.mp4", np.broadcast_to(fade[:, None, None, None], (len(fade), 16, 16, 3)), source_fps)
    (frames,) = ExpertVideos.load(ExpertVideos.load(tmp_path) if is_preloaded else tmp_path, fps=20).episodes
    assert np.abs(np.diff(frames[:19, 0, 0, 0].astype(int)) - 12).max() <= 1


def test_load_variable_rate_follows_timestamps(tmp_path):
    times = np.concatenate([np.arange(0, 1, 0.02), np.arange(1, 1.95, 0.1)])
    assert_loads_as(encode_video(tmp_path / "a.mp4", make_frames(times), times=times), fps=10)
    assert_loads_as(ExpertVideos.load(tmp_path), fps=10)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("fps", [10, 20, 30])
def test_load_moviepy_file_restores_even_timing(fps, tmp_path):
    frames = 2 * make_counter_frames(127)
    ImageSequenceClip(list(frames), fps=fps).write_videofile(str(tmp_path / "a.avi"), codec="png", logger=None)
    write_mp4(tmp_path / "b.mp4", frames, fps)
    restored, intact = ExpertVideos.load(tmp_path).episodes
    assert np.array_equal(restored[:126], frames[:126]) and np.array_equal(intact, frames)


@pytest.mark.parametrize(("fps", "expected"), [(25, range(26)), (100, range(0, 26, 5))])
def test_loader_decodes_only_needed_frames_once(fps, expected):
    decoded = []
    frames = iterate_frames(lambda index: decoded.append(index) or np.zeros((2, 2, 3), np.uint8), range(26))
    loader = EpisodeLoader(FrameTransform(), lambda info: Resampling(20))
    list(loader.load_streams([FrameStream(StreamInfo("a", "a", fps=fps), frames)]))
    assert decoded == list(expected)


@pytest.mark.parametrize("is_preloaded", [False, True])
@pytest.mark.parametrize(
    ("name", "fps", "action_repeat", "stride"),
    [
        ("camera.mp4", 60, 1, 3),
        ("camera.mp4", 60, 2, 6),
        ("camera.mp4", 20, 2, 2),
        ("render-fps.mp4", 30, 1, 1),
        ("render-fps.mp4", 30, 4, 4),
        ("agent-render-fps.mp4", 7.5, 4, 1),
        ("rl-video-episode-0.mp4", 60, 1, 1),
    ],
)
def test_load_for_env_video_file_matches_steps(name, fps, action_repeat, stride, is_preloaded, tmp_path):
    write_mp4(tmp_path / name, make_counter_frames(61), fps)
    source = ExpertVideos.load(tmp_path) if is_preloaded else tmp_path
    assert load_frame_indices(source, make_timed_env(action_repeat=action_repeat)) == list(range(0, 61, stride))


def test_load_for_env_missing_render_fps_uses_dt(tmp_path):
    write_mp4(tmp_path / "a.mp4", make_counter_frames(61), 60)
    assert load_frame_indices(tmp_path, make_timed_env(render_fps=None)) == list(range(0, 61, 3))


def test_load_for_env_unknown_step_duration_raises_for_real_time_only(tmp_path):
    env = make_timed_env(None, None)
    for name in ("a.mp4", "rl-video-episode-0.mp4"):
        write_mp4(tmp_path / name, make_counter_frames(61), 30)
    with pytest.raises(ValueError, match="dt attribute"):
        load_for_env(tmp_path / "a.mp4", env)
    assert load_frame_indices(ExpertVideos.load(tmp_path / "a.mp4", fps=10), env) == list(range(0, 61, 3))
    assert load_frame_indices(tmp_path / "rl-video-episode-0.mp4", env) == list(range(61))


@pytest.mark.parametrize(
    ("name", "fps", "frames"),
    [
        ("wide-camera-at-render-fps.mp4", 30, make_counter_frames(61, 18, 32)),
        ("time-limit-at-other-rate.mp4", 60, make_counter_frames(41)),
        ("rl-video-episode-0.mp4", 60, make_counter_frames(61)),
        ("arbitrary-delay.gif", 12.5, make_counter_frames(61)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_load_for_env_ambiguous_rate_requires_source_fps(name, fps, frames, tmp_path):
    path, env = tmp_path / name, make_timed_env(action_repeat=2)
    path.write_bytes(encode_gif(frames, fps)) if name.endswith("gif") else write_mp4(path, frames, fps)
    with pytest.raises(ValueError, match="source_fps=20 if each frame is one simulator step"):
        load_for_env(path, env)
    assert load_frame_indices({"path": path, "source_fps": 20}, env) == list(range(0, len(frames), 2))


@pytest.mark.parametrize("suffix", ["gif", "mp4"])
def test_load_for_env_episodes_of_time_limit_length_ignores_rate(suffix, tmp_path):
    episodes, path = render_dot_episodes([40, 40, 40]), tmp_path / f"a.{suffix}"
    frames = np.concatenate(episodes)
    path.write_bytes(encode_gif(frames, 12.5)) if suffix == "gif" else write_mp4(path, frames, 12.5)
    videos = load_for_env(path, make_timed_env(action_repeat=2))
    assert np.array_equal(videos.episodes, [frames[::2] for frames in episodes])
    assert "simulator step" in videos.timing_description and "into 3 episodes" in videos.timing_description


@pytest.mark.parametrize(
    ("flag", "stride"), [({"one_frame_per_step": True}, 2), ({"one_frame_per_step": False}, 3), ({}, 2)]
)
def test_load_for_env_manifest_decides_timebase(flag, stride, tmp_path):
    write_mp4(tmp_path / "a.mp4", make_counter_frames(61, 16, 24), 30)
    (tmp_path / MANIFEST).write_text(json.dumps({"format_version": 3, "videos": [{"file": "a.mp4"}], **flag}))
    assert load_frame_indices(tmp_path, make_timed_env(action_repeat=2)) == list(range(0, 61, stride))


def test_load_for_env_array_uses_source_fps_or_agent_steps():
    frames, env = make_counter_frames(61), make_timed_env(action_repeat=2)
    assert load_frame_indices(frames, env) == list(range(61))
    assert load_frame_indices(ExpertVideos.load(frames, source_fps=60), env) == list(range(0, 61, 6))


def test_load_for_env_slow_video_reports_repeated_frames(tmp_path):
    write_mp4(tmp_path / "a.mp4", make_counter_frames(11), 5)
    with pytest.warns(UserWarning, match="frames repeat"):
        videos = load_for_env(tmp_path, make_timed_env())
    assert videos.repeats_frames and "source_fps=20" in videos.timing_description
    assert not load_for_env(tmp_path, make_timed_env(0.2)).repeats_frames


def test_load_for_env_wide_render_distorts_videos_alike(tmp_path):
    env = make_timed_env(render_size=(32, 64))
    observed = env.reset(seed=0)[0][-3:].transpose(1, 2, 0)
    write_mp4(tmp_path / "a.mp4", render_dot_episodes([5], (32, 64))[0], 20)
    vec_env = DummyVecEnv([lambda: env])
    vec_env.seed(0)
    assert np.array_equal(load_for_env(tmp_path, vec_env).episodes[0][0], observed)
    assert np.array_equal(vec_env.reset()[0, -3:].transpose(1, 2, 0), observed)  # the seed is still pending


@pytest.mark.parametrize("vec_env_class", [DummyVecEnv, pytest.param(SubprocVecEnv, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("build_env", "expected"),
    [
        (lambda: make_env("Pendulum-v1", action_repeat=2), StepTiming(10, 2, 30, 200)),
        (lambda: make_env("dot-reach", action_repeat=2, max_episode_steps=50), StepTiming(5, 2, 10, 100)),
        (lambda: gym.wrappers.RepeatAction(DotEnv(), 4), StepTiming(2.5, 4, 10, 40)),
    ],
)
def test_get_step_timing_any_vec_env_gives_true_rate(vec_env_class, build_env, expected):
    env = VecMonitor(vec_env_class([build_env]))
    try:
        assert get_step_timing(env) == expected
    finally:
        env.close()
