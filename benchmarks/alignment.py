"""The error that alignment leaves on the foreground: python benchmarks/alignment.py

The same states are rendered with and without each mismatch, for this evaluation only. Each case's result is kept in
--cache-directory, so --scenes and --mismatches can run the benchmark in pieces. Pass --refit after changing the code.
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from alignment_scenes import DOWNSCALED, MISMATCHES, Scene

from claifo_sb3.alignment import fit_alignment
from claifo_sb3.common.files import get_cache_directory
from claifo_sb3.experiments.report import format_markdown_table

RESULTS_DIRECTORY = Path(__file__).parent / "results"
SCENES = {
    "tuning": (
        "walker-walk",
        "cartpole-swingup",
        "HalfCheetah-v5",
        "adroit-door",
        "fetch-push",
        "metaworld-drawer-open",
        "reacher-easy",
        "ball_in_cup-catch",
        "Hopper-v5",
    ),
    "held out": (
        "adroit-relocate",
        "fetch-pick-and-place",
        "metaworld-door-open",
        "acrobot-swingup",
        "cheetah-run",
        "Walker2d-v5",
    ),
}
ALL_SCENES = [task for tasks in SCENES.values() for task in tasks]


def measure_case(scene: Scene, mismatch: str) -> dict[str, Any]:
    """The mean absolute error before and after alignment, on the foreground and on the whole frame."""
    videos, agent_frames = MISMATCHES[mismatch](scene), scene.agent_frames
    start = time.process_time()
    alignment = fit_alignment(list(videos), agent_frames)
    result = {"seconds": time.process_time() - start, "accepted": alignment.accepted, "reason": alignment.reason}
    expected = scene.downscale(scene.load_large_videos()) if mismatch in DOWNSCALED else scene.load_videos()
    mask = scene.load_foreground_mask()
    errors = [np.abs(each.astype(np.int16) - expected) for each in (videos, np.stack(list(map(alignment, videos))))]
    return result | {
        "checks": alignment.checks,
        "foreground": [error[mask].mean() for error in errors],
        "frame": [error.mean() for error in errors],
    }


def compute_percent_left(case: dict[str, Any], region: str) -> float:
    before, after = case[region]
    return 100 * after / before


def summarize_cases(cases: list[dict[str, Any]]) -> dict[str, Any]:
    foreground, frame = ([compute_percent_left(case, region) for case in cases] for region in ("foreground", "frame"))
    return {
        "foreground error before (0 to 255)": float(np.median([case["foreground"][0] for case in cases])),
        "after": float(np.median([case["foreground"][1] for case in cases])),
        "% left, median": float(np.median(foreground)),
        "% left, worst": max(foreground),
        "% of the frame's error left, median": float(np.median(frame)),
        "rejected": f"{sum(not case['accepted'] for case in cases)} of {len(cases)}",
        "CPU s, worst": max(case["seconds"] for case in cases),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", nargs="+", choices=ALL_SCENES, default=ALL_SCENES)
    parser.add_argument("--mismatches", nargs="+", choices=list(MISMATCHES), default=list(MISMATCHES))
    parser.add_argument("--cache-directory", type=Path, default=get_cache_directory() / "alignment-benchmark")
    parser.add_argument("--refit", action="store_true", help="replace the kept results of these cases")
    parser.add_argument("--out", type=Path, default=RESULTS_DIRECTORY / "alignment.md")
    options = parser.parse_args()
    torch.set_num_threads(1)

    def get_result_path(task: str, mismatch: str) -> Path:
        return options.cache_directory / task / f"{mismatch}.json"

    for task in options.scenes:
        # Alternate scenes get different variants of the framing and background mismatches.
        scene = Scene(task, options.cache_directory, is_variant=ALL_SCENES.index(task) % 2 == 1)
        for mismatch in options.mismatches:
            if options.refit or not (get_result_path(task, mismatch)).exists():
                case = measure_case(scene, mismatch)
                get_result_path(task, mismatch).write_text(json.dumps(case))
                print(task, mismatch, case, flush=True)
    rows = []
    for split in ("held out", "tuning"):
        for mismatch in MISMATCHES:
            paths = [get_result_path(task, mismatch) for task in SCENES[split]]
            if cases := [json.loads(path.read_text()) for path in paths if path.exists()]:
                rows.append({"scenes": split, "mismatch": mismatch} | summarize_cases(cases))
    options.out.write_text(format_markdown_table(rows))


if __name__ == "__main__":
    main()
