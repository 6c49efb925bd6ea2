"""Reports whether videos suit an env, by the alignment that training would fit."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure
from stable_baselines3.common.vec_env import VecEnv

from claifo_sb3.alignment.fitting import collect_inputs, fit_alignment
from claifo_sb3.alignment.preview import render_frame_row
from claifo_sb3.alignment.transform import OK, PROBLEM, Alignment
from claifo_sb3.common.vec_env import as_vec_env
from claifo_sb3.videos.env_loading import load_videos_for_env
from claifo_sb3.videos.writing import enlarge_frames

_DIFFERENCE_GAIN = 3


class CheckResult(NamedTuple):
    """``status`` is ``OK``, ``CORRECTED`` or ``PROBLEM``, and ``passed`` is whether it is ``OK``."""

    passed: bool
    message: str
    status: str


@dataclass(frozen=True)
class Inspection:
    alignment: Alignment
    #: For the colors ("Look"), the frame rate, the framing, and any change of exposure.
    verdicts: dict[str, CheckResult]
    #: The same frames side by side, before and after each stage, by label.
    rows: dict[str, np.ndarray]

    def __str__(self) -> str:
        return "\n".join(f"{name}: {check.status}. {check.message}" for name, check in self.verdicts.items())

    def create_figure(self) -> Figure:
        image, row_count = np.vstack(list(self.rows.values())), len(self.rows)
        figure = Figure((11, 1.5 + 1.2 * row_count), layout="constrained")
        axes = figure.add_subplot()
        axes.imshow(image)
        axes.set_xticks([])
        axes.set_yticks((np.arange(row_count) + 0.5) * len(image) / row_count, list(self.rows))
        figure.supxlabel(str(self), x=0.01, ha="left", fontsize=9, wrap=True, parse_math=False)
        return figure


def inspect_videos(source: Any, env: gym.Env | VecEnv, seed: int = 0) -> Inspection:
    """Load ``source`` and align it to ``env``, as training with ``seed`` would."""
    env = as_vec_env(env)
    videos = load_videos_for_env(source, env)
    episodes, agent_frames = collect_inputs(videos, env, seed)
    alignment = fit_alignment(episodes, agent_frames, seed)
    checks = {
        "Look": [OK if alignment.accepted and not alignment.unfit_looks else PROBLEM, alignment.reason],
        "Frame rate": [PROBLEM if videos.repeats_frames else OK, videos.timing_description],
    }
    verdicts = {
        name: CheckResult(status == OK, text, status) for name, (status, text) in (checks | alignment.checks).items()
    }
    return Inspection(alignment, verdicts, _render_rows(episodes, alignment))


def _render_rows(episodes: list[np.ndarray], alignment: Alignment) -> dict[str, np.ndarray]:
    expert, aligned, agent = np.split(alignment.picture, 3)
    without_colors, stages = replace(alignment, maps=[None] * len(alignment.maps)), {}
    if any(alignment.exposures):
        stages["exposure corrected"] = replace(without_colors, framing=None)
    if alignment.framing:
        stages["framing corrected"] = without_colors
    rows = {
        label: np.hstack(list(enlarge_frames(render_frame_row(episodes, stage)))) for label, stage in stages.items()
    }
    difference = (_DIFFERENCE_GAIN * np.abs(aligned.astype(np.int16) - agent)).clip(max=255).astype(np.uint8)
    return (
        {"expert": expert}
        | rows
        | {"aligned expert": aligned, "agent (closest)": agent, f"difference × {_DIFFERENCE_GAIN}": difference}
    )
