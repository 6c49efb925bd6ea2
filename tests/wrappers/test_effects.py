import copy

import gymnasium as gym
import numpy as np
import pytest
from claifo_sb3.wrappers.frame_mismatch import FRAME_EFFECTS
from PIL import Image

from claifo_sb3 import make_env, wrappers
from claifo_sb3.envs import make_rendered_env
from claifo_sb3.envs.dot import DotEnv
from claifo_sb3.experts import record_episodes
from claifo_sb3.videos.writing import write_mp4

GRAY, MAGENTA = 100, (255, 0, 255)


class StillEnv(gym.Env):
    """A gray 40x60 frame with a white 4x4 square centered at row 10, column 40. It is also the observation."""

    render_mode, dt = "rgb_array", 0.1
    observation_space, action_space = gym.spaces.Box(0, 255, (40, 60, 3), np.uint8), gym.spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        return self.render(), {}

    def step(self, action):
        return self.render(), 0.0, False, False, {}

    def render(self):
        frame = np.full((40, 60, 3), GRAY, np.uint8)
        frame[8:12, 38:42] = 255
        return frame


def collect_frames(env, seed=0, step_count=20):
    return np.array([env.reset(seed=seed)[0], *(env.step(0)[0] for _ in range(step_count))])


def locate_square(frame):
    weights = (frame[..., 0].astype(float) - GRAY).clip(0)
    return ((np.indices(weights.shape) + 0.5) * weights).sum((1, 2)) / weights.sum()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"mirror": True}, (10, 20)),
        ({"zoom": 1.5}, (5, 45)),
        ({"shift": (0.1, 0.25)}, (20, 46)),
        ({"roll": 90}, (10, 20)),
        ({"roll": -90}, (30, 40)),
        ({"border": 0.25}, (15, 35)),
        ({"crop": (0, 0.5, 0.5, 0.5)}, (20, 20)),
        ({"mirror": True, "zoom": 1.5, "shift": (0.1, 0)}, (5, 21)),
    ],
    ids=str,
)
def test_framing_moves_object_to_expected_position(arguments, expected):
    frame, _ = wrappers.Framing(StillEnv(), **arguments).reset()
    assert locate_square(frame) == pytest.approx(expected, abs=0.1)


def test_letterbox_covers_only_top_and_bottom_rows():
    frame, _ = wrappers.Framing(StillEnv(), letterbox=0.1, fill=(1, 0, 1)).reset()
    assert (frame[:4] == MAGENTA).all() and (frame[-4:] == MAGENTA).all()
    np.testing.assert_array_equal(frame[4:-4], StillEnv().render()[4:-4])


def test_camera_shake_is_smooth_and_bounded_without_black_edges():
    frames = collect_frames(wrappers.CameraShake(StillEnv(), shift=0.1, roll=0, period=3), step_count=60)
    offsets = (np.array([locate_square(frame) for frame in frames]) - (10, 40)) / (40, 60)
    assert 0.03 < np.abs(offsets).max() <= 0.101 and np.abs(np.diff(offsets, axis=0)).max() < 0.035
    assert frames.min() >= GRAY - 1


def test_exposure_drift_is_smooth_and_bounded():
    gains = collect_frames(wrappers.ExposureDrift(StillEnv(), 0.2, 0.1), step_count=80)[:, 0, 0] / GRAY
    assert 0.05 < np.abs(gains[:, 1] - 1).max() <= 0.21 and np.abs(np.diff(gains[:, 1])).max() < 0.06
    assert 0.02 < np.abs(gains[:, 0] / gains[:, 1] - 1).max() <= 0.11


@pytest.mark.parametrize(("position", "unchanged_rows"), [("top", slice(14, None)), ("bottom", slice(26))])
def test_caption_changes_only_its_rows_and_follows_time(position, unchanged_rows):
    frames = collect_frames(wrappers.Caption(StillEnv(), position=position), step_count=1)
    assert (frames[:, unchanged_rows] == StillEnv().render()[unchanged_rows]).all()
    assert not np.array_equal(*frames)


def test_background_from_photo_keeps_foreground(tmp_path):
    Image.new("P", (90, 30), MAGENTA).save(tmp_path / "photo.png")
    frame, _ = wrappers.Background(StillEnv(), tmp_path / "photo.png").reset()
    assert (frame[8:12, 38:42] == 255).all() and (frame == MAGENTA).all(2).sum() == 40 * 60 - 16


