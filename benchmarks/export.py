"""Times each export format and CameraPolicy beside ``predict``, in one run: python benchmarks/export.py"""

import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch

from claifo_sb3 import CameraPolicy, DrQv2, export_policy, make_env, wrappers
from claifo_sb3.deployment.formats import FORMATS
from claifo_sb3.envs.dot import DotEnv
from claifo_sb3.experiments.report import format_markdown_table
from claifo_sb3.learner.runner import get_device_name

OBSERVATION_SIZES, BATCH_SIZES, CAMERA_SIZES = (32, 84), (1, 256), ((120, 160), (1080, 1920))
MIN_ROUNDS, MIN_CPU_SECONDS = 15, 1.0
Functions = dict[str, Callable[[], Any]]


def measure_functions(description: str, functions: Functions) -> dict[str, str]:
    """Each function's median CPU time and its speedup over the first. They alternate, so that load affects all."""
    durations: dict[str, list[float]] = {name: [] for name in functions}
    start, round_count = time.process_time(), 0
    while round_count < MIN_ROUNDS or time.process_time() - start < MIN_CPU_SECONDS:
        round_count += 1
        for name, function in functions.items():
            function()  # the other functions have evicted this one's data from the caches
            call_start = time.process_time()
            function()
            durations[name].append(time.process_time() - call_start)
    (baseline_name, baseline), *others = ((name, statistics.median(values)) for name, values in durations.items())
    cells = {name: f"{1000 * seconds:.2f} ({baseline / seconds:.1f}x)" for name, seconds in others}
    return {"input": description, baseline_name: f"{1000 * baseline:.2f}"} | cells


def make_wrapper_baseline(model: DrQv2, frame: np.ndarray, size: int) -> Callable[[], Any]:
    """``predict`` after the env's own resizing and stacking of ``frame``, which is rendered at no cost."""
    env = DotEnv()
    env.render = lambda: frame  # type: ignore[method-assign]
    pixel_env = wrappers.PixelObservation(env, size)
    stack_env = wrappers.FrameStack(pixel_env)
    return lambda: model.predict(stack_env.observation(pixel_env.observation(None)))


def measure_size(size: int, directory: Path) -> Iterator[dict[str, str]]:
    rng = np.random.default_rng(0)
    # The same acting networks as CLAIfO's, with no need for videos.
    model = DrQv2("CnnPolicy", make_env("dot-reach", size=size), policy_flow=True, buffer_size=100, device="cpu")
    paths = {suffix: export_policy(model, directory / f"policy-{size}{suffix}") for suffix in FORMATS}
    exports = {suffix: FORMATS[suffix].load(path)[0] for suffix, path in paths.items()}
    for batch_size in BATCH_SIZES:
        batch = rng.integers(0, 256, (batch_size, 9, size, size), np.uint8)
        functions: Functions = {"predict": partial(model.predict, batch)}
        functions |= {suffix: partial(function, {"pixels": batch}) for suffix, function in exports.items()}
        yield measure_functions(f"{size} px, batch of {batch_size}", functions)
    policies = {suffix: CameraPolicy(source) for suffix, source in (paths | {"model": model}).items()}
    for height, width in CAMERA_SIZES:
        frame = rng.integers(0, 256, (height, width, 3), np.uint8)
        functions = {"predict": make_wrapper_baseline(model, frame, size)}
        functions |= {name: partial(policy.predict, frame) for name, policy in policies.items()}
        yield measure_functions(f"{size} px, CameraPolicy, {width}x{height} frame", functions)


def main() -> None:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as directory:
        rows = [row for size in OBSERVATION_SIZES for row in measure_size(size, Path(directory))]
    heading = (
        f"CPU milliseconds per call, and the speedup over `predict`. Measured on a shared "
        f"{get_device_name(torch.device('cpu'))}, 1 thread, torch {torch.__version__}, "
        f"ONNX Runtime {onnxruntime.__version__}."
    )
    text = f"{heading}\n\n{format_markdown_table(rows)}"
    print(text)
    (Path(__file__).parent / "results" / "speed-export.md").write_text(text)


if __name__ == "__main__":
    main()
