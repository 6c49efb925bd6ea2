"""State that is derived from the env, the videos or a keyword follows them when they change."""

from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import torch
from support import flatten_weights, make_tiny_model, record_dot_videos

from claifo_sb3 import CLAIfO, make_env, record

pytestmark = pytest.mark.usefixtures("brief_alignment")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    directory = tmp_path_factory.mktemp("saved")
    model = make_tiny_model().learn(48)
    model.save(directory / "model")
    model.save_checkpoint(directory / "checkpoint")
    return directory


def load(path, **kwargs):
    return CLAIfO.load(path, make_env("dot-reach"), expert_videos=record_dot_videos(), **kwargs)


def get_color_error(model):
    stores = model.reward_learner.dataset.stores[0], model.replay_buffer.store
    expert, agent = (store.get_evenly_spaced_frames(100).mean((0, 1, 2)) for store in stores)
    return np.abs(expert - agent).max()


def test_load_gradient_steps_takes_effect(saved):
    assert load(saved / "checkpoint", gradient_steps=4).learn(8, reset_num_timesteps=False)._n_updates == 2 + 8


def test_load_stats_window_size_takes_effect(saved):
    model = load(saved / "checkpoint", stats_window_size=1).learn(100, reset_num_timesteps=False)
    assert len(model.ep_info_buffer) == 1


def test_load_seed_forks_checkpoint(saved):
    runs = [load(saved / "checkpoint", **options).learn(8, reset_num_timesteps=False) for options in ({}, {"seed": 0})]
    assert torch.equal(*map(flatten_weights, runs))
    fork = load(saved / "checkpoint", seed=1).learn(8, reset_num_timesteps=False)
    assert not torch.equal(flatten_weights(fork), flatten_weights(runs[0]))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("checkpoint", {"buffer_size": 500}),
        ("checkpoint", {"task_reward_weight": 1.0}),
        ("model", {"normalization": "fixed"}),
        ("model", {"policy_kwargs": {"net_arch": [16], "optimizer_kwargs": {"eps": 1e-3}}}),
        ("model", {"discriminator_arch": [8]}),
        ("model", {"policy_flow": False}),
        ("model", {"inverse_weight": 0}),
        ("model", {"encoder_learning_rate": None}),
        ("model", {"gamma": 2}),
    ],
)
def test_load_rejects_keyword_that_cannot_take_effect(saved, name, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        load(saved / name, **options)


def test_load_accepts_unchanged_structural_keywords(saved):
    model = load(saved / "checkpoint", buffer_size=1000, discriminator_arch=(16,), policy_kwargs={"net_arch": [16]})
    assert model.replay_buffer.size() == 48


@pytest.mark.slow
def test_alignment_follows_env_appearance_after_load(tmp_path):
    make_tiny_model(augmentation="auto").learn(44).save(tmp_path / "model")
    for appearance, is_kept in (("stock", True), ("dark", False)):
        model = CLAIfO.load(tmp_path / "model", make_env("dot-reach", appearance), expert_videos=record_dot_videos())
        saved_alignment = model.alignment
        model.learn(44, reset_num_timesteps=False)
        assert (model.alignment is saved_alignment) == is_kept
        assert np.abs(model.alignment(record_dot_videos()[0]).astype(int) - record_dot_videos(appearance)[0]).mean() < 8
    assert load(tmp_path / "model", align=False).learn(44).alignment is None


def test_videos_follow_env_step_rate_after_set_env(tmp_path):
    record("dot-reach", tmp_path / "videos", 1)
    model = make_tiny_model(expert_videos=tmp_path / "videos").learn(44)
    model.set_env(make_env("dot-reach", action_repeat=4))
    with pytest.warns(UserWarning, match="other frames"):
        model.learn(4, reset_num_timesteps=False)
    assert model.reward_learner.dataset.stores[0].count == 11


def test_resumed_run_follows_replaced_videos(tmp_path):
    record("dot-reach", tmp_path / "videos", 2)
    make_tiny_model(expert_videos=tmp_path / "videos").learn(44).save_checkpoint(tmp_path / "run")
    record("dot-reach", tmp_path / "videos", 3, expert="random", overwrite=True)
    with pytest.warns(UserWarning, match="other frames"):
        model = CLAIfO.load(tmp_path / "run", make_env("dot-reach")).learn(4, reset_num_timesteps=False)
    assert model.reward_learner.dataset.stores[0].count == 3 * 41


@pytest.mark.slow
def test_realignment_follows_frames_in_replay():
    channel_gain, base_env = np.ones(3), make_env("dot-reach")
    env = gym.wrappers.TransformObservation(
        base_env, lambda stack: (stack * np.tile(channel_gain, 3)[:, None, None]).astype(np.uint8), None
    )
    model = make_tiny_model(env=env, augmentation="auto", buffer_size=200, realign_every=80).learn(80)
    channel_gain[:] = (1, 0.5, 0.3)
    model.set_env(model.env)
    stale_error = get_color_error(model.learn(260, reset_num_timesteps=False))
    assert get_color_error(model.learn(40, reset_num_timesteps=False)) < stale_error / 4


@pytest.mark.parametrize(
    ("excluded", "has_patch_map", "is_kept"),
    [([], False, True), ([1], False, True), ([2], False, False), ([1, 2], False, False), ([], True, False)],
)
def test_refit_is_kept_unless_it_excludes_a_video_or_replaces_a_patch_map(
    excluded, has_patch_map, is_kept, monkeypatch
):
    model = make_tiny_model().learn(20)
    learner = model.reward_learner
    learner.alignment, refit = (
        SimpleNamespace(accepted=True, unfit_looks=looks, framing=None, has_patch_map=has_patch_map)
        for looks in ([1], excluded)
    )
    monkeypatch.setattr("claifo_sb3.imitation.reward_learner.fit_alignment", lambda *_: refit)
    learner._refit_alignment(learner.dataset, model.replay_buffer.store)
    assert (learner.alignment is refit) == is_kept
