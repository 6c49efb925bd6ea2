import json

import numpy as np
import pytest
from claifo_sb3.wrappers import ActionRepeat
from stable_baselines3 import PPO
from support import record_dot_videos

from claifo_sb3 import ExpertVideos, record
from claifo_sb3.cli import main
from claifo_sb3.envs import make_state_env
from claifo_sb3.envs.dot import DotEnv, steer_to_goal
from claifo_sb3.experts import StateExpert, record_episodes
from claifo_sb3.experts.distillation import distill_expert
from claifo_sb3.experts.policies import load_expert, make_policy
from claifo_sb3.videos.sources import MANIFEST


@pytest.mark.parametrize(
    ("task", "episodes", "min_score"),
    [
        *[("walker-walk", 20, 940), ("cheetah-run", 5, 250), ("finger-spin", 3, 680), ("cartpole-swingup", 2, 850)],
        *[("adroit-door", 10, 0.9), ("adroit-hammer", 10, 0.9), ("adroit-relocate", 10, 0.9), ("adroit-pen", 20, 0.75)],
        *[("reacher-easy", 3, 950), ("reacher-hard", 3, 950), ("ball_in_cup-catch", 5, 850), ("Reacher-v5", 10, -6)],
        *[("Hopper-v5", 2, 3500), ("HalfCheetah-v5", 2, 3900), ("Walker2d-v5", 3, 4500), ("Ant-v5", 3, 4200)],
        *[("InvertedPendulum-v5", 2, 1000), ("dot-discrete", 10, 1)],
        *[("fetch-reach", 10, 1), ("fetch-push", 10, 0.9), ("fetch-pick-and-place", 10, 0.9)],
        *[("metaworld-drawer-open", 5, 1), ("metaworld-door-open", 5, 0.8), ("metaworld-hammer", 5, 1)],
    ],
)
@pytest.mark.slow
def test_bundled_expert_reaches_minimum_score(task, episodes, min_score):
    expert, scores = load_expert(task), []
    env = ActionRepeat(make_state_env(task), getattr(expert, "action_repeat", 1))
    policy = make_policy(expert, env)
    for seed in range(episodes):
        (state, _), episode_return, done = env.reset(seed=seed), 0, False
        while not done:
            state, reward, terminated, truncated, info = env.step(policy(state))
            episode_return, done = episode_return + reward, terminated or truncated
        scores.append(info.get("is_success", episode_return))
    assert np.mean(scores) >= min_score


def test_record_is_lossless_and_writes_manifest(tmp_path):
    manifest = record("dot-reach", tmp_path / "v", 12, "full", seed=100)
    np.testing.assert_array_equal(ExpertVideos.load(tmp_path / "v").episodes, record_dot_videos())
    assert [manifest[key] for key in ("task", "appearance", "fps")] == ["dot-reach", "full", 10]
    assert manifest["mean_return"] > 30 and "renderer" in manifest


def test_record_with_seconds_keeps_start_and_whole_return(in_tmp):
    whole = record("dot-reach", "whole", 2)
    main(["record", "dot-reach", "--episodes", "2", "--seconds", "0.7"])
    np.testing.assert_array_equal(ExpertVideos.load("videos").episodes[1], ExpertVideos.load("whole").episodes[1][:8])
    assert json.loads((in_tmp / "videos" / MANIFEST).read_text())["mean_return"] == whole["mean_return"]
    with pytest.raises(ValueError, match="seconds must be above 0"):
        record("dot-reach", "none", seconds=0)


def test_record_with_overwrite_replaces_only_its_files(in_tmp):
    main(["record", "dot-reach", "--episodes", "3"])
    (in_tmp / "videos/notes.txt").write_text("mine")
    with pytest.raises(SystemExit, match="already exists"):
        main(["record", "dot-reach"])
    with pytest.raises(SystemExit, match="Unknown appearance"):
        main(["record", "dot-reach", "--overwrite", "--appearance", "pink"])
    assert len(ExpertVideos.load("videos")) == 3
    main(["record", "dot-reach", "--episodes", "2", "--overwrite", "--expert", "random"])
    assert len(ExpertVideos.load("videos")) == 2 and (in_tmp / "videos/notes.txt").exists()
    assert json.loads((in_tmp / "videos" / MANIFEST).read_text())["mean_return"] < 15


