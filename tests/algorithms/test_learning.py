"""Tests that fail if learning breaks. The dot expert's return is 35, and a random policy's about 1."""

import gymnasium as gym
import numpy as np
import pytest
from support import QUICK, evaluate_episodes, get_video_arguments, record_dot_videos

from claifo_sb3 import CLAIfO, DisentanGAIL, DrQv2, LAIfO, PatchAIL, make_env
from claifo_sb3.envs.dot import GOAL

pytestmark = [pytest.mark.learning, pytest.mark.slow]
SMALL = QUICK | {"seed": 0, "gamma": 0.9, "policy_kwargs": {"net_arch": [64, 64]}, "discriminator_arch": [64, 64]}
# A longer run that ends with little noise and averages more updates, so that the final return varies little by seed.
STEADY = SMALL | {"noise_schedule": (1.0, 0.1, 3000), "averaging": 0.2}
STEADY_STEPS = 5000


def make_env_without_reward(task="dot-reach"):
    return gym.wrappers.TransformReward(make_env(task), lambda _: 0.0)


def get_final_distance(model, goal):
    """The agent's mean distance from ``goal`` at the end of an episode."""
    env, distances = make_env("dot-reach"), []
    for seed in range(10):
        observation, truncated = env.reset(seed=500 + seed)[0], False
        while not truncated:
            observation, _, _, truncated, _ = env.step(model.predict(observation)[0])
        distances.append(np.linalg.norm(env.unwrapped._position - goal))
    return np.mean(distances)


@pytest.mark.parametrize(
    "goal", [None, pytest.param((-0.55, 0.55), marks=pytest.mark.extended)], ids=["the task", "another goal"]
)
def test_claifo_learns_video_behavior_under_color_mismatch(goal, tmp_path):
    videos = record_dot_videos("full", goal=goal)
    model = CLAIfO("CnnPolicy", make_env_without_reward(), videos, **STEADY).learn(STEADY_STEPS)
    if goal is None:
        assert evaluate_episodes(model)[0].mean() > 28
    assert get_final_distance(model, goal or GOAL) < 0.3  # the goal's radius; every start is over 0.65 away
    # The score keeps its scale in a loaded model, whose replay has no random warm-up.
    model.save(tmp_path / "model")
    model = CLAIfO.load(tmp_path / "model", make_env_without_reward(), expert_videos=videos)
    model.learn(404, reset_num_timesteps=False)
    # Nearest-neighbor distances depend on the sample size, so 25 episodes match the 1,000 steps that define 0.
    expert_score, random_score = (
        model.video_score(record_dot_videos("stock", goal=each, episodes=25)) for each in (goal, "random")
    )
    assert expert_score > 0.8 and abs(random_score) < 0.3


@pytest.mark.parametrize("absorbing", [True, False])
def test_terminal_success_is_reached_only_with_absorbing_states(absorbing):
    videos, options = record_dot_videos(task="dot-finish", episodes=30), SMALL | {"gamma": 0.98, "absorbing": absorbing}
    model = CLAIfO("CnnPolicy", make_env_without_reward("dot-finish"), videos, **options).learn(2000)
    _, lengths, terminated = evaluate_episodes(model, "dot-finish")
    if absorbing:
        assert terminated.mean() >= 0.9 and lengths.mean() < 10
    else:
        assert terminated.mean() <= 0.2


@pytest.mark.extended
def test_terminal_failure_is_avoided():
    model = CLAIfO(
        "CnnPolicy", make_env_without_reward("dot-survive"), record_dot_videos(task="dot-survive"), **STEADY
    ).learn(STEADY_STEPS)
    returns, _, failed = evaluate_episodes(model, "dot-survive")
    assert not failed.any() and returns.mean() > 28


@pytest.mark.parametrize(
    ("algorithm", "appearance"), [(LAIfO, "stock"), (PatchAIL, "stock"), (DisentanGAIL, "body"), (DrQv2, None)]
)
@pytest.mark.extended
def test_baseline_learns_dot_task(algorithm, appearance):
    env = make_env("dot-reach") if algorithm is DrQv2 else make_env_without_reward()
    options = STEADY | {"noise_schedule": (1.0, 0.1, 2000), "batch_size": 32, "expert_batch_size": 32}
    model = algorithm("CnnPolicy", env, **get_video_arguments(algorithm, appearance), **options)
    assert evaluate_episodes(model.learn(3000))[0].mean() > 25
