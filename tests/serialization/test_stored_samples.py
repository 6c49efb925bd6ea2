"""Files that released versions wrote must open, whole."""

import json

import numpy as np
import pytest
from stable_baselines3 import SAC
from stored.write_samples import get_observations, make_sample_env
from support import ALGORITHMS, ROOT

from claifo_sb3 import CLAIfO, ExpertVideos, RewardModel, make_env
from claifo_sb3.common.files import FORMAT_VERSION
from claifo_sb3.experiments.report import build_seed_rows, load_results
from claifo_sb3.learner.policy import CLAIfOPolicy

pytestmark = pytest.mark.usefixtures("brief_alignment")
STORED = ROOT / "tests/stored"


@pytest.fixture(params=range(3, FORMAT_VERSION + 1))
def samples(request):
    """The directory that ``write_samples.py`` wrote with one format version, and its expected values."""
    directory = STORED / f"v{request.param}" / "algorithms"
    return directory, json.loads((directory / "expected.json").read_text())


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.slow
def test_model_recording_reward_and_result_open(version):
    directory = STORED / f"v{version}"
    expected = json.loads((directory / "expected.json").read_text())
    for name in ("model", "checkpoint"):
        model = CLAIfO.load(directory / name, make_env("dot-reach"), "cpu", expert_videos=directory / "recording")
        np.testing.assert_allclose(model.predict(get_observations())[0], expected["actions"], atol=1e-4)
        assert model.alignment.accepted
    assert model.replay_buffer.size() == model.num_timesteps == 80
    assert model.learn(8, reset_num_timesteps=False)._n_updates > expected["updates"]
    videos = ExpertVideos.load(directory / "recording")
    assert videos.fingerprint() == expected["fingerprint"]
    assert RewardModel.load(directory / "reward").score(videos) == pytest.approx(expected["score"], abs=1e-4)
    assert build_seed_rows(load_results([directory / "result.json"]))[0]["return"] == expected["return"]


def test_result_with_provenance_opens():
    (results,) = load_results([STORED / "v4/result.json"]).values()
    assert results[0]["versions"]["claifo-sb3"] == "0.1.0"
    assert build_seed_rows({"run": results})[0]["return"] == pytest.approx(1.9)


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_checkpoint_predicts_and_resumes(algorithm, samples):
    directory, expected = samples
    videos = dict.fromkeys(algorithm.video_arguments, directory / "recording")
    model = algorithm.load(directory / algorithm.__name__, make_sample_env(), "cpu", **videos)
    np.testing.assert_allclose(model.predict(get_observations())[0], expected[algorithm.__name__], atol=1e-4)
    assert model.replay_buffer.size() == 80 and set(model._saved_run["envs"][0]) == {"np_random", "look_random"}
    assert model.learn(8, reset_num_timesteps=False)._n_updates == 12


def test_checkpoint_restores_optional_keys(samples):
    directory, expected = samples
    model = CLAIfO.load(directory / "CLAIfO", make_sample_env(), "cpu")
    assert (model.realign_every, model.task_reward_weight, model.lr_schedule(0)) == (1000, 0.5, pytest.approx(1e-4))
    version = int(directory.parent.name[1:])
    assert model.moving_fraction == (0.5 if version >= 6 else 0)
    assert (model.cloning_weight, model.color_count) == ((None, 6) if version >= 7 else (0, 0))
    assert model.objectives.critic_normalizer.mean != 1 and list(model.alignment.unfit_looks) == []
    aligned = model.alignment(ExpertVideos.load(directory / "recording").episodes[0])[5]
    np.testing.assert_allclose(aligned, expected["aligned"], atol=1)
    model.replay_buffer.reset()
    model.load_replay_buffer(directory / "replay")
    assert model.replay_buffer.size() == 80


def test_policy_reward_and_stock_sac_open(samples):
    directory, expected = samples
    policy, sac = CLAIfOPolicy.load(directory / "policy.pth", "cpu"), SAC.load(directory / "SAC", device="cpu")
    np.testing.assert_allclose(policy.predict(get_observations())[0], expected["CLAIfO"], atol=1e-4)
    np.testing.assert_allclose(sac.predict(get_observations(), deterministic=True)[0], expected["SAC"], atol=1e-4)
    score = RewardModel.load(directory / "reward").score(directory / "recording", align=True)
    assert score == pytest.approx(expected["score"], abs=1e-3)
