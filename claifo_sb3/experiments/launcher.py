"""The implementations of ``claifo train``, ``claifo train --resume`` and ``claifo enjoy``."""

import contextlib
import importlib
import importlib.util
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from claifo_sb3.common.files import require_new
from claifo_sb3.common.vec_env import VecFrameRecorder
from claifo_sb3.envs import register_envs, register_task
from claifo_sb3.experiments import zoo_adapter
from claifo_sb3.experiments.config import (
    Job,
    add_working_directory_to_path,
    build_config,
    find_config,
    get_algorithm,
    get_zoo_algorithm_name,
    is_pixel_algorithm,
    load_config,
    parse_zoo_flags,
)
from claifo_sb3.experiments.evaluation import get_clip_fps
from claifo_sb3.experiments.run_directory import RunDirectory, get_env_filename, list_numbered_directories
from claifo_sb3.videos.writing import encode_gif, enlarge_frames

_GIF_SIZE = 192


def _import_envs(packages: Sequence[str], env_id: str) -> None:
    """Import ``packages``, and register ``env_id`` if it is the ``claifo/`` id of an env that they define."""
    add_working_directory_to_path()  # for --gym-packages and module:function experts
    for package in packages:
        importlib.import_module(package)
    register_envs()
    for spec in list(gym.registry.values()):
        if env_id == f"claifo/{spec.id.replace('/', '.')}-v0":
            register_task(spec.id)


def run_job(job: Job) -> None:
    """Train, or resume from the checkpoint in ``job.directory``. The caller holds that directory's lock."""
    flags = parse_zoo_flags(job.zoo_arguments)
    # RL Zoo reports each of these mistakes with a traceback.
    zoo_adapter.evaluate_assignments("--env-kwargs", flags.env_kwargs)
    zoo_adapter.evaluate_assignments("--eval-env-kwargs", flags.eval_env_kwargs)
    if flags.trained_agent and not (flags.trained_agent.endswith(".zip") and Path(flags.trained_agent).is_file()):
        raise FileNotFoundError(f"--trained-agent must be an existing .zip file, not {flags.trained_agent}.")
    _import_envs(flags.gym_packages, job.config.env_id)
    zoo_adapter.run_zoo_train(job)


def train_agent(
    config_name: str | None,
    env_id: str | None,
    algo: str | None,
    assignments: Sequence[str],
    zoo_arguments: list[str],
    run_path: Path | None,
    checkpoint_seconds: float,
) -> None:
    """Start a new run.

    :param config_name: A path or a bundled name. With None, the algorithm's default configuration for ``env_id``.
    :param assignments: The ``key:value`` arguments of ``--hyperparams``.
    :param run_path: A new or empty run directory. With None, a numbered one is created.
    """
    try:
        overrides = json.loads(json.dumps(zoo_adapter.evaluate_assignments("--hyperparams", assignments)))
    except TypeError as error:
        raise ValueError(f"--hyperparams values must be plain data: {error}. Pass code as a string.") from error
    if config_name is None and algo is not None and not is_pixel_algorithm(algo):
        assert env_id is not None
        get_algorithm(algo)  # rejects an unknown name
        _import_envs(parse_zoo_flags(zoo_arguments).gym_packages, env_id)
        settings = zoo_adapter.read_zoo_hyperparameters(algo, env_id) | overrides
        config, config_path = build_config(f"{algo}-{get_env_filename(env_id)}", env_id, algo, settings), None
    else:
        config = load_config(config_name or "default", env_id, algo, overrides)
        config_path = str(find_config(config_name or "default").absolute())
    with contextlib.ExitStack() as exit_stack:
        if run_path is not None:
            directory = RunDirectory(run_path)
            exit_stack.enter_context(directory.lock())
            if not directory.is_empty():
                raise FileExistsError(f"--run-folder {run_path} is not empty. Pass another path, or use --resume.")
        run_job(Job(config, zoo_arguments, run_path, checkpoint_seconds, config_path))


def resume_run(run_path: Path, extra_arguments: list[str], checkpoint_seconds: float) -> None:
    """Continue from the last checkpoint, or restart if there is none. A finished run is not changed."""
    directory = RunDirectory(run_path.absolute())
    command = directory.command
    arguments = [*command["zoo_arguments"], "--seed", str(directory.seed), *extra_arguments]
    # The run's relative paths start from its original working directory.
    with directory.lock(), contextlib.chdir(command["cwd"] if Path(command["cwd"]).is_dir() else "."):
        if directory.is_finished():
            return print(f"{directory.path} has finished. To train its model further, use --trained-agent.")
        if directory.checkpoint_path.is_file() and "start_step" in command and parse_zoo_flags(arguments).trained_agent:
            arguments += ["--trained-agent", ""]  # the checkpoint supersedes that file, which may have been removed
        run_job(Job(directory.config, arguments, directory.path, checkpoint_seconds, command.get("config_path")))


def play_agent(
    name: str | None,
    env_id: str | None,
    algo: str | None,
    log_directory: Path,
    exp_id: int,
    gym_packages: Sequence[str],
    zoo_arguments: list[str],
    gif_path: Path | None,
    overwrite: bool,
) -> None:
    """Run a trained agent.

    :param name: A run directory or a configuration. With None, RL Zoo selects a run by ``algo`` and ``env_id``.
    :param log_directory: The directory that holds the numbered runs.
    :param exp_id: The run's number. 0 selects the latest.
    :param gif_path: Where to write the first episode.
    """
    run_paths = None
    if name is not None and RunDirectory(Path(name)).command_path.is_file():
        config = RunDirectory(Path(name)).config
        algo, env_id, run_paths = config.algo, config.env_id, [Path(name)]
    elif name is not None:
        config = load_config(name, env_id, algo)
        algo, env_id = config.algo, config.env_id
        algorithm_directory = log_directory / get_zoo_algorithm_name(algo)
        if exp_id >= 0:
            run_paths = [
                path
                for number, path in list_numbered_directories(algorithm_directory, get_env_filename(env_id))
                if exp_id in (0, number) and RunDirectory(path).matches_config(config, find_config(name))
            ]
            if not run_paths:
                raise FileNotFoundError(
                    f"{algorithm_directory} has no run of {name}{f' numbered {exp_id}' if exp_id else ''}. "
                    "Pass a run directory, or the log directory of `claifo train` with --folder."
                )
    assert env_id is not None
    if gif_path is not None:
        require_new(gif_path, overwrite)
    _import_envs(gym_packages, env_id)
    zoo_adapter.evaluate_assignments("--env-kwargs", parse_zoo_flags(zoo_arguments).env_kwargs)
    recordings: list[tuple[VecFrameRecorder, float]] = []

    def record_frames(env: VecEnv) -> VecEnv:
        recordings.append((VecFrameRecorder(env), get_clip_fps(env)))
        return recordings[0][0]

    arguments = ["--folder", str(log_directory), "--exp-id", str(exp_id), *zoo_arguments]
    arguments += [] if _can_open_window() else ["--no-render"]
    wrap_env = record_frames if gif_path else None
    zoo_adapter.run_zoo_enjoy(algo or "claifo", env_id, arguments, gym_packages, run_paths, wrap_env)
    if gif_path is not None:
        ((recorder, fps),) = recordings
        gif_path.parent.mkdir(parents=True, exist_ok=True)
        gif_path.write_bytes(encode_gif(enlarge_frames(np.asarray(recorder.episodes[0]), _GIF_SIZE), fps))


def _can_open_window() -> bool:
    has_display = sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
    return has_display and all(importlib.util.find_spec(name) for name in ("pygame", "cv2"))