def test_custom_expert_as_model_file_or_function_is_recorded(in_tmp):
    model = PPO("MlpPolicy", make_state_env("dot-reach"), seed=0)
    model.save("ppo.zip")
    by_object, by_file = (next(record_episodes("dot-reach", 1, expert=expert)).frames for expert in (model, "ppo.zip"))
    np.testing.assert_array_equal(by_object, by_file)
    assert next(record_episodes("dot-reach", 1, expert="claifo_sb3.envs.dot:steer_to_goal")).episode_return > 30
    with pytest.raises(ValueError, match="The expert observes"):
        next(record_episodes("Pendulum-v1", 1, expert=model))
    with pytest.raises(ValueError, match="--train-steps"):
        next(record_episodes("Pendulum-v1", 1))


@pytest.mark.slow
def test_record_with_train_steps_trains_expert(in_tmp):
    main(["record", "dot-reach", "--train-steps", "1500", "--episodes", "5"])
    assert StateExpert.load(in_tmp / "videos-expert.npz").action_repeat == 1
    assert json.loads((in_tmp / "videos" / MANIFEST).read_text())["mean_return"] > 20


@pytest.mark.slow
def test_distill_expert_imitates_teacher():
    student = distill_expert("dot-reach", steer_to_goal, rounds=2, episodes=10, updates=200)
    assert next(record_episodes("dot-reach", 1, expert=student)).episode_return > 30


def test_record_uses_simulated_rate_unless_fps_is_given(tmp_path):
    options = {"episodes": 1, "expert": "random", "max_episode_steps": 10}
    default, resampled = (
        record("Pendulum-v1", tmp_path / "a", **options),
        record("Pendulum-v1", tmp_path / "b", fps=40, **options),
    )
    assert (default["fps"], default["one_frame_per_step"]) == (20, True)
    assert (resampled["fps"], resampled["one_frame_per_step"]) == (40, False)


def test_record_renders_only_the_frames_of_a_lower_rate(tmp_path, monkeypatch):
    episode, render, calls = next(record_episodes("dot-reach", 1)), DotEnv.render, []
    monkeypatch.setattr(DotEnv, "render", lambda env: calls.append(env) or render(env))
    record("dot-reach", tmp_path / "videos", 1, fps=episode.fps / 4)
    np.testing.assert_array_equal(ExpertVideos.load(tmp_path / "videos").episodes[0], episode.frames[::4])
    assert len(calls) < len(episode.frames) / 2


def test_record_max_episode_steps_counts_agent_steps():
    assert len(next(record_episodes("dot-reach", 1, action_repeat=2, max_episode_steps=30)).frames) == 61


def test_record_with_reused_frame_buffer_copies_frames(monkeypatch):
    expected, buffer, render = (
        next(record_episodes("dot-reach", 1)).frames,
        np.zeros((16, 16, 3), np.uint8),
        DotEnv.render,
    )
    monkeypatch.setattr(DotEnv, "render", lambda env: np.positive(render(env), out=buffer))
    np.testing.assert_array_equal(next(record_episodes("dot-reach", 1)).frames, expected)


def test_record_expands_home_directory(in_tmp, monkeypatch):
    monkeypatch.setenv("HOME", str(in_tmp / "home"))
    record("dot-discrete", "~/videos", 1)
    assert (in_tmp / "home/videos" / MANIFEST).exists() and not (in_tmp / "~").exists()


@pytest.mark.parametrize("arguments", [["g:2", "max_episode_steps=5"], ["{g: 2, max_episode_steps: 5}"]])
def test_record_command_passes_env_kwargs(in_tmp, arguments):
    main(["record", "Pendulum-v1", "--episodes", "1", "--expert", "random", "--env-kwargs", *arguments])
    frames = {
        g: next(record_episodes("Pendulum-v1", 1, expert="random", max_episode_steps=5, g=g)).frames for g in (2, 10)
    }
    np.testing.assert_array_equal(ExpertVideos.load("videos").episodes[0], frames[2])
    assert not np.array_equal(frames[2], frames[10])


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("dot-reach", {"grayscale": True}, "grayscale changes only the agent's observation"),
        ("dot-reach", {"cut_start": -1}, "cut_start must be"),
        ("dot-reach", {"max_episode_steps": 0}, "max_episode_steps must be"),
        ("Hopper-v5", {"exclude_current_positions_from_observation": False}, "maps 11 state entries"),
    ],
)
def test_record_with_invalid_argument_names_it(tmp_path, task, options, message):
    with pytest.raises(ValueError, match=message):
        record(task, tmp_path / "videos", 1, **options)
