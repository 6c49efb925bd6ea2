"""Alignment by renders of the env's own scene. Both appearances of a state are rendered for these assertions only."""

import functools
from dataclasses import replace

import numpy as np
import pytest
from claifo_sb3.wrappers import Appearance
from matplotlib import cbook
from PIL import Image
from stable_baselines3.common.vec_env import SubprocVecEnv

from claifo_sb3 import make_env
from claifo_sb3.alignment import fit_alignment, probe
from claifo_sb3.alignment.scene_renders import find_scene
from claifo_sb3.common.vec_env import as_vec_env
from claifo_sb3.envs.tasks import get_default_action_repeat
from claifo_sb3.experts import record_episodes

pytestmark = pytest.mark.slow
WALKER = "walker-walk"


def record_videos(task, appearance="stock", **options):
    episodes = record_episodes(task, 6, appearance, max_episode_steps=30, **options)
    return np.stack([episode.frames[:: get_default_action_repeat(task)] for episode in episodes])


def probe_env(env):
    env = as_vec_env(env)
    env.seed(0)
    return probe.collect_agent_frames(env, 0)


@functools.cache
def probe_task(task):
    return probe_env(make_env(task))


def align_videos(videos, task):
    alignment = fit_alignment(list(videos), probe_task(task))
    assert alignment.accepted and not alignment.get_problems(), (alignment.reason, alignment.checks)
    return alignment, np.stack(list(map(alignment, videos)))


def compute_error(frames, expected):
    return np.abs(frames.astype(int) - expected).mean()


@pytest.fixture
def short_probe(monkeypatch):
    monkeypatch.setattr(probe, "PROBE_RESETS", 4)


@pytest.mark.parametrize(
    ("options", "has_scene"),
    [
        ({}, True),
        ({"renderer": "warp", "appearance": {"camera_turn": 20}}, True),
        ({"frame_mismatch": [{"framing": {"mirror": True}}]}, False),
        ({"grayscale": True}, False),
        ({"appearance": "random"}, False),
    ],
    ids=["stock", "turned with warp", "mirrored", "grayscale", "random"],
)
def test_scene_is_used_only_if_it_gives_the_observed_frames(options, has_scene, short_probe):
    assert (find_scene(probe_env(make_env("reacher-easy", **options))) is not None) == has_scene


def test_scene_reaches_the_main_process_from_workers(short_probe):
    env = SubprocVecEnv([functools.partial(make_env, "InvertedPendulum-v5")] * 2)
    agent_frames = probe_env(env)
    env.close()
    assert len(find_scene(agent_frames).episodes) == 4


@pytest.mark.parametrize("renderer", ["auto", "warp"])
def test_parts_and_background_of_a_pose(renderer, short_probe):
    scene = probe_env(make_env("reacher-easy", renderer=renderer)).scene
    poses, size = [episode[0] for episode in scene.episodes], (32, 32)
    parts, is_moving = scene.renderer.group_labels(poses)
    frame, labels = (scene.renderer.render_samples(poses[0], size, labels=labels) for labels in (False, True))
    is_target = frame[..., 0].astype(int) - frame[..., 1] > 90
    assert is_target.sum() > 4 and is_moving[parts[labels]][is_target].mean() > 0.8  # placed anew by each reset
    assert is_moving[parts[labels]].mean() < 0.1
    is_arm = (frame[..., 1].astype(int) > frame[..., 2] + 15) & (frame[..., 0] > 120)
    background = scene.renderer.render_background(poses[0], size)
    assert is_arm.any() and (background[is_arm][:, 0] < frame[is_arm][:, 0]).mean() > 0.8


def test_walker_turned_camera_is_measured_and_undone():
    videos, expected = (
        record_videos(WALKER, each) for each in (replace(Appearance.of("full"), camera_turn=15), "stock")
    )
    alignment, aligned = align_videos(videos, WALKER)
    assert any(f"turned by {degrees}°" in alignment.checks["Framing"][1] for degrees in range(13, 18))
    robot = expected[..., 0] > 100
    assert compute_error(aligned[robot], expected[robot]) < 0.5 * compute_error(videos[robot], expected[robot])
    assert compute_error(aligned, expected) < 0.1 * compute_error(videos, expected)


def test_walker_background_is_removed_and_not_stored():
    picture = np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype=np.uint8)
    videos = record_videos(WALKER, frame_mismatch=[{"background": {"source": picture}}])
    expected = record_videos(WALKER)
    alignment, aligned = align_videos(videos, WALKER)
    assert compute_error(aligned, expected) < 0.1 * compute_error(videos, expected)
    assert (aligned[..., 0] > 80)[expected[..., 0] > 150].mean() > 0.95
    sky = np.median(videos[:, :, :10], (0, 1))
    images = [array for array in alignment.maps[0].values() if array.shape == (32, 32, 3)]
    assert images and all(compute_error(image[:10], sky) > 20 for image in images)


@pytest.mark.extended
def test_walker_moving_background_is_removed():
    videos, expected = record_videos(WALKER, frame_mismatch=["background"]), record_videos(WALKER)
    alignment, aligned = align_videos(videos, WALKER)
    assert len(alignment.maps) == 1 and compute_error(aligned, expected) < 0.1 * compute_error(videos, expected)
    assert ((aligned[..., 0] > 80) & (expected[..., 0] > 150)).sum() > 0.9 * (expected[..., 0] > 150).sum()


@pytest.mark.extended
def test_open_drawer_in_the_robots_color_gets_its_own():
    task = "metaworld-drawer-open"
    expected = record_videos(task)[:, -1].astype(int)
    aligned = align_videos(record_videos(task, "full"), task)[1][:, -1].astype(int)
    green = expected[..., 1] > expected[..., 0] + 25
    assert (aligned[..., 1] > aligned[..., 0])[green].mean() > 0.9


@pytest.mark.extended
def test_nearly_symmetric_scene_is_unmirrored():
    videos = record_videos("Hopper-v5")
    np.testing.assert_array_equal(align_videos(videos[:, :, :, ::-1], "Hopper-v5")[1], videos)


@pytest.mark.extended
def test_another_robot_is_not_taken_for_a_moved_camera():
    alignment = fit_alignment(list(record_videos("HalfCheetah-v5", size=32)), probe_task(WALKER))
    assert alignment.get_problems()


def test_small_goal_survives_the_removal_of_a_photograph():
    task, photograph = "fetch-push", Image.open(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
    expected, background = record_videos(task).astype(int), np.median(probe_task(task).moving, 0)
    is_static = (np.abs(probe_task(task).moving - background).max(-1) < 8).mean(0) > 0.8
    is_replaced = is_static & (np.abs(expected - background).max(-1) < 8)
    videos = np.where(is_replaced[..., None], np.asarray(photograph.resize((48, 48))), expected)
    aligned = align_videos(videos.astype(np.uint8), task)[1].astype(int)
    is_goal = expected[..., 0] > expected[..., 1] + 150
    assert is_goal.any() and (aligned[..., 0] > aligned[..., 1] + 80)[is_goal].mean() > 0.8
