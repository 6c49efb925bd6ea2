"""Evaluates a model during training, and records the scores in ``result.json``."""

import time
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecEnv, sync_envs_normalization

from claifo_sb3.common.files import write_atomically, write_record
from claifo_sb3.common.vec_env import VecFrameRecorder, get_step_rate
from claifo_sb3.experiments.run_directory import BEST_MODEL_FILENAME, EVALUATIONS_FILENAME, RESULT_FILENAME
from claifo_sb3.monitoring import media

FINAL_EPISODES = 10
_MAX_CLIP_FRAMES = 200
_DEFAULT_CLIP_FPS = 20


def get_clip_fps(env: VecEnv) -> float:
    return get_step_rate(env) or _DEFAULT_CLIP_FPS


def run_episodes(policy: Any, env: VecEnv, episode_count: int, deterministic: bool = True) -> dict[str, Any]:
    """Run ``policy`` for ``episode_count`` episodes, and return the score fields of an evaluation entry."""
    successes: list[bool] = []

    def record_success(step_locals: dict[str, Any], _: dict[str, Any]) -> None:
        if step_locals["done"] and step_locals["info"].get("is_success") is not None:
            successes.append(bool(step_locals["info"]["is_success"]))

    returns, lengths = evaluate_policy(
        policy, env, episode_count, deterministic, callback=record_success, return_episode_rewards=True, warn=False
    )
    scores = {
        "returns": np.round(np.asarray(returns, float), 6).tolist(),
        "lengths": np.asarray(lengths).tolist(),
        "return": round(float(np.mean(returns)), 6),
    }
    return scores | ({"successes": successes, "success": float(np.mean(successes))} if successes else {})


def evaluate_random_policy(env: VecEnv, seed: int) -> dict[str, Any]:
    """Return the scores of uniform random actions over ``FINAL_EPISODES`` episodes."""
    env.action_space.seed(seed)

    def predict(*_: Any, **__: Any) -> tuple[np.ndarray, None]:
        return np.stack([env.action_space.sample() for _ in range(env.num_envs)]), None

    return run_episodes(SimpleNamespace(predict=predict), env, FINAL_EPISODES)


def _read_clocks() -> np.ndarray:
    return np.array([time.perf_counter(), time.process_time()])


