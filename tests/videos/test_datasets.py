"""Datasets give their episodes. The archives in ``fixtures`` were written by each format's own library."""

import json
import shutil
import sys
from pathlib import Path

import cv2
import h5py
import numpy as np
import pytest
from dataset_writers import write_lerobot_dataset
from video_support import assert_episodes, load_for_env, render_dot_episodes

from claifo_sb3 import ExpertVideos, make_env

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures"
with np.load(FIXTURE_DIRECTORY / "frames.npz") as archive:
    FRONT = list(archive.values())
WRIST = [frames[:, ::-1] for frames in FRONT]
TWO_CAMERA_TOLERANCES = {
    "lerobot-v2-video": 4,
    "lerobot-v2-image": 0,
    "lerobot-v3-video": 4,
    "lerobot-v3-image": 0,
    "robomimic": 0,
    "minari-hdf5-jpeg": 4,
    "minari-parquet-raw": 0,
}
TOLERANCES = TWO_CAMERA_TOLERANCES | {"minari-hdf5-raw": 0, "minari-arrow-jpeg": 4}


def extract_fixture(name, directory):
    shutil.unpack_archive(FIXTURE_DIRECTORY / f"{name}.zip", directory / name)
    return directory / name


def get_front_camera(name):
    return "front" if name in TWO_CAMERA_TOLERANCES else None


def write_aloha_episodes(directory, is_compressed):
    """ALOHA's layout. It compresses RGB frames with ``cv2.imencode`` and pads them with zeros."""
    for index in range(len(FRONT)):
        with h5py.File(directory / f"episode_{index}.hdf5", "w") as file:
            file.attrs.update(sim=False, compress=is_compressed)
            file["action"] = file["observations/qpos"] = np.zeros((len(FRONT[index]), 14))
            file["observations/images/cam_high_depth"] = np.zeros(FRONT[index].shape[:3], np.uint16)
            for name, rows in (("cam_high", FRONT[index]), ("cam_left_wrist", WRIST[index])):
                if is_compressed:
                    jpegs = [cv2.imencode(".jpg", np.ascontiguousarray(frame))[1].ravel() for frame in rows]
                    rows = np.array([np.pad(jpeg, (0, max(map(len, jpegs)) - len(jpeg))) for jpeg in jpegs])
                file.create_dataset(f"observations/images/{name}", data=rows, chunks=(1, *rows.shape[1:]))


@pytest.mark.parametrize("name", TOLERANCES)
def test_load_dataset_gives_its_episodes(name, tmp_path):
    path, camera = extract_fixture(name, tmp_path), get_front_camera(name)
    for source in (path, tmp_path, tmp_path / "**"):
        assert_episodes(ExpertVideos.load(source, camera=camera), FRONT, TOLERANCES[name])
    expected = ExpertVideos.load(FRONT, 8, crop=(16, 0, 48, 48)).episodes
    assert_episodes(ExpertVideos.load(path, 8, camera=camera, crop=(16, 0, 48, 48)), expected, TOLERANCES[name])


@pytest.mark.parametrize("name", TWO_CAMERA_TOLERANCES)
def test_load_dataset_with_two_cameras_requires_camera(name, tmp_path):
    path = extract_fixture(name, tmp_path)
    with pytest.raises(ValueError, match=r"several cameras: \S*front\S*, \S*wrist\S*\. Select"):
        ExpertVideos.load(path)
    with pytest.raises(ValueError, match=r"camera='top' is not in .*front"):
        ExpertVideos.load(path, camera="top")
    assert_episodes(ExpertVideos.load(path, camera="wrist"), WRIST, TOLERANCES[name])


@pytest.mark.parametrize("name", [name for name in TOLERANCES if not name.startswith("minari")])
def test_load_dataset_takes_rate_from_metadata(name, tmp_path):
    videos = ExpertVideos.load(extract_fixture(name, tmp_path), fps=5, camera="front")
    assert_episodes(videos, [frames[::2] for frames in FRONT], TOLERANCES[name])


