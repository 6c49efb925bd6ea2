"""Exposure, framing and map selection, on a synthetic scene."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from claifo_sb3.alignment import Alignment, AlignmentConfig, fit_alignment
from claifo_sb3.alignment.color_map import ColorMap
from claifo_sb3.alignment.domains import group_by_domain
from claifo_sb3.alignment.exposure import estimate_gains, fit_exposure_reference
from claifo_sb3.alignment.initial_frames import InitialFrames
from claifo_sb3.alignment.patches import Patches

BRIEF = AlignmentConfig(steps_per_round=30, matching_rounds=8, background_rounds=6)


def compute_error(frames, expected):
    return np.abs(np.asarray(frames, int) - expected).mean()


def align_videos(videos, agent_frames, config=BRIEF):
    alignment = fit_alignment(list(videos), agent_frames, config=config)
    return alignment, np.stack([alignment(video) for video in videos])


def scale_videos(videos, gains):
    return (videos * gains).round().clip(0, 255).astype(np.uint8)


def test_alignment_released_fields_give_released_frames():
    stored = dict(np.load(Path(__file__).with_name("released_map.npz")))
    frames, expected, signature, residual = map(stored.pop, ("frames", "expected", "signature", "residual"))
    alignment = Alignment(True, "", np.empty(0), residual, [signature], [stored])
    np.testing.assert_allclose(alignment(frames), expected, atol=1)  # matrix products round differently by CPU
    assert compute_error(alignment(frames), expected) < 0.01 < compute_error(frames, expected)
    assert alignment._repr_png_() is None


@pytest.mark.slow
def test_fit_matching_videos_are_unchanged(videos, agent_frames):
    alignment, aligned = align_videos(videos, agent_frames)
    assert alignment.accepted and not alignment.get_problems()
    np.testing.assert_array_equal(aligned, videos)


@pytest.mark.parametrize(("axes", "name"), [(3, "mirrored"), (2, "upside down"), ((2, 3), "rotated by 180°")])
@pytest.mark.slow
def test_fit_flipped_videos_are_restored_exactly(videos, agent_frames, axes, name):
    alignment, aligned = align_videos(np.flip(videos, axes), agent_frames)
    assert alignment.checks["Framing"][0] == "CORRECTED" and f"are {name}." in alignment.checks["Framing"][1]
    np.testing.assert_array_equal(aligned, videos)


@pytest.mark.slow
@pytest.mark.parametrize("box", [(2, 4, 28, 30), (-3, -3, 35, 35), (3, 0, 35, 32)], ids=["zoom", "border", "shift"])
def test_fit_reframed_videos_are_warped_back(videos, agent_frames, box):
    def reframe(frame):
        return np.asarray(Image.fromarray(frame).crop(box).resize((32, 32), Image.Resampling.BICUBIC))

    reframed = np.array([[reframe(frame) for frame in video] for video in videos])
    alignment, aligned = align_videos(reframed, agent_frames)
    assert alignment.accepted
    assert compute_error(aligned, videos) < 0.35 * compute_error(reframed, videos)


@pytest.mark.slow
def test_fit_drifting_exposure_is_removed(videos, agent_frames):
    rng = np.random.default_rng(0)
    gains = np.linspace(1, rng.uniform(0.5, 0.8, (8, 3)), 24, axis=1)[:, :, None, None]
    drifting = scale_videos(videos, gains)
    alignment, aligned = align_videos(drifting, agent_frames)
    assert alignment.checks["Exposure"][0] == "CORRECTED"
    assert compute_error(aligned, videos) < 0.05 * compute_error(drifting, videos)


@pytest.mark.slow
def test_fit_drift_that_no_gain_explains_is_rejected(videos, agent_frames):
    changed = videos.copy()
    changed[:, 12:] = 255 - changed[:, 12:]
    alignment, aligned = align_videos(changed, agent_frames)
    assert not alignment.accepted or compute_error(aligned, videos) < 0.25 * compute_error(changed, videos)


def test_group_by_domain_exposures_share_one_domain(videos):
    exposures = scale_videos(videos, np.linspace(0.5, 1.2, 8).reshape(-1, 1, 1, 1, 1))
    domains = group_by_domain([*exposures, videos[0, ..., ::-1]], BRIEF)
    assert [len(domain.episodes) for domain in domains] == [8, 1]


def test_exposure_reference_moving_object_is_not_drift(videos):
    frames = np.concatenate(videos)
    frames[::2, :, :12] //= 2
    assert fit_exposure_reference(frames, BRIEF) is None


@given(st.lists(st.floats(0.4, 1.2), min_size=3, max_size=3), st.integers(0, 30))
def test_estimate_gains_ignores_occluded_pixels(gains, occluded_count):
    reference = np.random.default_rng(0).uniform(40, 200, (100, 3))
    colors = (reference * gains).round()
    colors[:occluded_count] = 5
    np.testing.assert_allclose(estimate_gains(colors[None], reference)[0], gains, atol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("color", [(30, 200, 60), (210, 120, 40)], ids=["ball", "robot"])
def test_fit_map_that_erases_an_object_is_not_applied(videos, agent_frames, monkeypatch, color):
    background = np.median(agent_frames.moving, 0).astype(np.uint8)
    background[13:18, 12:17] = background[0, 0]

    def recolor_with_erasure(color_map, frames):
        if getattr(color_map, "erases", False):
            frames = frames[..., ::-1]
            return np.where((frames == color).all(-1, keepdims=True), background, frames)
        return frames

    def fit_erasing_map(problem, use_rarity=False):
        color_map = ColorMap((32, 32))
        color_map.erases = True
        return color_map

    monkeypatch.setattr(ColorMap, "recolor", recolor_with_erasure)
    monkeypatch.setattr("claifo_sb3.alignment.selection.fit_by_matching", fit_erasing_map)
    alignment, aligned = align_videos(videos[..., ::-1], agent_frames)
    assert not alignment.accepted and "the best recoloring would" in alignment.reason
    np.testing.assert_array_equal(aligned, videos[..., ::-1])


@pytest.mark.slow
def test_stored_fields_omit_the_expert_at_rest(videos, agent_frames):
    resting = videos[:1, [0, 1, *[-1] * 22]]
    alignment, aligned = align_videos(scale_videos(resting, 0.7), agent_frames)
    is_robot = (resting[0, -1] == (210, 120, 40)).all(-1) & (resting[0, 0] != (210, 120, 40)).any(-1)
    assert is_robot.sum() > 10 and compute_error(aligned[0, -1][is_robot], resting[0, -1][is_robot]) < 2
    assert not alignment.maps[0]["plate"][is_robot].any() and not alignment.maps[0]["touch_up"][is_robot].any()


@pytest.mark.slow
def test_alignment_other_frame_size_is_refused(videos, agent_frames):
    alignment = fit_alignment(list(videos[:, :, ::-1]), agent_frames)
    with pytest.raises(ValueError, match=r"for frames of \(32, 32, 3\)"):
        alignment(videos[0, :, :16])


@pytest.mark.parametrize("video_indices", [[0, 0, 0], [0, 1, 2]], ids=["shuffled", "nothing static"])
def test_illumination_unexplained_difference_gives_no_batch(video_indices):
    rng, mask = np.random.default_rng(0), np.ones((32, 32), bool)
    frames = rng.integers(200, size=(4, 32, 32, 3), dtype=np.uint8)
    initial_frames = InitialFrames(frames[video_indices], frames[[3, 3]], mask, BRIEF)
    assert initial_frames.build_illumination_batch(Patches(frames, 8, rng, mask), rng) is None


@pytest.mark.parametrize(
    ("background", "robot", "column", "expected"),
    [(60, 120, 0, True), (200, 120, 0, False), (60, 30, 0, False), (60, 120, 8, False)],
    ids=["background", "nothing", "robot too", "camera too"],
)
def test_initial_frames_detect_background_only_change(background, robot, column, expected):
    def render_frame(background, robot, column):
        frame = np.full((16, 16, 3), background, np.uint8)
        frame[4:12, column : column + 4] = robot
        return frame

    frames = np.stack([render_frame(200, 120, step) for step in range(12)])
    resets, mask = render_frame(background, robot, column)[None], np.ones((16, 16), bool)
    assert InitialFrames(frames[:1], resets, mask, BRIEF).differs_only_in_background(frames) is expected
