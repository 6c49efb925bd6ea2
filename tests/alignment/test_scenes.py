"""Alignment on MuJoCo scenes. The same states are rendered in both appearances, for these assertions only."""

import functools
from dataclasses import replace

import numpy as np
import pytest
import torch
from claifo_sb3.wrappers import Appearance

from claifo_sb3 import ExpertVideos, make_env
from claifo_sb3.alignment import fit_alignment
from claifo_sb3.alignment.probe import collect_agent_frames
from claifo_sb3.buffers.frame_store import FrameStore
from claifo_sb3.common.vec_env import as_vec_env
from claifo_sb3.experts import record_episodes
from claifo_sb3.learner.flow import compute_coarse_flow

pytestmark = pytest.mark.slow

# From this camera the open door is large.
ENV_KWARGS = {
    "adroit-door": {
        "camera": {"lookat": (0.05, -0.05, 0.22), "distance": 0.95, "azimuth": 90, "elevation": -75},
        "size": 32,
    }
}


@functools.cache
def record_videos(task, appearance, count=1, **options):
    episodes = record_episodes(task, count, appearance, **ENV_KWARGS.get(task, {}), **options)
    return np.stack([episode.frames[::2] for episode in episodes])


@functools.cache
def probe_env(task, appearance):
    env = as_vec_env(make_env(task, appearance, **ENV_KWARGS.get(task, {})))
    env.seed(0)
    return collect_agent_frames(env, 0)


def align_videos(videos, task, appearance="stock"):
    """The first video after an alignment that must be accepted."""
    alignment = fit_alignment(list(videos), probe_env(task, appearance))
    assert alignment.accepted, alignment.reason
    return alignment(videos[0])


def compute_error(frames, expected):
    return np.abs(frames.astype(int) - expected).mean()


def find_moving_pixels(frames, min_level):
    return np.abs(frames - np.median(frames, 0)).max(-1) > min_level


def test_walker_full_one_video_suffices():
    videos, expected = record_videos("walker-walk", "full"), record_videos("walker-walk", "stock")[0]
    assert compute_error(align_videos(videos, "walker-walk"), expected) < 0.05 * compute_error(videos[0], expected)


def test_walker_full_missing_start_leaves_only_the_checkerboard_phase_open():
    videos, expected = record_videos("walker-walk", "full")[:, 100:], record_videos("walker-walk", "stock")[0, 100:]
    # Swapping the floor's colors equals moving the walker by one square, so no method can tell them apart.
    shifted = record_videos("walker-walk", Appearance(floor=((0.2, 0.3, 0.4), (0.1, 0.2, 0.3))))[0, 100:]
    aligned = align_videos(videos, "walker-walk")
    assert min(compute_error(aligned, each) for each in (expected, shifted)) < 0.08 * compute_error(videos[0], expected)


@pytest.mark.extended
def test_walker_light_floor_keeps_its_speed():
    videos, expected = record_videos("walker-walk", "bright"), record_videos("walker-walk", "dark")[0]
    aligned = align_videos(videos, "walker-walk", "dark")
    assert compute_error(aligned, expected) < 0.06 * compute_error(videos[0], expected)
    stores = (FrameStore.from_episodes([video], 3, False, torch.device("cpu")) for video in (aligned, expected))
    flow, expected_flow = (compute_coarse_flow(store.gather_stacks(np.arange(500))).mean(0) for store in stores)
    assert flow @ expected_flow / (expected_flow @ expected_flow) == pytest.approx(1, abs=0.1)


def test_walker_upside_down_is_restored():
    videos = record_videos("walker-walk", "stock", 6, max_episode_steps=24)
    np.testing.assert_array_equal(align_videos(videos[:, :, ::-1], "walker-walk"), videos[0])


