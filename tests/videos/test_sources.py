"""Directories, image files and arrays give the right episodes, or an error that names the cause."""

import json
import os

import numpy as np
import pytest
from PIL import Image
from video_support import assert_episodes, assert_loads_as, encode_video, load_for_env, make_frames

from claifo_sb3 import ExpertVideos, make_env, record
from claifo_sb3.videos.sources import MANIFEST
from claifo_sb3.videos.writing import write_mp4

EPISODES = [make_frames(np.arange(12) / 10 + start, 12, 16) for start in (0, 0.3, 0.6)]


def save_images(directory, get_name, episodes=EPISODES):
    for episode_index, frames in enumerate(episodes):
        for index, frame in enumerate(frames):
            path = directory / get_name(episode_index, index)
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(frame).save(path)


def make_stacks(frames, stack_size=3):
    """``(T, stack_size, H, W, C)``, padded as frame-stacking wrappers do."""
    return frames[(np.arange(len(frames))[:, None] + np.arange(1 - stack_size, 1)).clip(0)]


@pytest.mark.parametrize("suffix", ["png", "JPG"])
def test_load_image_directory_uses_natural_order_and_skips_stray_files(suffix, tmp_path):
    directory = tmp_path / "demo"
    directory.mkdir()
    for index, frame in enumerate(make_frames()):
        Image.fromarray(frame).save(directory / f"frame{index}.{suffix}", quality=95)
    for name in (".DS_Store", "Thumbs.db", "desktop.ini", f"._frame1.{suffix}", "notes.txt", "preview.png"):
        (directory / name).write_bytes(b"\0junk")
    for source in (tmp_path, directory, directory / f"*.{suffix}", tmp_path / "**"):
        assert_loads_as(source)
    (directory / f"frame7.{suffix}").write_bytes(b"")
    with pytest.raises(ValueError, match="frame7"):
        ExpertVideos.load(tmp_path)


@pytest.mark.parametrize(
    "template", ["ep{0}_frame{1}", "frame{1}_episode_{0}", "{0:03d}-{1:03d}", "{0}.{1}", "run{0}.{1:04d}", "{0}/{1}"]
)
def test_load_frame_files_of_several_episodes_separates_them(template, tmp_path):
    save_images(tmp_path, lambda episode, index: f"{template.format(episode, index)}.png")
    assert_episodes(ExpertVideos.load(tmp_path), EPISODES)


@pytest.mark.parametrize(
    "get_stem",
    [
        lambda index: round(index * 0.15, 2),
        lambda index: f"{index / 10:.1f}",
        lambda index: f"view_{index}",
        lambda index: f"{index / 4:g}",
        lambda index: f"t={1305031102.5 + index / 3:.6f}",
        lambda index: f"frame_{index}_{index * 0.07:.2f}",
        lambda index: f"2026-01-05_12-{(55 + index) // 60:02d}-{(55 + index) % 60:02d}",
        lambda index: f"{index:02d}_{'abcdefghijkl'[-index]}x",
    ],
)
def test_load_frame_files_named_by_time_gives_one_ordered_episode(get_stem, tmp_path):
    save_images(tmp_path, lambda _, index: f"{get_stem(index)}.png", EPISODES[:1])
    assert_episodes(ExpertVideos.load(tmp_path), EPISODES[:1])


@pytest.mark.parametrize("template", ["{}/{}.png", "{}_{}.png", "{1}_{0}.png"])
def test_load_depth_images_skips_them(template, tmp_path):
    save_images(tmp_path, lambda episode, index: template.format(("rgb", "depth", "mask")[episode], index))
    assert_episodes(ExpertVideos.load(tmp_path), EPISODES[:1])


@pytest.mark.parametrize("cameras", [("cam0", "cam1"), ("front", "wrist"), ("cam_high", "cam_left_wrist")])
@pytest.mark.parametrize("template", ["{camera}/ep{episode}.mp4", "ep{episode}_{camera}.mp4", "{episode}/{camera}.mp4"])
def test_load_video_files_of_two_cameras_requires_camera(template, cameras, tmp_path):
    for episode, frames in enumerate(EPISODES):
        for camera, view in zip(cameras, (frames[:, ::-1], frames), strict=True):
            path = tmp_path / template.format(camera=camera, episode=episode)
            path.parent.mkdir(exist_ok=True)
            write_mp4(path, view, 10)
    with pytest.raises(ValueError, match=f"several cameras: {', '.join(cameras)}"):
        ExpertVideos.load(tmp_path)
    assert_episodes(ExpertVideos.load(tmp_path, camera=cameras[1]), EPISODES)


