import pickle

import gymnasium as gym
import numpy as np
import pytest
import torch
from claifo_sb3.wrappers import ImitationReward, VecImitationReward
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.env_util import make_vec_env
from support import ROOT, evaluate_episodes, record_dot_videos

from claifo_sb3 import ContrastiveExtractor, DiscriminatorCallback, RewardModel, make_env
from claifo_sb3.envs.dot import steer_to_goal

STORED = ROOT / "tests/stored/v1/reward.zip"


def make_policy_kwargs(**more):  # a fresh dict, since SAC writes into the one that it is given
    return {"features_extractor_class": ContrastiveExtractor, "net_arch": [64, 64], **more}


def make_env_without_reward(task="dot-reach"):
    return gym.wrappers.TransformReward(make_env(task), lambda _: 0.0)


def run_expert_episode(env, seed=0):
    env.reset(seed=seed)
    steps = []
    while not steps or not any(steps[-1][2:4]):
        steps.append(env.step(steer_to_goal(env.unwrapped._position)))
    return steps


def test_wrapper_reports_both_rewards_and_monitors_true_return():
    steps = run_expert_episode(ImitationReward(make_env("dot-reach"), STORED, task_reward_weight=2))
    for _, reward, _, _, info in steps:
        assert reward == pytest.approx(info["imitation_reward"] + 2 * info["task_reward"])
    assert steps[-1][4]["episode"]["r"] == sum(step[4]["task_reward"] for step in steps) > 20


def test_vector_wrapper_and_score_match_single_wrapper():
    single = run_expert_episode(ImitationReward(make_env("dot-finish"), STORED, gamma=0.9))
    last = single[-1][4]["imitation_reward"]
    assert single[-1][1] == pytest.approx(last + 9 * last * min(last / (1 - last), 1))  # the ending repeats forever
    envs = ImitationReward(make_vec_env(lambda: make_env("dot-finish"), 2), STORED, gamma=0.9)
    assert isinstance(envs, VecImitationReward)
    envs.seed(0)
    frames, rewards = [envs.reset()[0, -3:]], []
    for _ in single:
        actions = np.stack([steer_to_goal(position) for position in envs.get_attr("_position")])
        rewards.append(envs.step(actions)[1][0])
    assert rewards == pytest.approx([step[1] for step in single], abs=1e-4)
    video = np.stack(frames + [step[0][-3:] for step in single])
    expected = np.mean([step[4]["imitation_reward"] for step in single])
    assert RewardModel.load(STORED).score(video) == pytest.approx(expected, abs=1e-5)


def test_off_policy_batches_use_current_reward():
    callback = DiscriminatorCallback(record_dot_videos(), augmentation="none", learning_starts=50, batch_size=8)
    env = ImitationReward(make_env("dot-reach"))
    model = SAC("CnnPolicy", env, buffer_size=500, learning_starts=500, policy_kwargs=make_policy_kwargs()).learn(
        120, callback
    )
    batch = model.replay_buffer.sample(64)
    expected = callback.reward_model.compute_rewards(batch.observations, batch.next_observations)
    torch.testing.assert_close(batch.rewards[:, 0], expected)
    with torch.no_grad():
        callback.reward_model.discriminator.net.bias2.fill_(-100)
    assert model.replay_buffer.sample(64).rewards.abs().max() < 1e-6
    with torch.no_grad():  # odds of 1 to 4, and every step an ending
        callback.reward_model.discriminator.net.weight2.zero_()
        callback.reward_model.discriminator.net.bias2.fill_(-np.log(4))
    model.replay_buffer.dones[:], model.replay_buffer.timeouts[:] = 1, 0
    assert model.replay_buffer.sample(4).rewards[:, 0].tolist() == pytest.approx([0.2 + 99 * 0.05] * 4, rel=1e-4)
    assert len(pickle.loads(pickle.dumps(model.replay_buffer)).sample(4).rewards) == 4


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda: make_env("dot-reach"), {}, "found no ImitationReward"),
        (lambda: make_vec_env(lambda: ImitationReward(make_env("dot-reach"))), {}, "Monitor outside"),
        (lambda: ImitationReward(make_env("dot-reach")), {"n_steps": 3}, "stale"),
    ],
)
def test_callback_rejects_invalid_setups(make, options, message):
    model = SAC("CnnPolicy", make(), buffer_size=100, policy_kwargs=make_policy_kwargs(), **options)
    with pytest.raises(ValueError, match=message):
        model.learn(10, DiscriminatorCallback(record_dot_videos()))


@pytest.mark.slow
@pytest.mark.learning
@pytest.mark.extended
def test_ppo_learns_task_and_frozen_reward_ranks_videos(tmp_path):
    env = ImitationReward(make_vec_env(make_env_without_reward, 8))
    model = PPO(
        "CnnPolicy", env, n_steps=40, batch_size=80, n_epochs=4, gamma=0.9, policy_kwargs=make_policy_kwargs(), seed=0
    )
    callback = DiscriminatorCallback(record_dot_videos(), train_freq=32)
    model.learn(16_000, callback)
    assert evaluate_episodes(model)[0].mean() > 25  # the expert's is 35
    callback.reward_model.save(tmp_path / "reward")
    frozen = RewardModel.load(tmp_path / "reward")
    assert frozen.score(record_dot_videos(), align=True) > frozen.score(record_dot_videos("stock", goal="random")) + 0.3


@pytest.mark.slow
@pytest.mark.learning
@pytest.mark.extended
def test_sac_learns_task():
    options = {"gamma": 0.9, "batch_size": 64, "train_freq": 2, "learning_rate": 1e-3, "ent_coef": 0.02, "tau": 0.02}
    small = make_policy_kwargs(features_extractor_kwargs={"layers": [(16, 4, 2)]})
    env = ImitationReward(make_env_without_reward())
    model = SAC("CnnPolicy", env, buffer_size=5000, learning_starts=500, policy_kwargs=small, seed=0, **options)
    model.learn(3500, DiscriminatorCallback(record_dot_videos()))
    assert evaluate_episodes(model)[0].mean() > 25


@pytest.mark.slow
@pytest.mark.learning
@pytest.mark.parametrize("algorithm", [pytest.param(DQN, marks=pytest.mark.extended), PPO])
def test_discrete_task_is_learned_from_videos(algorithm):
    networks = make_policy_kwargs(features_extractor_kwargs={"layers": [(16, 4, 2)]})
    if algorithm is DQN:
        options = {"buffer_size": 5000, "learning_starts": 500, "learning_rate": 1e-3, "target_update_interval": 100}
        options |= {"exploration_fraction": 0.5, "train_freq": 2}
        env_count, steps, train_freq = 1, 5000, 12
    else:
        options, env_count, steps, train_freq = {"n_steps": 40, "batch_size": 80, "n_epochs": 4}, 8, 16_000, 40
    env = ImitationReward(make_vec_env(lambda: make_env_without_reward("dot-discrete"), env_count))
    model = algorithm("CnnPolicy", env, gamma=0.9, policy_kwargs=networks, seed=0, **options)
    model.learn(steps, DiscriminatorCallback(record_dot_videos(task="dot-discrete"), train_freq=train_freq))
    assert evaluate_episodes(model, "dot-discrete")[0].mean() > 20  # a random policy scores about 1
