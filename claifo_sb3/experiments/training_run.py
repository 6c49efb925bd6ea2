"""One training run: its videos, its description in ``result.json``, its checkpoints and its final files."""

import inspect
import json
import shlex
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import configure

from claifo_sb3.common.files import read_record
from claifo_sb3.experiments import provenance, video_cache
from claifo_sb3.experiments.checkpointing import ResumeCheckpointCallback
from claifo_sb3.experiments.config import VIDEO_KEYS, Job, get_algorithm, parse_zoo_flags
from claifo_sb3.experiments.evaluation import EvaluationCallback, evaluate_random_policy
from claifo_sb3.experiments.run_directory import (
    REPLAY_BUFFER_FILENAME,
    RESULT_FILENAME,
    VEC_NORMALIZE_FILENAME,
    RunDirectory,
    create_numbered_directory,
)
from claifo_sb3.learner.runner import get_compute_dtype, get_device_name
from claifo_sb3.videos.sources import MANIFEST

_NON_SETTING_ARGUMENTS = ("seed", "device", "verbose", "tensorboard_log", "_init_setup_model")
#: The fields of a trained agent's result that identify the experiment it came from.
_PARENT_KEYS = ("settings", "source_hash", "continued_from")


class TrainingRun:
    """The state of a run that is independent of RL Zoo.

    :param job: The run's inputs.
    :param seed: The run's seed.
    """

    def __init__(self, job: Job, seed: int) -> None:
        self.job, self.seed = job, seed
        #: Set by the caller once a numbered directory is allocated, if ``job`` names none.
        self.directory = RunDirectory(job.directory or Path())
        self.is_resuming = job.directory is not None and self.directory.checkpoint_path.is_file()
        self._previous_command = self.directory.command if self.is_resuming else {}
        #: The model's step count when the run first started: not 0 with ``--trained-agent``.
        self.start_step = 0
        self._recorded_paths: dict[str, str] = {}
        #: Fields of ``result.json``.
        self.description: dict[str, Any] = {
            "name": job.config.name,
            "algo": job.config.algo,
            "env": job.config.env_id,
            "seed": seed,
            "expert_return": None,
            "threads": torch.get_num_threads(),
            **provenance.get_code_identity(),
            "versions": provenance.get_package_versions(parse_zoo_flags(job.zoo_arguments).gym_packages),
        }

    def record_settings(self, settings: dict[str, Any]) -> None:
        """Describe the run by ``settings``, with the constructor's defaults for the keys that it lacks.

        A run with ``--trained-agent`` inherits those keys from that model, so it gets no defaults.
        """
        is_continued = self._previous_command.get("start_step") or parse_zoo_flags(self.job.zoo_arguments).trained_agent
        parameters: Any = {} if is_continued else inspect.signature(get_algorithm(self.job.config.algo)).parameters
        defaults = {
            name: parameter.default
            for name, parameter in parameters.items()
            if name not in _NON_SETTING_ARGUMENTS and isinstance(parameter.default, int | float | str | tuple | None)
        }
        if ":" in self.job.config.algo:  # editing the user's class changes the experiment
            module_path = Path(inspect.getfile(get_algorithm(self.job.config.algo)))
            defaults["algo_source_hash"] = provenance.hash_files([module_path])
        self.description["settings"] = json.loads(json.dumps(defaults | settings, default=str))

    def resolve_videos(
        self, settings: dict[str, Any], env_kwargs: dict[str, Any], eval_env_kwargs: dict[str, Any]
    ) -> dict[str, Any]:
        """Return the video arguments in ``settings``, with each description replaced by its recording's path."""
        sources = {key: settings[key] for key in VIDEO_KEYS if settings.get(key) is not None}
        scores_source = sources.get("expert_videos")
        for key, source in sources.items():
            if video_cache.is_recording_description(source):
                task = video_cache.get_task(self.job.config.env_id)
                options = video_cache.get_recording_options(source, task, env_kwargs, self.seed)
                if source.get("appearance") == video_cache.RANDOM_PER_SEED:
                    self.description["sampled_appearance"] = options["appearance"]
                # A resumed run keeps its videos, even if the code that recorded them has changed.
                path = self._previous_command.get("recorded_videos", {}).get(key)
                if path is None or not Path(path, MANIFEST).is_file():
                    path = str(video_cache.get_or_record_videos(options))
                sources[key] = self._recorded_paths[key] = path
                if key == "expert_videos":
                    scoring_options = video_cache.get_scoring_options(options, eval_env_kwargs)
                    is_same = scoring_options == options
                    scores_source = path if is_same else str(video_cache.get_or_record_videos(scoring_options))
            else:
                self.description.setdefault("video_files", {})[key] = provenance.hash_video_files(source)
        self.description |= _read_expert_scores(scores_source)
        return sources

    def start(self, model: Any, evaluation: EvaluationCallback | None, tensorboard_log: str | None) -> None:
        """Write ``command.json``, give ``model`` its own TensorBoard directory, and describe the run in its result."""
        trained_agent = parse_zoo_flags(self.job.zoo_arguments).trained_agent
        if not self.is_resuming:
            self.start_step = model.num_timesteps
        elif "start_step" in self._previous_command or not trained_agent:
            self.start_step = self._previous_command.get("start_step", 0)
        else:  # earlier versions did not store it
            self.start_step = type(model).load(trained_agent, device="cpu").num_timesteps
        tensorboard_directory = self._previous_command.get("tensorboard_directory")
        if tensorboard_log is not None:
            # SB3 numbers the directory without reserving it, so concurrent runs would share one.
            tensorboard_directory = tensorboard_directory or str(
                create_numbered_directory(Path(tensorboard_log), type(model).__name__)
            )
            model.set_logger(configure(tensorboard_directory, ["tensorboard", *["stdout"] * (model.verbose >= 1)]))
        self.directory.write_command(
            self.job,
            seed=self.seed,
            start_step=self.start_step,
            recorded_videos=self._recorded_paths,
            tensorboard_directory=tensorboard_directory,
        )
        self.save_normalization(model)  # `enjoy` needs the file for the models that callbacks save
        if evaluation is not None:
            previous = read_record(self.directory.result_path) if self.is_resuming else {}
            previous.pop("format_version", None)
            evaluation.result |= previous | self.description | self._describe_history(model, previous, trained_agent)

    def _describe_history(self, model: Any, previous: dict[str, Any], trained_agent: str) -> dict[str, Any]:
        dtype = get_compute_dtype(getattr(model, "precision", "float32"), model.device)
        hardware = f"{get_device_name(model.device)}, {str(dtype).removeprefix('torch.')}"
        history: dict[str, Any] = {"hardware": list(dict.fromkeys([*previous.get("hardware", []), hardware]))}
        if previous and (inputs := _get_inputs(previous)) != _get_inputs(self.description):
            history["earlier_inputs"] = [
                *previous.get("earlier_inputs", []),
                inputs | {"commit": previous.get("commit")},
            ]
        if trained_agent and "continued_from" not in previous:
            result_path = Path(trained_agent).with_name(RESULT_FILENAME)
            parent = read_record(result_path) if result_path.is_file() else {}
            origin = {key: value for key, value in parent.items() if key in _PARENT_KEYS}
            history["continued_from"] = {"step": self.start_step} | (origin or {"path": trained_agent})
        return history

    def learn_with_checkpoints(
        self,
        model: Any,
        n_timesteps: int,
        callbacks: list[BaseCallback],
        evaluation: EvaluationCallback,
        **learn_kwargs: Any,
    ) -> int | None:
        """Train until ``n_timesteps`` past the run's first step. Return the signal that interrupted it, if any."""

        def save_checkpoint() -> None:
            evaluation.result["checkpoint_seconds"] = evaluation.get_training_seconds()
            evaluation.write_result()
            self.save_normalization(model)
            model.save_checkpoint(self.directory.checkpoint_path)

        checkpointing = ResumeCheckpointCallback(save_checkpoint, self.job.checkpoint_seconds)
        remaining_steps = max(self.start_step + n_timesteps - model.num_timesteps, 0)
        # Resetting the step count of a trained model would restart its random actions and its noise schedule.
        is_new_model = not self.is_resuming and self.start_step == 0
        with checkpointing.handle_stop_signals():
            model.learn(remaining_steps, [*callbacks, checkpointing], reset_num_timesteps=is_new_model, **learn_kwargs)
        return checkpointing.stop_signal

    def save_normalization(self, model: Any) -> None:
        if (vec_normalize := model.get_vec_normalize_env()) is not None:
            vec_normalize.save(self.directory.zoo_directory / VEC_NORMALIZE_FILENAME)

    def save_model(self, model: Any, save_replay_buffer: bool) -> None:
        model.save(self.directory.model_path)
        self.save_normalization(model)
        if save_replay_buffer and hasattr(model, "save_replay_buffer"):
            model.save_replay_buffer(self.directory.path / REPLAY_BUFFER_FILENAME)

    def exit_on_signal(self, signal_number: int) -> None:
        print(f"Stopped and saved. To continue: claifo train --resume {shlex.quote(str(self.directory.path))}")
        raise SystemExit(128 + signal_number)

    def finish(self, evaluation: EvaluationCallback) -> None:
        """Evaluate the final model and, if the expert's return is known, a random policy. Remove the checkpoint."""
        evaluation.evaluate_final_model()
        if self.description["expert_return"] is not None:
            evaluation.result["random_return"] = evaluate_random_policy(evaluation.eval_env, self.seed)["return"]
        evaluation.finish()
        self.directory.checkpoint_path.unlink(missing_ok=True)
        print(f"Final return {evaluation.result['final']['return']:.2f}. Saved to {self.directory.path}")


def _get_inputs(result: dict[str, Any]) -> dict[str, Any]:
    """Return the inputs of a run that can change between stopping and resuming it."""
    env_kwargs = result.get("settings", {}).get("env_kwargs")
    return {
        "source_hash": result.get("source_hash"),
        "video_files": result.get("video_files"),
        "env_kwargs": env_kwargs,
    }


def _read_expert_scores(source: Any) -> dict[str, float]:
    """Return the mean return and the success rate in the manifest of a recording, if ``source`` is one."""
    path = source["path"] if isinstance(source, dict) else source
    if not isinstance(path, str) or not (manifest_path := Path(path, MANIFEST).expanduser()).is_file():
        return {}
    manifest = read_record(manifest_path)
    scores = {}
    if isinstance(manifest.get("mean_return"), int | float):
        scores["expert_return"] = manifest["mean_return"]
    successes = [video.get("success") for video in manifest.get("videos", [])]
    if successes and None not in successes:
        scores["expert_success"] = float(np.mean(successes))
    return scores
