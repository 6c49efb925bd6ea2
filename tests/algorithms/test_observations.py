"""Grayscale frames, a policy camera, goal keys, ``VecNormalize`` and a frozen backbone."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize
from support import flatten_weights, make_tiny_model, record_dot_videos

from claifo_sb3 import CLAIfO, PretrainedExtractor, make_env, wrappers
from claifo_sb3.envs.dot import DotEnv


def make_gray_frames(keep_dim):
    return gym.wrappers.GrayscaleObservation(gym.wrappers.AddRenderObservation(DotEnv()), keep_dim)


@pytest.mark.parametrize(
    "make",
    [
        lambda: make_env("dot-reach", grayscale=True),
        lambda: make_env("dot-reach", grayscale=True, frame_stack=6),
        lambda: gym.wrappers.FrameStackObservation(make_gray_frames(False), 3),
        lambda: gym.wrappers.FrameStackObservation(make_gray_frames(True), 4),
        lambda: VecFrameStack(make_vec_env(lambda: make_gray_frames(True)), 3),
    ],
)
def test_grayscale_env_gets_matching_expert_frames(make, tmp_path):
    model = make_tiny_model(env=make(), expert_videos=record_dot_videos("stock")).learn(48)
    stores = model.reward_learner.dataset.stores[0], model.replay_buffer.store
    expert_corner, agent_corner = (store.get_frames(np.array([5]))[0, 0, 0].astype(int) for store in stores)
    assert np.ptp(expert_corner) == 0 and np.abs(expert_corner - agent_corner).max() <= 4
    batch = model.replay_buffer.sample(4).observations
    assert batch.shape[1:] == model.observation_space.shape
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(
        *(each.predict(batch.numpy())[0] for each in (model, CLAIfO.load(tmp_path / "model")))
    )


def make_dict_env():
    """Two cameras, and a goal-conditioned env's keys."""
    env = make_env("dot-reach")
    vector = gym.spaces.Box(-100, 100, (2,))
    cameras = {"pixels": env.observation_space, "wrist": gym.spaces.Box(0, 255, (9, 16, 20), np.uint8)}

    def convert(stack):
        position = env.unwrapped._position.astype(np.float32)
        wrist = np.pad(255 - stack, ((0, 0), (0, 0), (2, 2)))
        return {"pixels": stack, "wrist": wrist, "achieved_goal": position, "desired_goal": -position}

    space = gym.spaces.Dict(cameras | {"achieved_goal": vector, "desired_goal": vector})
    return gym.wrappers.TransformObservation(env, convert, space)


def test_dict_replay_samples_every_key_of_one_observation(tmp_path):
    make_tiny_model(env=make_dict_env(), policy="MultiInputPolicy", buffer_size=50).learn(90).save_checkpoint(
        tmp_path / "run"
    )
    batch = CLAIfO.load(tmp_path / "run", make_dict_env()).replay_buffer.sample(32)
    for observations in (batch.observations, batch.next_observations):
        assert torch.equal(observations["wrist"][..., 2:-2], 255 - observations["pixels"])
        assert torch.equal(observations["achieved_goal"], -observations["desired_goal"])
    moved = (batch.next_observations["achieved_goal"] - batch.observations["achieved_goal"]).abs()
    assert 0 < moved.max() <= 3 * 0.15 + 1e-6


def test_policy_camera_trains_its_encoder_and_does_not_reach_discriminator():
    model = make_tiny_model(env=make_dict_env(), policy="MultiInputPolicy", precision="float32")
    initial = model.policy.policy_camera_encoder.extractor.linear.weight.clone()
    model.learn(48)
    assert not torch.equal(initial, model.policy.policy_camera_encoder.extractor.linear.weight)
    agent, videos = (
        model.replay_buffer.sample_transitions(8),
        model.reward_learner.sample_videos(model.replay_buffer, 8),
    )
    terms = []
    for stacks in (agent.policy_stacks, 255 - agent.policy_stacks):
        torch.manual_seed(0)
        batch = agent._replace(policy_stacks=stacks)
        terms.append(model.trainer.runner.update.compute_losses(batch, videos, torch.tensor(0.0))[0])
    assert {name for name in terms[0] if terms[0][name] != terms[1][name]} == {
        "actor",
        "critic",
        "policy_camera_inverse",
    }


def make_normalized_env(**options):
    def make():
        space = gym.spaces.Box(-100, 100, (2,))
        env = gym.wrappers.TransformObservation(DotEnv(), lambda state: 50 + 10 * state, space)
        return wrappers.FrameStack(wrappers.PixelObservation(env, 16, keep_sensors=True))

    return VecNormalize(make_vec_env(make), **{"norm_obs_keys": ["sensors"]} | options)


def test_vec_normalize_gives_updates_the_sensors_that_acting_gets():
    env, seen = make_normalized_env(), []
    model = make_tiny_model(env=env, policy="MultiInputPolicy", learning_starts=116)
    model.policy.critic_target.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0][:, 50:52]))
    model.learn(120)
    normalized = env.normalize_obs({"sensors": model.replay_buffer.sensors[:123]})["sensors"]
    assert model.replay_buffer.sensors[:123].min() >= 40 and np.abs(normalized).max() < 5
    assert torch.cdist(seen[0], torch.from_numpy(normalized)).amin(1).max() < 1e-2


def test_vec_normalize_run_resumes_exactly_and_requires_normalization(tmp_path):
    options = {"policy": "MultiInputPolicy", "task_reward_weight": 1.0}
    uninterrupted = make_tiny_model(env=make_normalized_env(), **options).learn(120)
    make_tiny_model(env=make_normalized_env(), **options).learn(80).save_checkpoint(tmp_path / "run")
    resumed = CLAIfO.load(tmp_path / "run", make_normalized_env(), expert_videos=record_dot_videos())
    assert torch.equal(flatten_weights(resumed.learn(40, reset_num_timesteps=False)), flatten_weights(uninterrupted))
    with pytest.raises(ValueError, match="norm_obs_keys"):
        CLAIfO.load(tmp_path / "run", make_normalized_env(norm_obs=False))


def make_backbone():
    torch.manual_seed(1)
    return torch.nn.Sequential(torch.nn.Conv2d(3, 4, 4, 4), torch.nn.BatchNorm2d(4))


def test_frozen_backbone_runs_once_per_frame_and_matches_uncached_latents(tmp_path):
    networks = {
        "features_extractor_class": PretrainedExtractor,
        "features_extractor_kwargs": {"make_backbone": make_backbone},
    }
    model = make_tiny_model(
        policy_kwargs=networks, buffer_size=60, expert_videos=record_dot_videos()[:1], precision="float32"
    ).learn(100)
    backbone, frame_counts = model.policy.encoder.extractor.backbone, []
    backbone.register_forward_pre_hook(lambda _, inputs: frame_counts.append(len(inputs[0])))
    model.train(40, 32)  # samples 7,680 agent frames
    assert sum(frame_counts) <= 60 + 41
    batch, encoder = model.replay_buffer.sample_transitions(16), model.policy.encoder
    torch.testing.assert_close(encoder.embed(batch.features[:, 1]), encoder(batch.stacks[:, 1]), atol=1e-4, rtol=0)
    torch.testing.assert_close(backbone.network.state_dict(), make_backbone().state_dict())
    model.save(tmp_path / "model")
    loaded, observation = (
        CLAIfO.load(tmp_path / "model", custom_objects={"make_backbone": make_backbone}),
        batch.stacks[0, 0].numpy(),
    )
    np.testing.assert_array_equal(loaded.predict(observation)[0], model.predict(observation)[0])
