"""Plots a trained encoder's latent space, and measures what it encodes with linear probes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.manifold import TSNE
from sklearn.model_selection import StratifiedGroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from claifo_sb3.alignment import align_appearance
from claifo_sb3.common.files import read_record
from claifo_sb3.envs import make_env
from claifo_sb3.envs.keywords import MISMATCH_KEYWORDS, OBSERVATION_KEYWORDS
from claifo_sb3.envs.tasks import get_default_action_repeat
from claifo_sb3.experiments import video_cache
from claifo_sb3.experiments.run_directory import RunDirectory
from claifo_sb3.experts import record_episodes
from claifo_sb3.wrappers.images import convert_to_grayscale

UNSEEN_APPEARANCE = {"body": (0.8, 0.3, 0.7), "floor": ((0.15, 0.35, 0.1), (0.4, 0.55, 0.25))}
_POINTS_PER_EPISODE = 30
_FOLD_COUNT = 3
_DOMAIN_MARKERS = {"source": "o", "target": "^", "unseen": "x"}
_BEHAVIOR_COLORS = {"expert": ("#08519c", "#4292c6", "#17becf"), "random": ("#a63603", "#f16913", "#e7ba52")}


@dataclass(frozen=True)
class LatentReport:
    """The plot, and the accuracies of linear probes on held-out episodes.

    :param behavior_accuracy: Expert against random behavior. Chance is 1/2.
    :param look_accuracy: Source against target against unseen appearance. Chance is 1/3.
    """

    figure: Figure
    behavior_accuracy: float
    look_accuracy: float


def _record_agent_steps(
    task: str, size: tuple[int, int], env_kwargs: Mapping[str, Any], **options: Any
) -> list[np.ndarray]:
    """Record episodes with one frame for each step of ``make_env(task, **env_kwargs)``."""
    excluded_keys = (*OBSERVATION_KEYWORDS, *MISMATCH_KEYWORDS, "size", "action_repeat")
    options |= {key: value for key, value in env_kwargs.items() if key not in excluded_keys}
    if options.get("max_episode_steps"):
        options["max_episode_steps"] = video_cache.convert_time_limit(task, env_kwargs)
    repeat = env_kwargs.get("action_repeat") or get_default_action_repeat(task)
    return [episode.frames[::repeat] for episode in record_episodes(task, size=size, **options)]


def _encode_video(model: Any, video: np.ndarray) -> np.ndarray:
    """Encode evenly spaced stacks of a ``(T, H, W, 3)`` video. The first frame pads the earliest stacks."""
    spec = model.policy.observation_spec
    last_indices = np.unique(np.linspace(0, len(video) - 1, _POINTS_PER_EPISODE).round().astype(int))
    indices = (last_indices[:, None] + np.arange(1 - spec.frames, 1)).clip(0)
    frames = convert_to_grayscale(video[indices]).repeat(3, -1) if spec.is_grayscale else video[indices]
    stacks = torch.as_tensor(frames, device=model.device).movedim(-1, 2).flatten(1, 2)
    with torch.no_grad():
        return model.policy.encoder(stacks).cpu().numpy()


def plot_latents(
    model: Any,
    task: str,
    source: Any,
    target: Any = "stock",
    unseen: Any = UNSEEN_APPEARANCE,
    episodes: int = 6,
    expert: Any = None,
    env_kwargs: Mapping[str, Any] | None = None,
) -> LatentReport:
    """Plot PCA and t-SNE projections of the latents of expert and random behavior in three appearances.

    Frames are processed as in training. If the model aligns its videos, the source frames go through that alignment,
    and the unseen frames through a newly fitted one. The encoder is not changed.

    :param model: A trained model of this package.
    :param source: The appearance of the model's videos.
    :param target: The appearance of its env.
    :param unseen: An appearance that it was not trained on.
    :param episodes: Episodes of each behavior in each appearance, at least 3.
    :param expert: As for ``record``.
    :param env_kwargs: The model's other ``make_env`` keywords.
    """
    if episodes < _FOLD_COUNT:
        raise ValueError(f"episodes must be at least {_FOLD_COUNT}, for cross-validation, not {episodes}.")
    env_kwargs = dict(env_kwargs or {})
    size = model.policy.observation_spec.size
    latents, labels = [], []
    for domain_index, (domain, appearance) in enumerate(zip(_DOMAIN_MARKERS, (source, target, unseen), strict=True)):
        # Each domain has its own seed, so that a probe cannot match states across domains.
        options = {"episodes": episodes, "appearance": appearance, "seed": domain_index}
        options["frame_mismatch"] = env_kwargs.get("frame_mismatch") if domain == "target" else None
        videos_by_behavior = [
            _record_agent_steps(task, size, env_kwargs, expert=policy, **options) for policy in (expert, "random")
        ]
        alignment = model.alignment if domain == "source" else None
        if domain == "unseen" and model.alignment is not None:
            with make_env(task, **env_kwargs | {"appearance": target, "size": size}) as env:
                alignment = align_appearance(videos_by_behavior[0], env)
        for behavior_index, videos in enumerate(videos_by_behavior):
            for video in videos:
                latents.append(_encode_video(model, alignment(video) if alignment else video))
                labels += [(behavior_index, domain_index, len(latents))] * len(latents[-1])
    points, (behaviors, domains, episode_ids) = np.concatenate(latents), np.array(labels).T
    probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000))
    behavior_accuracy, domain_accuracy = (
        float(cross_val_score(probe, points, targets, groups=episode_ids, cv=StratifiedGroupKFold(_FOLD_COUNT)).mean())
        for targets in (behaviors, domains)
    )
    figure = _plot_projections(points, behaviors, domains)
    figure.suptitle(
        f"Linear probe: behavior {behavior_accuracy:.0%} (chance 50%), appearance {domain_accuracy:.0%} (chance 33%)"
    )
    return LatentReport(figure, behavior_accuracy, domain_accuracy)


def _plot_projections(points: np.ndarray, behaviors: np.ndarray, domains: np.ndarray) -> Figure:
    figure = Figure((10, 4.2), layout="constrained")
    projections = {"PCA": PCA(2), "t-SNE": TSNE(2, random_state=0)}
    for axes, (title, projection) in zip(figure.subplots(1, 2), projections.items(), strict=True):
        projected = projection.fit_transform(points)
        for behavior_index, (behavior, colors) in enumerate(_BEHAVIOR_COLORS.items()):
            for domain_index, (domain, marker) in enumerate(_DOMAIN_MARKERS.items()):
                x, y = projected[(behaviors == behavior_index) & (domains == domain_index)].T
                axes.scatter(x, y, 10, colors[domain_index], marker=marker, alpha=0.7, label=f"{behavior}, {domain}")
        axes.set(title=title, xticks=[], yticks=[])
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    return figure


def write_latent_plots(result_paths: list[Path], source: Any, output_directory: Path) -> None:
    """Plot the latent space of each finished run.

    :param source: The appearance of the videos. By default the one in the run's configuration.
    """
    for index, result_path in enumerate(result_paths):
        if not read_record(result_path)["finished"]:
            continue
        run = RunDirectory(result_path.parent)
        task, env_kwargs = video_cache.get_task(run.config.env_id), run.env_kwargs
        videos, options = run.config.hyperparameters.get("expert_videos"), {}
        if task is not None and video_cache.is_recording_description(videos):
            options = {"appearance": "stock"} | video_cache.get_recording_options(videos, task, env_kwargs, run.seed)
        appearance = source or options.get("appearance")
        if task is None or appearance is None:
            raise ValueError(f"--latents needs a claifo/<task>-v0 env and, for {run.path}, an appearance in --source.")
        target = env_kwargs.get("appearance", "stock")
        report = plot_latents(
            run.load_model(), task, appearance, target, expert=options.get("expert"), env_kwargs=env_kwargs
        )
        filename = re.sub(r"[^\w.-]", "_", f"latents-{index}-{run.config.name}-seed-{run.seed}.png")
        report.figure.savefig(output_directory / filename, dpi=100)
        print(f"{filename}: behavior {report.behavior_accuracy:.0%}, appearance {report.look_accuracy:.0%}")
