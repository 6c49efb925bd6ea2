"""Records an expert, learns from those videos in another appearance, and writes a curve and a GIF."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.env_util import make_vec_env
from tqdm.auto import tqdm

from claifo_sb3.algorithms.claifo import CLAIfO
from claifo_sb3.envs import make_env
from claifo_sb3.envs.tasks import get_default_action_repeat
from claifo_sb3.experiments import provenance
from claifo_sb3.experiments.checkpointing import ResumeCheckpointCallback
from claifo_sb3.experiments.evaluation import EvaluationCallback
from claifo_sb3.experiments.report import plot_curves
from claifo_sb3.experiments.run_directory import CHECKPOINT_FILENAME
from claifo_sb3.experts import record, record_episodes
from claifo_sb3.videos.writing import encode_gif

_GIF_SIDE, _GIF_STEPS = 128, 140
_EVALUATION_COUNT, _MIN_EVALUATION_INTERVAL, _EVALUATION_EPISODES = 10, 500, 3
_EXPERT_SEED, _EVALUATION_SEED_OFFSET = 1000, 1_000_000


class _PrintingEvaluationCallback(EvaluationCallback):
    def evaluate_model(self, episode_count: int) -> dict[str, Any]:
        entry = super().evaluate_model(episode_count)
        tqdm.write(f"{entry['step']:>7} steps, {entry['seconds'] / 60:4.1f} min: true return {entry['return']:.0f}")
        return entry


@dataclass(frozen=True)
class Demo:
    """``env_kwargs`` apply to the videos and to the agent's env, and ``appearance`` to the videos alone."""

    task: str
    env_kwargs: dict[str, Any]
    appearance: Any
    seed: int

    def run(self, steps: int, episodes: int, device: str, output_directory: Path) -> None:
        """Write ``videos/``, ``model.zip``, ``result.json``, ``curve.png`` and ``expert-and-agent.gif``."""
        video_directory, checkpoint_path = output_directory / "videos", output_directory / CHECKPOINT_FILENAME
        print(f"Recording the expert with appearance={self.appearance!r} into {video_directory}", flush=True)
        options = {"seed": _EXPERT_SEED, "overwrite": True, **self.env_kwargs}
        expert_return = record(self.task, video_directory, episodes, self.appearance, **options)["mean_return"]
        print(f"The expert's return is {expert_return:.0f}. Learning in the stock appearance, from the videos alone.")
        model = CLAIfO("MultiInputPolicy", self._make_env(), video_directory, seed=self.seed, device=device)
        evaluation = self._make_evaluation(steps, episodes, expert_return, output_directory)
        checkpointing = ResumeCheckpointCallback(
            lambda: model.save_checkpoint(checkpoint_path), interval_seconds=np.inf
        )
        with checkpointing.handle_stop_signals():
            model.learn(steps, [evaluation, checkpointing], progress_bar=True)
        if checkpointing.stop_signal is not None:
            print(f"Stopped. CLAIfO.load({str(checkpoint_path)!r}, env) restores the run.")
            raise SystemExit(128 + checkpointing.stop_signal)

        model.save(output_directory / "model.zip")
        evaluation.finish()
        gif_path, curve_path = output_directory / "expert-and-agent.gif", output_directory / "curve.png"
        plot_curves({"demo": [evaluation.result]}).savefig(curve_path, dpi=110)
        gif_path.write_bytes(self._render_comparison(model))
        print(
            f"The agent's return is {evaluation.result['final']['return']:.0f}, and the expert's {expert_return:.0f}."
        )
        print(f"See {gif_path} and {curve_path}")

    def _make_env(self, **overrides: Any) -> gym.Env:
        return make_env(self.task, **self.env_kwargs | overrides)

    def _make_evaluation(self, steps: int, episodes: int, expert_return: float, directory: Path) -> EvaluationCallback:
        env = make_vec_env(self._make_env, seed=self.seed + _EVALUATION_SEED_OFFSET)
        interval = max(steps // _EVALUATION_COUNT, _MIN_EVALUATION_INTERVAL)
        evaluation = _PrintingEvaluationCallback(env, interval, _EVALUATION_EPISODES, directory)
        videos = {"appearance": self.appearance, "episodes": episodes}
        evaluation.result |= {
            "name": "demo",
            "algo": "claifo",
            "env": f"claifo/{self.task}-v0",
            "seed": self.seed,
            "expert_return": expert_return,
            "settings": {"n_timesteps": steps, "env_kwargs": self.env_kwargs, "expert_videos": videos},
            "versions": provenance.get_package_versions([]),
            **provenance.get_code_identity(),
        }
        return evaluation

    def _render_comparison(self, model: CLAIfO) -> bytes:
        """A GIF of the expert in its appearance and the agent in its own, from the same start, at a larger size."""
        repeat = get_default_action_repeat(self.task)
        options = self.env_kwargs | {"size": _GIF_SIDE, "seed": self.seed}
        expert = next(record_episodes(self.task, 1, self.appearance, **options))
        expert_frames = expert.frames[::repeat][:_GIF_STEPS]
        agent_frames: list[Any] = []
        with self._make_env() as policy_env, self._make_env(size=_GIF_SIDE) as display_env:
            observation, _ = policy_env.reset(seed=self.seed)
            display_env.reset(seed=self.seed)
            for _ in expert_frames:
                agent_frames.append(display_env.render())
                action, _ = model.predict(observation, deterministic=True)
                display_env.step(action)
                observation, _, terminated, truncated, _ = policy_env.step(action)
                if terminated or truncated:
                    break
        return encode_gif(np.concatenate([expert_frames[: len(agent_frames)], agent_frames], 2), expert.fps / repeat)