@pytest.mark.parametrize(("env_id", "stride"), [("Dot-v0", 2), ("claifo/dot-reach-v0", 1)])
def test_load_for_env_minari_dataset_follows_recorded_steps(env_id, stride, tmp_path):
    path = extract_fixture("minari-hdf5-raw", tmp_path) / "data/metadata.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"env_spec": json.dumps({"id": env_id})}))
    videos = load_for_env(tmp_path, make_env("dot-reach", size=64, action_repeat=2, frame_stack=2))
    assert_episodes(videos, [frames[::stride] for frames in FRONT])


@pytest.mark.parametrize("is_compressed", [False, True])
def test_load_aloha_directory_gives_rgb_episodes(is_compressed, tmp_path):
    write_aloha_episodes(tmp_path, is_compressed)
    (tmp_path / "episode_0_video.mp4").write_bytes(b"a preview of all cameras")
    with pytest.raises(ValueError, match=r"several cameras: cam_high, cam_left_wrist\. "):
        ExpertVideos.load(tmp_path)
    assert_episodes(ExpertVideos.load(tmp_path, camera="cam_left_wrist"), WRIST, 3 * is_compressed)


@pytest.mark.parametrize("name", ["robomimic", "minari-hdf5-jpeg"])
def test_load_hdf5_reads_only_selected_camera(name, tmp_path, monkeypatch):
    read_names, read = set(), h5py.Dataset.__getitem__
    monkeypatch.setattr(h5py.Dataset, "__getitem__", lambda self, key: read_names.add(self.name) or read(self, key))
    ExpertVideos.load(extract_fixture(name, tmp_path), camera="front")
    assert {tuple(name.split("/")[-2:]) for name in read_names} in (
        {("obs", "front_image")},
        {("observations", "front")},
    )


def test_load_robomimic_orders_demos_by_number(tmp_path):
    episodes = render_dot_episodes([3] * 12)
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        for index, frames in enumerate(episodes):
            file[f"data/demo_{index}/obs/agentview_image"] = frames
    assert_episodes(ExpertVideos.load(tmp_path), episodes)


@pytest.mark.parametrize(("key", "message"), [("data/demo_0/states", "no color images"), ("frames", "neither")])
def test_load_hdf5_without_known_images_raises(key, message, tmp_path):
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        file[key] = np.zeros((5, 3))
    with pytest.raises(ValueError, match=message):
        ExpertVideos.load(tmp_path)


@pytest.mark.parametrize("name", TOLERANCES)
def test_load_dataset_with_truncated_or_missing_data_raises(name, tmp_path):
    root = extract_fixture(name, tmp_path)
    pattern = "videos/**/*.mp4" if name.endswith("video") else "**/*.hdf5" if "hdf5" in name else "data/**/*.*"
    paths = [path for path in root.glob("*.hdf5" if name == "robomimic" else pattern) if path.suffix != ".json"]
    for path in paths:
        path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(ValueError, match="truncated"):
        ExpertVideos.load(root, camera=get_front_camera(name))
    for path in paths:
        path.unlink()
    with pytest.raises((ValueError, FileNotFoundError), match=r"missing|Found no videos"):
        ExpertVideos.load(root, camera=get_front_camera(name))


def test_load_lerobot_video_shorter_than_metadata_raises(tmp_path):
    root = write_lerobot_dataset(tmp_path / "full", {"front": FRONT}, 10)
    assert_episodes(ExpertVideos.load(root), FRONT)
    short_root = write_lerobot_dataset(tmp_path / "short", {"front": [*FRONT[:2], FRONT[2][:3]]}, 10)
    shutil.copytree(short_root / "videos", root / "videos", dirs_exist_ok=True)
    with pytest.raises(ValueError, match="has 3 of the 5 frames of episode 2"):
        ExpertVideos.load(root)


@pytest.mark.parametrize(
    ("name", "module", "extra"), [("robomimic", "h5py", "hdf5"), ("lerobot-v3-video", "pyarrow.parquet", "arrow")]
)
def test_load_dataset_without_dependency_names_extra(name, module, extra, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ModuleNotFoundError, match=f"`{extra}` extra"):
        ExpertVideos.load(extract_fixture(name, tmp_path), camera="front")
