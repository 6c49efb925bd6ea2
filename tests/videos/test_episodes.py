"""Files are split at resets, and videos that hold no usable episode are refused."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.vec_env import DummyVecEnv, VecVideoRecorder
from stable_baselines3.common.vec_env.base_vec_env import tile_images
from video_support import assert_episodes, load_for_env, make_frames, render_dot_episodes

from claifo_sb3 import ExpertVideos, make_env
from claifo_sb3.envs.dot import DotEnv, steer_to_goal
from claifo_sb3.experts import record_episodes
from claifo_sb3.videos.boundaries import BoundaryDetector
from claifo_sb3.videos.writing import write_mp4


def make_textured_frames(count, side=128):
    y, x = np.indices((side, side))
    image = np.stack([(x // 9 + y // 13) % 2 * 120 + 60, y * 200 // side, 220 - x * y % 97], -1).astype(np.uint8)
    return np.repeat(image[None], count, 0)


def record_with_vec_recorder(directory, env_count, size=32):
    env = VecVideoRecorder(DummyVecEnv([lambda: DotEnv(size=size)] * env_count), str(directory), lambda step: step == 0)
    env.seed(0)
    positions = env.reset()
    for _ in range(201):
        positions = env.step(steer_to_goal(positions))[0]
    env.close()


@pytest.mark.parametrize("crf", [None, 28])
@pytest.mark.parametrize("lengths", [[41] * 4, [7, 30, 6, 12, 20], [25, 25, 1]])
def test_load_joined_episodes_splits_them(lengths, crf, tmp_path):
    episodes = render_dot_episodes(lengths, 32)
    write_mp4(tmp_path / "a.mp4", np.concatenate(episodes), 10, crf)
    assert_episodes(ExpertVideos.load(tmp_path), [frames for frames in episodes if len(frames) > 1], 5 if crf else 0)


def test_load_joined_array_file_splits_but_array_does_not(tmp_path):
    episodes = render_dot_episodes([10, 15])
    np.save(tmp_path / "a.npy", np.concatenate(episodes))
    assert_episodes(ExpertVideos.load(tmp_path), episodes)
    assert len(ExpertVideos.load(np.concatenate(episodes))) == 1


def test_load_joined_episodes_resamples_each_from_its_start(tmp_path):
    episodes = render_dot_episodes([11, 14, 9])
    write_mp4(tmp_path / "a.mp4", np.concatenate(episodes), 10)
    assert_episodes(ExpertVideos.load(tmp_path, fps=5), [frames[::2] for frames in episodes])


@pytest.mark.parametrize(
    "frames",
    [
        make_frames(1 + np.sin(np.arange(60))),
        make_frames(np.arange(20) / 10).repeat(6, 0),
        make_frames(np.array([0] * 10 + [*np.arange(7) / 3] + [2] * 10)),
        np.where(np.arange(20)[:, None, None, None] == 9, 255, make_frames()).astype(np.uint8),
        np.stack([np.roll(make_textured_frames(1)[0], 17 * index, 1) for index in range(30)]),
    ],
    ids=["fast", "repeated frames", "sudden start and stop", "flash", "fast pan"],
)
def test_load_continuous_motion_gives_one_episode(frames, tmp_path):
    write_mp4(tmp_path / "a.mp4", frames, 10, crf=23)
    assert [len(episode) for episode in ExpertVideos.load(tmp_path).episodes] == [len(frames)]


@pytest.mark.slow
@pytest.mark.parametrize("task", ["walker-walk", "cheetah-run", "adroit-door"])
def test_load_simulator_recording_splits_at_resets_only(task, tmp_path):
    episodes = [episode.frames[:200] for episode in record_episodes(task, 3, max_episode_steps=100)]
    write_mp4(tmp_path / "a.mp4", np.concatenate(episodes), 30, crf=23)
    assert [len(frames) for frames in ExpertVideos.load(tmp_path).episodes] == [len(frames) for frames in episodes]


@given(st.integers(1, 30))
def test_boundary_detector_any_batch_length_gives_same_scores(batch_length):
    frames, whole, batched = np.concatenate(render_dot_episodes([12, 18])), BoundaryDetector(), BoundaryDetector()
    whole.add_frames(frames)
    for start in range(0, len(frames), batch_length):
        batched.add_frames(frames[start : start + batch_length])
    assert batched.compute_scores() == pytest.approx(whole.compute_scores(), rel=1e-3)


@pytest.mark.filterwarnings("ignore")
def test_load_for_env_record_video_output_keeps_simulator_steps(tmp_path):
    env = gym.wrappers.RecordVideo(DotEnv(size=32), tmp_path / "videos", disable_logger=True)
    position = env.reset(seed=0)[0]
    for _ in range(10):
        position = env.step(steer_to_goal(position))[0]
    env.close()
    videos = load_for_env(tmp_path, make_env("dot-reach", size=32, action_repeat=2))
    assert_episodes(videos, [render_dot_episodes([11], 32)[0][::2]], 5)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("size", [16, 32])
def test_load_for_env_vec_recorder_output_splits_episodes(size, tmp_path):
    record_with_vec_recorder(tmp_path, 1, size)
    assert [len(frames) for frames in load_for_env(tmp_path, make_env("dot-reach")).episodes] == [40] * 5


@pytest.mark.filterwarnings("ignore")
def test_load_vec_recorder_tiles_requires_crop(tmp_path):
    record_with_vec_recorder(tmp_path, 4)
    with pytest.raises(ValueError, match=r"2x2 tiles.*crop=\(0, 0, 32, 32\)"):
        ExpertVideos.load(tmp_path, 16)
    videos = ExpertVideos.load(tmp_path, crop=(0, 0, 32, 32))
    assert [frames.shape for frames in videos.episodes] == [(40, 32, 32, 3)] * 5


@pytest.mark.parametrize(("env_count", "grid"), [(2, "2x1"), (3, "2x2"), (6, "3x2"), (8, "3x3"), (16, "4x4")])
def test_load_renamed_tiles_raises(env_count, grid, tmp_path):
    steps = zip(*render_dot_episodes([20] * env_count, 24), strict=True)
    write_mp4(tmp_path / "a.mp4", [tile_images(frames) for frames in steps], 10, crf=23)
    with pytest.raises(ValueError, match=rf"{grid} tiles.*crop=\(0, 0, 24, 24\)"):
        ExpertVideos.load(tmp_path, 16)


def test_load_periodic_background_is_not_tiles(tmp_path):
    y, x = np.indices((64, 64))
    frames = np.tile(((y // 8 + x // 8) % 2 * 100 + 50).astype(np.uint8)[..., None], (20, 1, 1, 3))
    for index, frame in enumerate(frames):
        frame[20:26, 2 * index : 2 * index + 6] = (255, 0, 0)
    write_mp4(tmp_path / "a.mp4", frames, 10)
    assert_episodes(ExpertVideos.load(tmp_path), [frames])


@pytest.mark.parametrize("crf", [None, 23, 30])
def test_load_for_env_still_video_raises_but_small_object_loads(crf, tmp_path):
    frames, env = make_textured_frames(30, 192), make_env("dot-reach", size=48)
    sensor_noise = np.random.default_rng(0).integers(-3, 4, frames.shape) if crf else 0
    write_mp4(tmp_path / "still.mp4", (frames + sensor_noise).clip(0, 255).astype(np.uint8), 10, crf)
    with pytest.raises(ValueError, match=r"Nothing moves in .*still\.mp4"):
        load_for_env(tmp_path / "still.mp4", env)
    for index, frame in enumerate(frames):
        frame[40:44, 40 + index : 44 + index] = 255
    write_mp4(tmp_path / "moving.mp4", frames, 10, crf)
    assert len(load_for_env(tmp_path / "moving.mp4", env)) == 1


def test_load_for_env_still_array_among_others_raises():
    moving = render_dot_episodes([10])[0]
    with pytest.raises(ValueError, match="Nothing moves in expert video 1"):
        load_for_env([moving, moving[:1].repeat(10, 0)], make_env("dot-reach"))


def test_load_for_env_short_episode_is_dropped_only_within_a_file(tmp_path):
    episodes, env = render_dot_episodes([12, 12, 3]), make_env("dot-reach")
    write_mp4(tmp_path / "a.mp4", np.concatenate(episodes), 10)
    assert_episodes(load_for_env(tmp_path, env), episodes[:2])
    with pytest.raises(ValueError, match="expert video 2 is too short"):
        load_for_env(episodes, env)
