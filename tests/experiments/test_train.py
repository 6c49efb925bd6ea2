import json
import multiprocessing
import os
from importlib import metadata
from pathlib import Path

import numpy as np
import optuna
import pytest
import yaml
from PIL import Image
from stable_baselines3 import SAC
from support import run_python, write_config
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from claifo_sb3 import CLAIfO, record
from claifo_sb3.cli import main
from claifo_sb3.experiments import training_run
from claifo_sb3.experiments.run_directory import RunDirectory
from claifo_sb3.learner.runner import get_device_name

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_tmp")]

RUN = "logs/claifo/claifo-dot-reach-v0_1"
QUIET = ["--verbose", "0", "--seed", "0", "--eval-episodes", "1"]
SEARCH = ["-optimize", "--n-trials", "2", "--no-optim-plots", "--pruner", "none"]
STUDY = ["--storage", "sqlite:///study.db", "--study-name", "s"]


def read_result(directory=RUN):
    return json.loads(Path(directory, "result.json").read_text())


def load_trials():
    return optuna.load_study(study_name="s", storage="sqlite:///study.db").trials


def test_train_enjoy_and_trained_agent_share_env_kwargs(capsys):
    settings = {
        "env_kwargs": {"size": 24, "action_repeat": 2},
        "learning_rate": "lin_1e-3",
        "policy_kwargs": "dict(net_arch=[16], features_extractor_class=ContrastiveExtractor)",
        "precision": "float32",
    }
    flags = ["--env-kwargs", "frame_stack:2", "--eval-freq", "40", "--save-freq", "80", "--save-replay-buffer", "-P"]
    main(["train", write_config("a.yml", **settings), *QUIET, *flags, "-tb", "tb", "-params", "tau:0.5"])
    model = CLAIfO.load(f"{RUN}/claifo-dot-reach-v0.zip")
    assert (model.observation_space.shape, model.tau, model.num_timesteps) == ((6, 24, 24), 0.5, 120)
    evaluations = np.load(f"{RUN}/evaluations.npz")
    assert evaluations["timesteps"].tolist() == [40, 80, 120] and evaluations["ep_lengths"].tolist() == [[20]] * 3
    assert {"best_model.zip", "rl_model_80_steps.zip", "0.monitor.csv"} <= set(os.listdir(RUN))
    result = read_result()
    assert result["finished"] and len(result["final"]["returns"]) == 10
    assert result["expert_return"] > 30 and result["expert_success"] == 1 and result["random_return"] < 5
    assert result["hardware"] == [f"{get_device_name(model.device)}, float32"]
    assert result["versions"]["gymnasium-robotics"] == metadata.version("gymnasium-robotics")
    assert result["settings"]["env_kwargs"] == {"size": 24, "action_repeat": 2, "frame_stack": 2}
    assert (result["settings"]["tau"], result["settings"]["n_steps"]) == (0.5, model.n_steps)
    events = EventAccumulator("tb/claifo-dot-reach-v0/CLAIfO_1").Reload()
    assert events.Images("eval/clip")[0].encoded_image_string.startswith(b"GIF")
    assert [event.step for event in events.Scalars("eval/video_score")] == [80, 120, 120]  # after the first update

    main(["enjoy", "a.yml", "-n", "45", "--load-best", "--gif", "agent.gif", "--no-render"])
    assert "Mean episode length: 20.00" in capsys.readouterr().out and Image.open("agent.gif").size == (192, 192)

    main(["train", "a.yml", *QUIET, *flags[:2], "-n", "40", "-i", f"{RUN}/claifo-dot-reach-v0.zip"])
    continued = CLAIfO.load(f"{RUN[:-1]}2/claifo-dot-reach-v0.zip")
    assert continued.num_timesteps == 160 and continued._n_updates > model._n_updates
    assert read_result(f"{RUN[:-1]}2")["continued_from"]["settings"] == result["settings"]
    with pytest.raises(SystemExit, match="cannot change policy_kwargs"):
        write_config("b.yml", **settings | {"policy_kwargs": {"net_arch": [8]}})
        main(["train", "b.yml", *QUIET, *flags[:2], "-i", f"{RUN}/claifo-dot-reach-v0.zip"])


@pytest.mark.extended
def test_train_custom_env_in_spawned_workers_with_zoo_flags(monkeypatch):
    monkeypatch.setattr(multiprocessing, "get_all_start_methods", lambda: ["spawn"])
    Path("my_envs.py").write_text(
        "import gymnasium\nfrom claifo_sb3.envs.dot import DotEnv\n"
        "gymnasium.register('mine/Dot-v3', lambda render_mode: DotEnv(), max_episode_steps=30)"
    )
    record("dot-reach", "videos", 3)
    write_config("a.yml", "default", expert_videos="videos", preset="PAPER_LEARNER", env_kwargs={"size": 16})
    flags = ["--algo", "laifo", "--env", "claifo/mine.Dot-v3-v0", "--gym-packages", "my_envs"]
    main(["train", *flags, "--conf-file", "a.yml", *QUIET, "--vec-env", "subproc"])
    assert set(read_result("logs/laifo/claifo-mine.Dot-v3-v0_1")["final"]["lengths"]) == {30}
    main(["enjoy", *flags, "-n", "5", "--no-render", "--n-envs", "2"])


def test_eval_env_kwargs_apply_only_to_evaluation():
    settings = {"env_kwargs": {"size": 24, "max_episode_steps": 5}, "eval_env_kwargs": {"max_episode_steps": 9}}
    main(["train", write_config("a.yml", n_envs=2, **settings), *QUIET, "--eval-freq", "60"])
    assert set(read_result()["final"]["lengths"]) == {9}
    assert 0 < read_result()["expert_return"] <= 9  # over 30 in the videos' 40 steps
    assert [entry["step"] for entry in read_result()["evaluations"]] == [60, 120]
    assert set(np.loadtxt(f"{RUN}/0.monitor.csv", delimiter=",", skiprows=2)[:, 1]) == {5}


