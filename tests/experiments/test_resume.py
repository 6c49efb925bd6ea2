import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from stable_baselines3.common.save_util import load_from_pkl
from support import flatten_weights, write_config

from claifo_sb3 import CLAIfO, record
from claifo_sb3.cli import main
from claifo_sb3.experiments import video_cache
from claifo_sb3.experiments.checkpointing import ResumeCheckpointCallback
from claifo_sb3.experiments.run_directory import RunDirectory

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_tmp")]

QUIET = ["--verbose", "0", "--seed", "0", "--eval-episodes", "1"]
MODEL = "claifo-dot-reach-v0.zip"


def read_json(path):
    return json.loads(Path(path).read_text())


def train_until(step, *arguments):
    def stop_at_step(callback):
        if callback.model.num_timesteps == step:
            callback.stop_signal = signal.SIGTERM
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit, match=str(128 + signal.SIGTERM)):
        patch.setattr(ResumeCheckpointCallback, "_on_rollout_start", stop_at_step)
        main(["train", *arguments, *QUIET])


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGTERM])
def test_resume_after_signal_finishes_run(stop_signal):
    command = [sys.executable, "-m", "claifo_sb3", "train", write_config("a.yml", n_timesteps=800), *QUIET]
    with subprocess.Popen(
        [*command, "--run-folder", "run", "--eval-freq", "100"], stdout=subprocess.DEVNULL
    ) as process:
        while not Path("run/result.json").exists():
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(stop_signal)
        assert process.wait(60) == 128 + stop_signal
    assert 100 <= CLAIfO.load("run/checkpoint.zip").num_timesteps < 800
    with pytest.raises(SystemExit, match="--resume"):
        main(["train", "a.yml", "--run-folder", "run"])
    main(["train", "--resume", "run"])
    result = read_json("run/result.json")
    assert result["finished"] and [entry["step"] for entry in result["evaluations"]] == list(range(100, 801, 100))
    assert len(Path("run/0.monitor.csv").read_text().splitlines()) >= 2 + 800 // 40 - 1


def test_resume_at_episode_end_matches_uninterrupted_run(monkeypatch):
    main(["train", write_config("a.yml"), *QUIET, "--run-folder", "uninterrupted"])
    train_until(80, "a.yml", "--run-folder", "resumed")
    monkeypatch.delattr(video_cache, "get_or_record_videos")  # the run must keep the videos that it started with
    main(["train", "--resume", "resumed"])
    assert torch.equal(*(flatten_weights(CLAIfO.load(f"{run}/{MODEL}")) for run in ("uninterrupted", "resumed")))
    assert "earlier_inputs" not in read_json("resumed/result.json")


@pytest.mark.parametrize("stores_start_step", [True, False])
def test_resume_of_continued_run_reaches_full_length(stores_start_step):
    main(["train", write_config("a.yml", n_timesteps=48), *QUIET, "--run-folder", "first"])
    train_until(60, "a.yml", "--trained-agent", f"first/{MODEL}", "--run-folder", "second")
    if stores_start_step:
        shutil.rmtree("first")
    else:  # as format 3 wrote the file
        command = read_json("second/command.json")
        old_keys = ("format_version", "config", "seed", "cwd", "zoo_arguments")
        Path("second/command.json").write_text(json.dumps({key: command[key] for key in old_keys}))
    main(["train", "--resume", "second"])
    assert read_json("second/result.json")["final"]["step"] == 96


def test_resume_with_replaced_videos_warns_and_records_them():
    record("dot-reach", "videos", 3)
    train_until(60, write_config("a.yml", expert_videos="videos"), "--run-folder", "run")
    original_files = read_json("run/result.json")["video_files"]
    record("dot-reach", "videos", 3, expert="random", overwrite=True)
    with pytest.warns(UserWarning, match="expert_videos"):
        main(["train", "--resume", "run"])
    result = read_json("run/result.json")
    assert result["earlier_inputs"][0]["video_files"] == original_files != result["video_files"]


def test_custom_algorithm_trains_resumes_plays_and_reports(capsys):
    Path("my_algorithms.py").write_text(
        "from dataclasses import dataclass\nfrom claifo_sb3 import LAIfO\n"
        "@dataclass(kw_only=True, eq=False, repr=False)\nclass Mine(LAIfO):\n    n_steps: int = 2\n"
    )
    run_path = Path("logs/my_algorithms.Mine/claifo-dot-reach-v0_1")
    train_until(44, write_config("a.yml", algo="my_algorithms:Mine", n_timesteps=48))
    main(["train", "--resume", str(run_path)])
    model = RunDirectory(run_path).load_model()
    assert (type(model).__name__, model.n_steps, model.num_timesteps) == ("Mine", 2, 48)
    main(["enjoy", "a.yml", "-n", "40", "--no-render"])
    main(["report", "logs"])
    output = capsys.readouterr().out
    assert "Mean episode length: 40.00" in output and "| a | 0 | yes | 48 |" in output


def test_normalize_applies_to_sensors_through_resume_and_enjoy(monkeypatch):
    config = write_config("a.yml", normalize=True, env_kwargs={"sensors": [0, 1]})
    train_until(80, config, "--run-folder", "run", "--eval-freq", "40")
    main(["train", "--resume", "run"])
    statistics = load_from_pkl("run/claifo-dot-reach-v0/vecnormalize.pkl").obs_rms
    assert list(statistics) == ["sensors"] and 120 <= statistics["sensors"].count < 130

    sensors, predict = [], CLAIfO.predict

    def record_sensors(model, observation, *args, **kwargs):
        sensors.append(observation["sensors"][0])
        return predict(model, observation, *args, **kwargs)

    monkeypatch.setattr(CLAIfO, "predict", record_sensors)
    main(["enjoy", "run", "-n", "1", "--no-render"])
    zoo_config = Path("run/claifo-dot-reach-v0/config.yml")
    zoo_config.write_text("{}")  # disables normalization
    main(["enjoy", "run", "-n", "1", "--no-render"])
    normalized, raw = sensors
    expected = (raw - statistics["sensors"].mean) / np.sqrt(statistics["sensors"].var)
    np.testing.assert_allclose(normalized, expected, atol=1e-4)


def test_normalize_without_sensors_normalizes_only_rewards():
    main(["train", write_config("a.yml", normalize=True, n_timesteps=48), *QUIET, "--run-folder", "run"])
    vec_normalize = load_from_pkl("run/claifo-dot-reach-v0/vecnormalize.pkl")
    assert vec_normalize.norm_reward and not vec_normalize.norm_obs
