import base64
import io
import json
import multiprocessing
import pickle
import resource
import signal
import time
import zipfile

import numpy as np
import pytest
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.noise import OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.utils import LinearSchedule
from support import (
    ALGORITHMS,
    ROOT,
    flatten_weights,
    get_video_arguments,
    make_tiny_model,
    record_dot_videos,
    run_python,
)

from claifo_sb3 import CLAIfO, ContrastiveExtractor, LAIfO, make_env, record
from claifo_sb3.common.files import FORMAT_VERSION
from claifo_sb3.learner.policy import CLAIfOPolicy

pytestmark = pytest.mark.usefixtures("brief_alignment")
STORED = ROOT / "tests/stored/v1"


def get_observations():
    return np.stack([make_env("dot-reach").reset(seed=seed)[0] for seed in range(4)])


def write_edited_archive(source, target, **changes):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            content = old.read(name)
            new.writestr(
                name, json.dumps(json.loads(content) | changes) if name == "data" else changes.pop(name, content)
            )
    return target


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_models_policies_parameters_and_replay_round_trip(algorithm, tmp_path):
    noise = OrnsteinUhlenbeckActionNoise(np.zeros(2), np.ones(2))
    model = make_tiny_model(algorithm, learning_rate=LinearSchedule(1e-3, 1e-4, 1), action_noise=noise).learn(80)
    expected = model.predict(get_observations())[0]
    model.save(tmp_path / "model")
    model.save(stream := io.BytesIO())
    model.save_replay_buffer(tmp_path / "replay")
    model.policy.save(tmp_path / "policy")
    np.testing.assert_array_equal(CLAIfOPolicy.load(tmp_path / "policy").predict(get_observations())[0], expected)

    for source in (tmp_path / "model", str(tmp_path / "model.zip"), stream):
        np.testing.assert_array_equal(algorithm.load(source).predict(get_observations())[0], expected)
    fresh = make_tiny_model(algorithm, seed=5)
    fresh.set_parameters(str(tmp_path / "model"))
    assert torch.equal(flatten_weights(fresh), flatten_weights(model))
    loaded = algorithm.load(
        tmp_path / "model", make_vec_env(lambda: make_env("dot-reach"), 2), **get_video_arguments(algorithm)
    )
    loaded.load_replay_buffer(tmp_path / "replay")
    assert loaded.replay_buffer.size() == 80
    assert loaded.learn(16, reset_num_timesteps=False)._n_updates > model._n_updates


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_exclude_include_and_keywords(algorithm, tmp_path):
    model = make_tiny_model(algorithm, tau=0.5)
    model.save(tmp_path / "a", exclude=["tau"])
    model.save(tmp_path / "b", exclude=["tau"], include=["tau"])
    assert algorithm.load(tmp_path / "a").tau != 0.5 == algorithm.load(tmp_path / "b").tau
    assert algorithm.load(tmp_path / "b", gamma=0.7, custom_objects={"tau": 0.25}).tau == 0.25
    with pytest.raises(ValueError, match="Did you mean 'gamma'"):
        algorithm.load(tmp_path / "b", gama=0.7)


@pytest.mark.parametrize(
    ("algorithm", "envs", "options"),
    [*((algorithm, 1, {}) for algorithm in ALGORITHMS), (CLAIfO, 2, {"augmentation": "auto", "buffer_size": 100})],
)
@pytest.mark.slow
def test_resumed_run_matches_uninterrupted_run(algorithm, envs, options, tmp_path):
    def env():
        return make_vec_env(lambda: make_env("dot-reach", frame_mismatch="exposure"), envs)

    straight = make_tiny_model(algorithm, env(), **options).learn(200 * envs)
    model = make_tiny_model(algorithm, env(), **options)
    for steps in (80, 40, 80):
        model.learn(steps * envs, reset_num_timesteps=False).save_checkpoint(tmp_path / "run")
        torch.rand(3)
        model = algorithm.load(tmp_path / "run", env(), **get_video_arguments(algorithm))
    assert torch.equal(flatten_weights(model), flatten_weights(straight))