class EvaluationCallback(BaseCallback):
    """Evaluates the model periodically, and appends each entry to ``result["evaluations"]``.

    It logs SB3's ``eval/`` values. For this package's algorithms it also logs the video score and a clip.

    :param eval_env: The env to evaluate in, with the same wrappers as the training env.
    :param eval_freq: Steps of the training ``VecEnv`` between evaluations. With 0, only :meth:`finish` evaluates.
    :param n_eval_episodes: Episodes in each evaluation.
    :param output_directory: Where to write ``result.json``, ``evaluations.npz`` and, with ``save_best_model``,
        ``best_model.zip``.
    :param select_by: The entry field that ranks models: ``return`` or ``video_score``.
    :param deterministic: Whether to evaluate deterministic actions.
    """

    def __init__(
        self,
        eval_env: VecEnv,
        eval_freq: int,
        n_eval_episodes: int = 5,
        output_directory: Path | None = None,
        save_best_model: bool = False,
        select_by: str = "return",
        deterministic: bool = True,
        verbose: int = 0,
    ) -> None:
        super().__init__(verbose)
        self.eval_env = eval_env
        self.eval_freq = eval_freq
        self.n_eval_episodes = n_eval_episodes
        self.output_directory = output_directory
        self.save_best_model = save_best_model
        self.select_by = select_by
        self.deterministic = deterministic
        self.result: dict[str, Any] = {"kind": "result", "finished": False, "evaluations": []}
        self._start_clocks = _read_clocks()
        self._previous_step = 0

    def _on_training_start(self) -> None:
        self._previous_step = self.model.num_timesteps
        # A resumed run repeats the evaluations that followed its checkpoint.
        entries = self.result["evaluations"]
        self.result["evaluations"] = [entry for entry in entries if entry["step"] <= self._previous_step]
        self._start_clocks = _read_clocks() - self.result.get("checkpoint_seconds", 0)

    def _on_step(self) -> bool:
        interval = self.eval_freq * self.training_env.num_envs
        previous_step, self._previous_step = self._previous_step, self.model.num_timesteps
        if interval <= 0 or self.model.num_timesteps // interval == previous_step // interval:
            return True
        entry = self.evaluate_model(self.n_eval_episodes)
        self.result["evaluations"].append(entry)
        self.write_result()
        return self.should_continue(entry)

    def should_continue(self, entry: dict[str, Any]) -> bool:
        """Called after each periodic evaluation. A subclass returns False to stop training."""
        return True

    def get_training_seconds(self) -> list[float]:
        """Return the wall time and the CPU time since training started, excluding evaluations."""
        return (_read_clocks() - self._start_clocks).round(1).tolist()

    def get_score(self, entry: dict[str, Any]) -> float:
        return entry.get(self.select_by, -np.inf)

    def evaluate_model(self, episode_count: int) -> dict[str, Any]:
        """Evaluate the model, log the scores, save the model if it is the best so far, and return the entry."""
        (seconds, cpu_seconds), pause_clocks = self.get_training_seconds(), _read_clocks()
        model: Any = self.model
        if model.get_vec_normalize_env() is not None:
            sync_envs_normalization(self.training_env, self.eval_env)
        # RL Zoo's algorithms lack the attribute, and may observe no frames.
        recorder = VecFrameRecorder(self.eval_env) if hasattr(model, "has_video_score") else None
        entry = {"step": model.num_timesteps, "seconds": seconds, "cpu_seconds": cpu_seconds}
        entry |= run_episodes(model, recorder or self.eval_env, episode_count, self.deterministic)
        if recorder and model.has_video_score:
            entry["video_score"] = round(model.video_score(recorder.episodes), 4)
        if recorder and media.has_tensorboard(self.logger):
            clip = recorder.episodes[0][:_MAX_CLIP_FRAMES]
            media.log_clip(self.logger, "eval/clip", clip, get_clip_fps(self.eval_env), model.num_timesteps)
        self._log_entry(entry)
        best_score = max(map(self.get_score, self.result["evaluations"]), default=-np.inf)
        if self.save_best_model and self.output_directory is not None and self.get_score(entry) > best_score:
            model.save(self.output_directory / BEST_MODEL_FILENAME)
        self._start_clocks += _read_clocks() - pause_clocks
        return entry

    def _log_entry(self, entry: dict[str, Any]) -> None:
        if self.verbose >= 1:
            print(
                f"Evaluation at step {entry['step']}: return {entry['return']:.2f} +/- {np.std(entry['returns']):.2f}"
            )
        self.logger.record("eval/mean_reward", entry["return"])
        self.logger.record("eval/mean_ep_length", float(np.mean(entry["lengths"])))
        for key, tag in (("success", "eval/success_rate"), ("video_score", "eval/video_score")):
            if key in entry:
                self.logger.record(tag, entry[key])
        self.logger.record("time/total_timesteps", entry["step"], exclude="tensorboard")
        self.logger.dump(entry["step"])

    def evaluate_final_model(self) -> None:
        self.result["final"] = self.evaluate_model(max(self.n_eval_episodes, FINAL_EPISODES))

    def finish(self) -> None:
        """Evaluate the final model unless that is done, and write the result as finished."""
        if "final" not in self.result:
            self.evaluate_final_model()
        self.result["finished"] = True
        self.result.pop("checkpoint_seconds", None)
        self.write_result()

    def write_result(self) -> None:
        if self.output_directory is None:
            return
        write_record(self.output_directory / RESULT_FILENAME, self.result)
        # SB3's format, which RL Zoo's plots read, needs the same episode count in every row.
        entries = [entry for entry in self.result["evaluations"] if len(entry["returns"]) == self.n_eval_episodes]
        if entries:
            keys = {"timesteps": "step", "results": "returns", "ep_lengths": "lengths"}
            if all(len(entry.get("successes", ())) == self.n_eval_episodes for entry in entries):
                keys["successes"] = "successes"
            with write_atomically(self.output_directory / EVALUATIONS_FILENAME) as file:
                arrays: dict[str, Any] = {name: [entry[key] for entry in entries] for name, key in keys.items()}
                np.savez(file, **arrays)