@pytest.mark.extended
def test_cartpole_light_keeps_the_pole_in_unvisited_rows():
    videos, expected = record_videos("cartpole-swingup", "bright"), record_videos("cartpole-swingup", "dark")[0]
    aligned = align_videos(videos, "cartpole-swingup", "dark")
    pole = np.abs(expected[-1].astype(int) - expected[0]).sum(-1) > 40
    pole[14:] = False
    assert pole.sum() >= 4
    error_if_erased = compute_error(expected[0][pole], expected[-1][pole])
    assert compute_error(aligned[-1][pole], expected[-1][pole]) < 0.6 * error_if_erased


@pytest.mark.extended
def test_pen_light_preserves_low_contrast_foreground():
    videos, expected = record_videos("adroit-pen", "stock", 2), record_videos("adroit-pen", "light", 2)[0]
    aligned = align_videos(videos, "adroit-pen", "light")
    assert find_moving_pixels(aligned, 8)[find_moving_pixels(expected, 24)].mean() > 0.9


def test_door_matching_videos_with_unseen_states_are_unchanged():
    videos = record_videos("adroit-door", "stock", 4, max_episode_steps=40)
    np.testing.assert_array_equal(align_videos(videos, "adroit-door"), videos[0])


@pytest.mark.parametrize(("appearance", "max_error"), [("light", 8), ("color", 14)])
@pytest.mark.extended
def test_door_other_light_or_table_keeps_unseen_colors(appearance, max_error):
    expected = record_videos("adroit-door", appearance, 1, max_episode_steps=40)[0]
    aligned = align_videos(record_videos("adroit-door", "stock", 4, max_episode_steps=40), "adroit-door", appearance)
    moving = find_moving_pixels(expected, 12)
    assert compute_error(aligned[moving], expected[moving]) < max_error


def align_pendulum(appearance, **changes):
    frames, expected = (
        np.concatenate([episode.frames for episode in record_episodes("InvertedPendulum-v5", 6, each, "random")])
        for each in (appearance, "stock")
    )
    return fit_alignment([frames], replace(probe_env("InvertedPendulum-v5", "stock"), **changes)), frames, expected


def test_pendulum_of_few_pixels_is_not_taken_as_matching():
    alignment, frames, expected = align_pendulum(Appearance(colors={"cpole": (0.8, 0.3, 0.7)}))
    assert compute_error(alignment(frames), expected) < 0.5 * compute_error(frames, expected)


def test_pendulum_with_merged_colors_is_rejected_without_its_scene():
    """The cart and the pole share a color in the videos and not in the env."""
    alignment, _, _ = align_pendulum("body", scene=None)
    assert not alignment.accepted and "share a color" in alignment.reason


@pytest.mark.parametrize("task", ["HalfCheetah-v5", "Reacher-v5"])
def test_other_renderer_is_accepted_and_keeps_thin_parts(task):
    options = {"count": 2, "max_episode_steps": 50, "expert": "random"}
    videos = ExpertVideos.load(record_videos(task, "stock", size=192, shadows=True, **options), (48, 48)).episodes
    expected = record_videos(task, "stock", **options)[0]
    # The cheetah's pink shins and the reacher's blue arm.
    red, green, blue = np.moveaxis(expected.astype(int), -1, 0)
    parts = find_moving_pixels(expected, 24) & (np.abs(red - green) > 25) & (blue > 0.85 * green)
    assert parts.sum() > 100
    aligned = align_videos(videos, task)
    assert compute_error(aligned[parts], expected[parts]) < 1.05 * compute_error(videos[0][parts], expected[parts])


def test_reacher_target_of_the_floors_color_is_not_exchanged_with_the_arm():
    appearance = Appearance(-0.18, (0.51, 0.95, 0.14), ((0.95, 0.31, 0.42), (0.83, 0.41, 0.55)))
    videos, expected = (record_videos("reacher-easy", each, 12, max_episode_steps=20) for each in (appearance, "stock"))
    alignment = fit_alignment(list(videos), probe_env("reacher-easy", "stock"))
    aligned = np.stack([alignment(video) for video in videos])
    is_target = (expected[..., 0] > 200) & (expected[..., 0] > 1.7 * expected[..., 1])
    is_arm = expected[..., 1] > 180
    for pixels in (is_target, is_arm):
        assert compute_error(aligned[pixels], expected[pixels]) < 25
