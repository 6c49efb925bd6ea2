import json
import sys
from importlib import metadata
from pathlib import Path

import gymnasium as gym
import pytest

from claifo_sb3 import videos
from claifo_sb3.common.files import CACHE_VARIABLE
from claifo_sb3.experiments import video_cache


@pytest.fixture(autouse=True)
def use_empty_cache(in_tmp, monkeypatch):
    monkeypatch.setenv(CACHE_VARIABLE, str(in_tmp / "cache"))
    monkeypatch.syspath_prepend(in_tmp)


def get_videos(task="dot-reach", run_seed=0, **description):
    return video_cache.get_or_record_videos(
        video_cache.get_recording_options({"episodes": 2} | description, task, {}, run_seed)
    )


def read_manifest(directory):
    return json.loads((directory / "claifo-recording.json").read_text())


def write_modules(**sources):
    for name, source in sources.items():
        Path(f"{name}.py").write_text(source)
        sys.modules.pop(name, None)


@pytest.mark.parametrize("upgraded_name", ["claifo-sb3", "mujoco", "av"])
def test_cache_records_once_and_again_after_upgrade(upgraded_name, capsys, monkeypatch):
    directory, get_version = get_videos(), metadata.version
    assert get_videos() == directory
    assert capsys.readouterr().out.count("Recording videos") == 1
    monkeypatch.setattr(metadata, "version", lambda name: "99" if name == upgraded_name else get_version(name))
    assert get_videos() != directory


def test_cache_follows_videos_package_source(monkeypatch, in_tmp):
    monkeypatch.setattr(videos, "__path__", [str(in_tmp)])
    directory = get_videos()
    write_modules(encoder="CRF = 1")
    assert get_videos() != directory


def test_cache_follows_expert_module_and_its_imports():
    expert = "from gains import GAIN\ndef act(state): return (GAIN * (0.55 - state)).clip(-1, 1)\n"
    write_modules(my_expert=expert, gains="GAIN = 0")
    idle_directory = get_videos(expert="my_expert:act")
    assert get_videos(expert="my_expert:act") == idle_directory
    write_modules(my_expert=expert, gains="GAIN = 4")
    directory = get_videos(expert="my_expert:act")
    assert read_manifest(idle_directory)["mean_return"] < 5 and read_manifest(directory)["mean_return"] > 30
    write_modules(my_expert=f"{expert}# This edit may affect only later episodes.\n")
    assert get_videos(expert="my_expert:act") != directory


def test_cache_follows_custom_env_module(monkeypatch):
    source = "from claifo_sb3.envs.dot import DotEnv\ndef make(render_mode): return DotEnv(appearance={!r})"
    monkeypatch.setitem(gym.registry, "Custom-v0", gym.envs.registration.EnvSpec("Custom-v0", "my_env:make"))
    write_modules(my_env=source.format("stock"))
    directory = get_videos("Custom-v0", expert="random")
    assert get_videos("Custom-v0", expert="random") == directory
    write_modules(my_env=source.format("full"))
    assert get_videos("Custom-v0", expert="random") != directory


@pytest.mark.slow
def test_random_per_seed_gives_one_appearance_for_each_seed():
    appearances = []
    for run_seed in (0, 0, 1):
        directory = get_videos("cartpole-swingup", run_seed, appearance="random-per-seed", max_episode_steps=2)
        first, second = read_manifest(directory)["videos"]
        assert first["look"] == second["look"] != {}
        appearances.append(first["look"])
    assert appearances[0] == appearances[1] != appearances[2]


def test_recording_options_inherit_view_but_not_mismatch():
    env_kwargs = {"size": 84, "reward": "paper", "appearance": "light", "action_repeat": 4}
    options = video_cache.get_recording_options({"episodes": 3}, "adroit-door", env_kwargs, 0)
    assert options == {"task": "adroit-door", "seed": 1000, "size": 84, "episodes": 3}


def test_scoring_options_have_evaluation_reward_and_duration():
    options = {"task": "adroit-door", "episodes": 3, "size": 84, "appearance": "light", "seconds": 0.5}
    assert video_cache.get_scoring_options(options, {"action_repeat": 4}) == options
    eval_env_kwargs = {"action_repeat": 4, "max_episode_steps": 50, "reward": "paper"}
    # Adroit's default action repeat is 2.
    expected = {"task": "adroit-door", "episodes": 3, "size": 16, "max_episode_steps": 100, "reward": "paper"}
    assert video_cache.get_scoring_options(options, eval_env_kwargs) == expected