@pytest.mark.parametrize("speed", [0, 1, 2])
def test_background_video_plays_in_simulated_time(tmp_path, speed):
    write_mp4(tmp_path / "ramp.mp4", [np.full((8, 8, 3), level, np.uint8) for level in range(200)], fps=20)
    levels = collect_frames(wrappers.Background(StillEnv(), tmp_path / "ramp.mp4", speed=speed))[:, 0, 0, 0]
    assert np.median(np.abs(np.diff(levels.astype(int)))) == 2 * speed


@pytest.mark.parametrize("renderer", ["auto", pytest.param("warp", marks=pytest.mark.slow)])
def test_background_in_mujoco_scene_replaces_floor_but_not_robot(renderer):
    background = {"source": np.full((4, 4, 3), MAGENTA, np.uint8), "floor": True}
    frames = []
    for kwargs in ({}, {"frame_mismatch": {"background": background}}, {"appearance": {"body": (0, 1, 0)}}):
        with make_rendered_env("HalfCheetah-v5", size=64, renderer=renderer, **kwargs) as env:
            env.reset(seed=0)
            frames.append(env.render().astype(int))
    stock, replaced, recolored = frames
    is_robot = (stock != recolored).any(2)
    assert (replaced[~is_robot] == MAGENTA).all(1).mean() > 0.98
    assert (replaced[is_robot] == stock[is_robot]).all(1).mean() > 0.4


@pytest.mark.parametrize("name", sorted(set(FRAME_EFFECTS) - {"framing", "caption"}))
def test_random_effect_follows_seed_and_differs_between_episodes(name):
    env = wrappers.apply_frame_mismatch(StillEnv(), name)
    first = collect_frames(env)
    np.testing.assert_array_equal(env.render(), first[-1])
    assert not np.array_equal(first[0], first[-1]) and not np.array_equal(collect_frames(env, None), first)
    np.testing.assert_array_equal(collect_frames(env), first)


def test_effects_keep_env_rng_and_restore_from_one_generator():
    env = make_env("dot-reach", frame_mismatch=["background", "blur", "camera_shake"], sensors=[0, 1])
    plain = DotEnv()
    env.reset(seed=0), plain.reset(seed=0)
    generators = {name: copy.deepcopy(env.get_wrapper_attr(name)) for name in ("np_random", "look_random")}
    expected, _ = env.reset()
    np.testing.assert_array_equal(expected["sensors"], plain.reset()[0])
    for name, generator in generators.items():
        env.set_wrapper_attr(name, generator)
    np.testing.assert_array_equal(env.reset()[0]["pixels"], expected["pixels"])


def test_record_applies_frame_effects():
    plain, mirrored = (
        next(record_episodes("dot-reach", 1, frame_mismatch=mismatch)).frames
        for mismatch in (None, [{"framing": {"mirror": True}}])
    )
    np.testing.assert_array_equal(mirrored, plain[:, :, ::-1])


@pytest.mark.parametrize(
    ("mismatch", "message"),
    [
        ("shake", "also takes background, camera_shake"),
        ({"blur": {}}, "Unknown frame effect 'blur'"),
        ("framing", "changes nothing"),
        ({"framing": {"zom": 2}}, "any of crop, mirror, zoom"),
        ({"framing": {"zoom": 0}}, "zoom must be a number from"),
        ({"framing": {"crop": [0.5, 0, 0.6, 1]}}, "leaves the frame"),
        ({"framing": {"shift": 0.1}}, "shift must be 2 numbers"),
        ({"caption": {"text": "{name}"}}, "only fields"),
        ({"background": {"source": __file__}}, "not a readable image or video"),
        ({"background": {"source": np.zeros((4, 4, 3))}}, "uint8"),
        ({"background": {"key_color": [1, 0, 1]}}, "No background is visible"),
        ({"background": {"floor": True}}, "needs a MuJoCo env"),
    ],
)
def test_invalid_frame_effect_names_cause(mismatch, message):
    with pytest.raises(ValueError, match=message):
        make_env("dot-reach", frame_mismatch=mismatch).reset()


def test_background_after_framing_in_mujoco_scene_raises():
    with pytest.raises(ValueError, match="before Framing"):
        make_env("Hopper-v5", frame_mismatch=["camera_shake", "background"])
