"""What a saved model holds, and what it must not."""

import json
import shutil
import zipfile
from pathlib import Path

import pytest
from support import ALGORITHMS, ROOT, make_tiny_model

from claifo_sb3 import CLAIfO, RewardModel, make_env, record
from claifo_sb3.common.files import CACHE_VARIABLE

pytestmark = pytest.mark.usefixtures("brief_alignment")


def read_data(path):
    return json.loads(zipfile.Path(path, "data").read_text())


def write_data(source, target, data):
    with zipfile.ZipFile(source) as original, zipfile.ZipFile(target, "w") as copy:
        for name in original.namelist():
            copy.writestr(name, json.dumps(data) if name == "data" else original.read(name))
    return target


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_builtin_attributes_are_all_in_schema(algorithm, tmp_path):
    make_tiny_model(algorithm).learn(48).save(tmp_path / "model.zip")
    data = read_data(tmp_path / "model.zip")
    assert data["_extra"] == {} and data["_excluded"] == []


def test_load_rejects_missing_and_unknown_keys(tmp_path):
    make_tiny_model().save(source := tmp_path / "model.zip")
    data = read_data(source)
    with pytest.raises(ValueError, match="unknown key 'discount'"):
        CLAIfO.load(write_data(source, tmp_path / "edited.zip", data | {"discount": 0.5}))
    del data["tau"]
    with pytest.raises(ValueError, match="lacks the key 'tau'"):
        CLAIfO.load(write_data(source, tmp_path / "edited.zip", data))


def test_user_attributes_round_trip_and_migrate(tmp_path):
    model = make_tiny_model()
    model.note = {"run": (1, 2)}
    model.save(tmp_path / "model")
    assert CLAIfO.load(tmp_path / "model").note == {"run": (1, 2)}
    source = ROOT / "tests/stored/v3/model.zip"
    assert CLAIfO.load(write_data(source, tmp_path / "v3.zip", read_data(source) | {"note": 7})).note == 7


@pytest.mark.slow
def test_saved_model_and_reward_hold_no_preview_or_absolute_path(tmp_path):
    record("dot-reach", tmp_path / "videos", 4, "full")
    options = {"augmentation": "auto", "tensorboard_log": tmp_path / "logs"}
    model = make_tiny_model(expert_videos=tmp_path / "videos", **options).learn(44)
    model.save(tmp_path / "model.zip")
    model.reward_model.save(tmp_path / "reward.zip")
    assert model.alignment.picture.size
    for cls, name in ((CLAIfO, "model.zip"), (RewardModel, "reward.zip")):
        assert tmp_path.name not in json.dumps(read_data(tmp_path / name))
        assert cls.load(tmp_path / name).alignment.picture.size == 0
    assert CLAIfO.load(tmp_path / "model.zip").tensorboard_log == str(tmp_path / "logs")


def test_videos_are_found_after_model_moves_or_project_moves(tmp_path, monkeypatch):
    record("dot-reach", tmp_path / "project/videos", 2)
    make_tiny_model(expert_videos=tmp_path / "project/videos").save(tmp_path / "project/runs/model.zip")
    shutil.copy(tmp_path / "project/runs/model.zip", tmp_path / "moved.zip")
    assert CLAIfO.load(tmp_path / "moved.zip").expert_videos == [str(tmp_path / "project/videos")]
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "another-machine"))
    (tmp_path / "project").rename(tmp_path / "copy")
    assert CLAIfO.load(tmp_path / "copy/runs/model.zip", make_env("dot-reach")).learn(48)._n_updates == 2


def test_relative_path_through_home_directory_is_not_stored(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "alice"))
    record("dot-reach", Path.home() / "videos", 2)
    make_tiny_model(expert_videos="~/videos").save(tmp_path / "shared/model.zip")
    assert "alice" not in json.dumps(read_data(tmp_path / "shared/model.zip"))
    assert CLAIfO.load(tmp_path / "shared/model.zip").expert_videos == [str(Path.home() / "videos")]