@pytest.mark.parametrize("cameras", [("cam0", "cam1"), ("left", "right")])
def test_load_image_files_of_two_cameras_requires_camera(cameras, tmp_path):
    save_images(tmp_path, lambda episode, index: f"{cameras[episode]}_{index}.png", EPISODES[:2])
    with pytest.raises(ValueError, match=", ".join(cameras)):
        ExpertVideos.load(tmp_path)
    assert_episodes(ExpertVideos.load(tmp_path, camera=cameras[1]), EPISODES[1:2])


def test_load_second_camera_beside_unnamed_one_requires_camera(tmp_path):
    write_mp4(tmp_path / "ep0.mp4", EPISODES[0], 10)
    write_mp4(tmp_path / "ep0_wrist.mp4", EPISODES[1], 10)
    with pytest.raises(ValueError, match="several cameras: default, wrist"):
        ExpertVideos.load(tmp_path)
    assert_episodes(ExpertVideos.load(tmp_path, camera="default"), EPISODES[:1])


def test_load_names_with_incidental_camera_words_keeps_all(tmp_path):
    for name, frames in zip(("a_front_flip", "b_in_depth", "c_side_step"), EPISODES, strict=True):
        write_mp4(tmp_path / f"{name}.mp4", frames, 10)
    assert_episodes(ExpertVideos.load(tmp_path), EPISODES)
    with pytest.raises(ValueError, match="camera='front' has no effect"):
        ExpertVideos.load(tmp_path / "b_in_depth.mp4", camera="front")


@pytest.mark.parametrize(
    "convert",
    [
        lambda frames: frames / 255,
        lambda frames: frames.astype(np.float32),
        lambda frames: frames.astype(np.int64),
        lambda frames: frames.transpose(0, 3, 1, 2),
        lambda frames: np.concatenate([frames, np.full_like(frames[..., :1], 255)], -1),
        lambda frames: frames[None],
        make_stacks,
        lambda frames: make_stacks(frames)[None],
        lambda frames: make_stacks(frames).transpose(0, 1, 4, 2, 3),
        lambda frames: make_stacks(frames).transpose(0, 1, 4, 2, 3).reshape(20, 9, 48, 64),
        lambda frames: make_stacks(frames).transpose(0, 2, 3, 1, 4).reshape(20, 48, 64, 9),
    ],
)
def test_load_array_in_any_layout_gives_frames(convert, tmp_path):
    array = convert(make_frames())
    np.save(tmp_path / "a.npy", array)
    np.savez(tmp_path / "a.npz", frames=array, actions=np.zeros((20, 6)))
    for source in (array, tmp_path / "a.npy", [tmp_path / "a.npz"], list(make_frames())):
        assert_loads_as(source, tolerance=0)


@pytest.mark.parametrize("stack_size", [3, 4])
def test_load_grayscale_stacks_gives_grayscale_frames(stack_size):
    gray = make_frames()[..., 0]
    assert_loads_as(make_stacks(gray, stack_size), gray[..., None].repeat(3, -1), tolerance=0)


def test_load_overshooting_floats_clips_them():
    frames = make_frames().astype(int) * 3 // 2 - 65
    assert frames.max() > 255 and frames.min() < 0
    assert_loads_as(frames.clip(-5, 260) / 255, frames.clip(0, 255), tolerance=0)


def test_load_npz_reads_only_color_frames(tmp_path):
    extras = {
        "depth": np.ones((3, 12, 12, 16, 1)),
        "distance": np.ones((12, 12, 16)),
        "actions": -np.ones((3, 11, 16)),
        "next_obs": np.stack(EPISODES),
        "infos": np.array([{}, {}]),  # reading it would need pickle
    }
    np.savez(tmp_path / "a.npz", obs=np.stack(EPISODES), **extras)
    np.save(tmp_path / "actions.npy", np.zeros((11, 6)))
    assert_episodes(ExpertVideos.load(tmp_path), EPISODES)


def test_load_npz_with_numbered_keys_gives_episodes(tmp_path):
    np.savez(tmp_path / "a.npz", *EPISODES)
    assert_episodes(ExpertVideos.load(tmp_path), EPISODES)