def test_train_overlapping_runs_keep_separate_results(monkeypatch):
    """The second run starts after the first has chosen a number, and before it has created its directory."""
    arguments = ["train", write_config("a.yml", n_timesteps=8), *QUIET, "-tb", "tb"]
    resolve_videos = training_run.TrainingRun.resolve_videos

    def start_second_run(run, *args):
        if run.seed == 0:
            main([*arguments, "--seed", "1"])
        return resolve_videos(run, *args)

    monkeypatch.setattr(training_run.TrainingRun, "resolve_videos", start_second_run)
    main(arguments)
    assert [read_result(f"{RUN[:-1]}{number}")["seed"] for number in (1, 2)] == [1, 0]
    assert sorted(os.listdir("tb/claifo-dot-reach-v0")) == ["CLAIfO_1", "CLAIfO_2"]


def test_train_locked_run_directory_is_rejected():
    with RunDirectory(Path("run")).lock(), pytest.raises(SystemExit, match="Another process is training in run"):
        main(["train", write_config("a.yml"), "--run-folder", "run"])


def test_train_zoo_algorithm_without_config_uses_zoo_hyperparameters(capsys):
    flags = ["--algo", "sac", "--env", "Pendulum-v1"]
    main(["train", *flags, *QUIET, "-n", "20", "--env-kwargs", "max_episode_steps:10"])
    # SB3's default learning rate is 3e-4.
    assert SAC.load("logs/sac/Pendulum-v1_1/Pendulum-v1.zip").learning_rate(1) == 1e-3
    assert read_result("logs/sac/Pendulum-v1_1")["final"]["step"] == 20
    main(["enjoy", *flags, "-n", "10", "--no-render"])
    assert "Mean episode length: 10.00" in capsys.readouterr().out


def test_train_zoo_algorithm_imitates_with_callback():
    record("dot-reach", "videos", 3)
    callback = {"expert_videos": "videos", "learning_starts": 20, "augmentation": "none"}
    entry = {"policy": "CnnPolicy", "n_timesteps": 64, "n_steps": 64, "env_kwargs": {"size": 36}}
    entry |= {"vec_env_wrapper": "claifo_sb3.wrappers.ImitationReward", "algo": "ppo"}
    entry |= {"callback": [{"claifo_sb3.DiscriminatorCallback": callback}]}
    Path("ppo.yml").write_text(yaml.safe_dump({"claifo/dot-reach-v0": entry}))
    main(["train", "ppo.yml", *QUIET, "--eval-freq", "32", "-tb", "tb"])
    assert EventAccumulator("tb/claifo-dot-reach-v0/PPO_1").Reload().Scalars("discriminator/accuracy")
    assert read_result("logs/ppo/claifo-dot-reach-v0_1")["finished"]


def test_train_path_mapping_reaches_algorithm_unchanged(monkeypatch):
    record("dot-reach", "videos", 2)
    source, received = {"path": "videos", "crop": [0, 0, 16, 16]}, []
    initialize = CLAIfO.__init__

    def record_source(model, *args, **kwargs):
        received.append(kwargs["expert_videos"])
        initialize(model, *args, **kwargs)

    record_source.__wrapped__ = initialize
    monkeypatch.setattr(CLAIfO, "__init__", record_source)
    main(["train", write_config("a.yml", expert_videos=source, n_timesteps=8), *QUIET])
    assert received == [source] and read_result()["expert_return"] > 30


def test_search_maximizes_video_score_and_trial_can_be_retrained(monkeypatch):
    monkeypatch.setattr(CLAIfO, "video_score", lambda model, episodes: round(model.gradient_penalty, 4))
    main(["train", write_config("a.yml", select_by="video_score", n_timesteps=60), *QUIET, *SEARCH, *STUDY])
    trials = load_trials()
    assert [trial.value for trial in trials] == [round(trial.params["gradient_penalty"], 4) for trial in trials]
    main(["train", "a.yml", *QUIET, *STUDY, "--trial-id", "0", "--run-folder", "retrained"])
    assert CLAIfO.load("retrained/claifo-dot-reach-v0").gradient_penalty == trials[0].params["gradient_penalty"]


def test_search_in_threads_renders_mujoco_env():
    settings = {"env_kwargs": {"max_episode_steps": 10}, "expert_videos": {"episodes": 1, "max_episode_steps": 20}}
    config = write_config("a.yml", "claifo/cartpole-swingup-v0", n_timesteps=44, **settings)
    main(["train", config, *QUIET, *SEARCH, *STUDY, "--n-jobs", "2"])
    assert [trial.state.name for trial in load_trials()] == ["COMPLETE"] * 2


def test_search_value_error_is_not_reported_as_pruning(monkeypatch):
    monkeypatch.setattr(CLAIfO, "train", lambda *_, **__: int("bug"))
    with pytest.raises(SystemExit, match="invalid literal"):
        main(["train", write_config("a.yml"), *QUIET, *SEARCH])


def test_help_imports_no_heavy_library():
    run_python(
        """
import contextlib, sys
from claifo_sb3.cli import main
for command in ("train", "enjoy", "sweep", "report"):
    with contextlib.suppress(SystemExit):
        main([command, "--help"])
assert not {"torch", "rl_zoo3", "ray", "matplotlib", "scipy", "mujoco"} & set(sys.modules)
"""
    )