@pytest.mark.slow
def test_saved_model_references_videos_without_storing_them(tmp_path):
    record("dot-reach", tmp_path / "videos", 2)
    make_tiny_model(expert_videos=tmp_path / "videos").learn(60).save(tmp_path / "by-path")
    assert CLAIfO.load(tmp_path / "by-path", make_env("dot-reach")).learn(60).reward_learner.dataset.video_count == 2
    for count in (2, 200):
        make_tiny_model(expert_videos=record_dot_videos()[:2] * (count // 2), augmentation="auto").learn(60).save(
            tmp_path / str(count)
        )
    assert abs((tmp_path / "2.zip").stat().st_size - (tmp_path / "200.zip").stat().st_size) < 10_000
    with pytest.raises(ValueError, match="needs expert_videos"):
        CLAIfO.load(tmp_path / "2", make_env("dot-reach")).learn(10)


@pytest.mark.slow
def test_predict_needs_no_videos_env_or_simulator():
    run_python(
        f"""
import sys
sys.modules.update(mujoco=None, dm_control=None, shimmy=None, warp=None)
from claifo_sb3 import CLAIfO
model = CLAIfO.load({str(STORED / "model.zip")!r})
assert model.predict(model.observation_space.sample())[0].shape == (2,) and model.replay_buffer is None
"""
    )


class CustomExtractor(ContrastiveExtractor):
    pass


def test_load_requires_custom_classes_in_custom_objects(tmp_path):
    policy_kwargs = {"features_extractor_class": CustomExtractor}
    make_tiny_model(policy_kwargs=policy_kwargs).save(tmp_path / "model")
    with pytest.raises(ValueError, match=r"custom_objects=.'CustomExtractor'"):
        CLAIfO.load(tmp_path / "model")
    for objects in ({"CustomExtractor": CustomExtractor}, {"policy_kwargs": policy_kwargs}):
        assert type(CLAIfO.load(tmp_path / "model", custom_objects=objects).policy.encoder.extractor) is CustomExtractor


def test_load_executes_no_embedded_code(tmp_path):
    class Planted:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    torch.save(Planted(), buffer := io.BytesIO())
    as_sb3_would = {":serialized:": base64.b64encode(pickle.dumps(Planted())).decode()}
    for changes in (
        {"learning_rate": as_sb3_would},
        {"policy_class": {":kind:": "class", "value": "os.system"}},
        {"_setup_model": 1},
    ):
        with pytest.raises(ValueError):
            CLAIfO.load(write_edited_archive(STORED / "model.zip", tmp_path / "bad.zip", **changes))
    with zipfile.ZipFile(write_edited_archive(STORED / "model.zip", tmp_path / "bad.zip"), "a") as archive:
        archive.writestr("extra.pth", buffer.getvalue())
    with pytest.raises(ValueError, match="more than weights"):
        CLAIfO.load(tmp_path / "bad.zip")
    assert not (tmp_path / "ran").exists()


def test_load_of_invalid_file_names_cause(tmp_path):
    with pytest.raises(ValueError, match=rf"format version {FORMAT_VERSION + 1}.*Upgrade"):
        CLAIfO.load(
            write_edited_archive(STORED / "checkpoint.zip", tmp_path / "new.zip", format_version=FORMAT_VERSION + 1)
        )
    with pytest.raises(ValueError, match="holds a CLAIfO, not a LAIfO"):
        LAIfO.load(STORED / "model.zip")
    (tmp_path / "cut.zip").write_bytes((STORED / "model.zip").read_bytes()[:5000])
    with pytest.raises(ValueError, match="truncated"):
        CLAIfO.load(tmp_path / "cut.zip")


def save_forever(model, path):
    while True:
        model.save_checkpoint(path)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.slow
def test_checkpoint_stays_valid_after_sigkill(tmp_path):
    model, rng, interrupted = make_tiny_model().learn(200), np.random.default_rng(0), 0
    model.save_checkpoint(tmp_path / "run.zip")
    for _ in range(50):
        saver = multiprocessing.get_context("fork").Process(target=save_forever, args=(model, tmp_path / "run.zip"))
        saver.start()
        time.sleep(rng.uniform(0.02, 0.12))
        saver.kill()
        saver.join()
        assert saver.exitcode == -signal.SIGKILL
        interrupted += any(tmp_path.glob(f".*{saver.pid}.partial"))
        loaded = CLAIfO.load(tmp_path / "run.zip", make_env("dot-reach"))
        assert torch.equal(flatten_weights(loaded), flatten_weights(model)) and loaded.replay_buffer.size() == 200
    assert interrupted
    model.save_checkpoint(tmp_path / "run.zip")
    assert [path.name for path in tmp_path.iterdir()] == ["run.zip"]


def test_checkpoint_stays_valid_on_full_disk(tmp_path):
    model = make_tiny_model().learn(60)
    model.save_checkpoint(tmp_path / "run.zip")
    model.learn(20, reset_num_timesteps=False)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        resource.setrlimit(resource.RLIMIT_FSIZE, ((tmp_path / "run.zip").stat().st_size // 2, limits[1]))
        with pytest.raises(OSError):
            model.save_checkpoint(tmp_path / "run.zip")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert CLAIfO.load(tmp_path / "run.zip").num_timesteps == 60 and len(list(tmp_path.iterdir())) == 1