@pytest.mark.parametrize("cameras", [("cam0", "cam1"), ("image", "hand_image")])
def test_load_npz_with_two_cameras_requires_camera(cameras, tmp_path):
    np.savez(tmp_path / "a.npz", **dict(zip(cameras, EPISODES, strict=False)))
    with pytest.raises(ValueError, match=", ".join(cameras)):
        ExpertVideos.load(tmp_path)
    assert_episodes(ExpertVideos.load(tmp_path, camera=cameras[1]), EPISODES[1:2])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (make_frames()[:1], "too short"),
        (make_frames() / 127 - 1, "Scale them"),
        (make_frames() / 80, "Scale them"),
        (make_frames() * np.nan, "Scale them"),
        (np.random.default_rng(0).random((5, 9, 16, 16)), "not clearly a video"),
        (np.zeros((2, 8, 9000, 3), np.uint8), "8192"),
        (np.broadcast_to(np.uint8(0), (6_000_000, 8, 8, 3)), "limit is 5,000,000"),
        ([], "Found no videos"),
        ("", "is empty"),
        ({"path": "videos", "source_fsp": 3}, "source_fps"),
        ({"camera": "front"}, "need a path"),
        ({"path": "videos", "source_fps": "30"}, "source_fps must be a number"),
        ({"path": "videos", "crop": [0, 0, 8]}, "crop must be"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_load_invalid_source_raises(source, message):
    with pytest.raises(ValueError, match=message):
        ExpertVideos.load(source)


def test_load_directory_with_invalid_file_names_it(tmp_path):
    encode_video(tmp_path / "good.mp4", make_frames())
    for content, message in ((b"", "bad.mp4 is empty"), (b"hello", "bad.mp4 is truncated, damaged or not a video")):
        (tmp_path / "bad.mp4").write_bytes(content)
        with pytest.raises(ValueError, match=message):
            ExpertVideos.load(tmp_path)
    (tmp_path / "bad.mp4").rename(tmp_path / "bad.mp4.part")
    with pytest.warns(UserWarning, match="bad.mp4.part"):
        ExpertVideos.load(tmp_path)
    (tmp_path / "bad.mp4.part").unlink()
    os.symlink("missing.mp4", tmp_path / "link.mp4")
    with pytest.raises(FileNotFoundError, match=r"link\.mp4 is a broken symbolic link"):
        ExpertVideos.load(tmp_path)
    np.save(tmp_path / "objects.npy", np.array([{}, {}]))
    with pytest.raises(ValueError, match=r"objects\.npy"):
        ExpertVideos.load(tmp_path / "objects.npy")
    (tmp_path / MANIFEST).write_text(json.dumps({"format_version": 99}))
    with pytest.raises(ValueError, match="Upgrade"):
        ExpertVideos.load(tmp_path)


def test_load_frames_that_change_size_raises(tmp_path):
    save_images(tmp_path, lambda _, index: f"{index}.png", [[*EPISODES[0][:2], make_frames()[0]]])
    with pytest.raises(ValueError, match="changes size at frame 2"):
        ExpertVideos.load(tmp_path)


def test_load_recording_with_missing_file_raises(tmp_path):
    record("dot-reach", tmp_path / "videos", episodes=3)
    (tmp_path / "videos/episode-0001.mp4").unlink()
    with pytest.raises(FileNotFoundError, match="lists 3 videos, and 1 are missing, starting with episode-0001"):
        ExpertVideos.load(tmp_path)
    assert len(ExpertVideos.load(tmp_path / "videos/*.mp4")) == 2


@pytest.mark.parametrize("preload_options", [None, {}, {"size": 24, "fps": 5}])
def test_source_reloads_same_frames(preload_options, in_tmp):
    encode_video(in_tmp / "a.mp4", make_frames(None, 120, 160))
    env, source = make_env("dot-reach"), {"path": ["a.mp4"], "source_fps": 20, "crop": (0, 10, 110, 110)}
    videos = load_for_env(source if preload_options is None else ExpertVideos.load(source, **preload_options), env)
    mapping = json.loads(json.dumps(videos.source))
    assert mapping["path"] == [str(in_tmp / "a.mp4")]
    assert len(videos.episodes[0]) == (6 if preload_options else 10)
    assert load_for_env(mapping, env).fingerprint() == load_for_env(videos, env).fingerprint() == videos.fingerprint()
    assert ExpertVideos.load(make_frames()).source is None
