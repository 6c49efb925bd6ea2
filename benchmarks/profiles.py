"""Profiles an update and `learn` on a CPU: python benchmarks/profiles.py"""

import collections
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from speed import PAPER, make_warm_model

from claifo_sb3 import CLAIfO
from claifo_sb3.experiments.report import format_markdown_table

RESULTS = Path(__file__).parent / "results"
PROFILED_STEPS = 1000
# An operator belongs to the first category with a substring of its name.
CATEGORIES = {
    "convolutions": ("conv",),
    "matrix products": ("mm",),
    "copies and conversions": ("copy", "index_select", "::cat"),
    "other operations": ("",),
}


def profile_update(model: CLAIfO, update_count: int) -> dict[str, Any]:
    with torch.profiler.profile() as profile:
        model.train(update_count, model.batch_size)
    durations: dict[str, float] = collections.defaultdict(float)
    for event in profile.key_averages():
        category = next(name for name, parts in CATEGORIES.items() if any(part in event.key for part in parts))
        durations[category] += event.self_cpu_time_total
    return {f"{category}, %": 100 * durations[category] / sum(durations.values()) for category in CATEGORIES}


def profile_learning(model: CLAIfO) -> list[dict[str, Any]]:
    methods = {
        "sampling replay": (model.trainer, "start_update"),
        "updates": (model, "train"),
        "env steps, with rendering": (model.env, "step"),
        "action selection": (model, "_compute_latest_actions"),
        "storing transitions": (model, "_store_transition"),
    }
    seconds = dict.fromkeys(methods, 0.0)

    def add_timer(function: Callable, part: str) -> Callable:
        def run(*args: Any, **kwargs: Any) -> Any:
            start = time.perf_counter()
            result = function(*args, **kwargs)
            seconds[part] += time.perf_counter() - start
            return result

        return run

    for part, (owner, name) in methods.items():
        setattr(owner, name, add_timer(getattr(owner, name), part))
    start = time.perf_counter()
    model.learn(PROFILED_STEPS, reset_num_timesteps=False)
    total = time.perf_counter() - start
    seconds["SB3's loop, callbacks and logs"] = total - sum(seconds.values())
    return [{"part": part, "ms a step": 1000 * s / PROFILED_STEPS, "%": 100 * s / total} for part, s in seconds.items()]


def main() -> None:
    cases = {"defaults": (32, 50, {}), "presets.PAPER": (64, 2, PAPER)}
    rows = [
        {"update": f"{name}, float32"}
        | profile_update(make_warm_model(size=size, precision="float32", **options), count)
        for name, (size, count, options) in cases.items()
    ]
    (RESULTS / "profile-update.md").write_text(format_markdown_table(rows))
    (RESULTS / "profile-learn.md").write_text(format_markdown_table(profile_learning(make_warm_model())))


if __name__ == "__main__":
    main()
