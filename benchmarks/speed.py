"""Times each part beside a stated baseline, in one run: python benchmarks/speed.py

Each row is written as soon as it is measured. On a machine with a GPU, the updates run there.
"""

import argparse
import functools
import itertools
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from claifo_sb3.wrappers import ImitationReward
from claifo_sb3.wrappers.frame_mismatch import import_albumentations
from plain_baseline import PlainLearner
from stable_baselines3 import PPO, SAC, TD3
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.utils import get_device
from stable_baselines3.common.vec_env import SubprocVecEnv

from claifo_sb3 import CLAIfO, ContrastiveExtractor, DiscriminatorCallback, make_env, presets
from claifo_sb3.buffers.replay import FrameReplayBuffer
from claifo_sb3.envs.tasks import get_default_action_repeat
from claifo_sb3.experiments.report import format_markdown_table
from claifo_sb3.experts import record_episodes
from claifo_sb3.learner.augmentations import AUGMENTATIONS, UserAugmentation
from claifo_sb3.learner.runner import get_compute_dtype, get_device_name

WALKER, DEVICE = "walker-walk", get_device("auto")
PAPER = presets.PAPER | {"augmentation": "brightness"}
WARM_UP_STEPS, TIMED_STEPS = 320, 448
type Rows = Iterator[dict[str, Any]]


def measure_milliseconds(work: Callable[[], Any], budget_seconds: float = 0.4, min_repeats: int = 3) -> float:
    """The median, after one call to warm up."""
    durations: list[float] = []
    while len(durations) <= min_repeats or sum(durations[1:]) < budget_seconds:
        start = time.perf_counter()
        work()
        if DEVICE.type == "cuda":
            torch.cuda.synchronize()
        durations.append(time.perf_counter() - start)
    return 1000 * statistics.median(durations[1:])


def make_row(
    work: str, value: float, baseline: str = "", baseline_value: float | None = None, unit: str = "ms"
) -> dict[str, Any]:
    ratio = None if baseline_value is None else baseline_value / value
    return {
        "work": work,
        "unit": unit,
        "value": value,
        "baseline": baseline,
        "its value": baseline_value,
        "ratio": ratio,
    }


@functools.cache
def record_videos(task: str, size: int | None) -> list[np.ndarray]:
    episodes = record_episodes(task, 1, size=size, max_episode_steps=200)
    return [episode.frames[:: get_default_action_repeat(task)] for episode in episodes]


def make_warm_model(task: str = WALKER, size: int | None = None, env_count: int = 1, **options: Any) -> CLAIfO:
    """A model past its alignment and any graph capture."""
    has_workers = env_count > 1 and DEVICE.type == "cuda"
    env = make_vec_env(lambda: make_env(task, size=size), env_count, vec_env_cls=SubprocVecEnv if has_workers else None)
    options |= {"learning_starts": WARM_UP_STEPS, "buffer_size": 5000, "seed": 0}
    model = CLAIfO("MultiInputPolicy", env, record_videos(task, size), **options).learn(WARM_UP_STEPS + 1)
    model.train(4 * (DEVICE.type == "cuda"), model.batch_size)
    return model


def measure_steps_per_second(model: Any, callback: Any = None) -> float:
    start, first_step = time.perf_counter(), model.num_timesteps
    model.learn(TIMED_STEPS, callback, reset_num_timesteps=False)
    return (model.num_timesteps - first_step) / (time.perf_counter() - start)


def time_updates() -> Rows:
    baseline = measure_milliseconds(PlainLearner(256, DEVICE).run_update)
    cases = [("`presets.PAPER`", 64, PAPER), ("defaults", 32, {})]
    cases += [(f"{label}, float32", size, options | {"precision": "float32"}) for label, size, options in cases]
    cases += [("defaults", 48, {}), ("defaults", 84, {}), ("`patch_size=0`", 32, {"patch_size": 0})]
    cases += [("`compile_update`", 32, {"compile_update": True})] * (DEVICE.type == "cuda")
    for label, size, options in cases:
        model = make_warm_model(size=size, **options)
        duration = measure_milliseconds(functools.partial(model.train, 1, model.batch_size), 1)
        yield make_row(f"Update, {label}, {size} px", duration, "plain update", baseline)


def time_learning() -> Rows:
    """With one thread, and then with two, where gradients are computed during the rollout."""
    thread_count = torch.get_num_threads()
    cases = [(WALKER, 32, 1), (WALKER, 84, 1), (WALKER, 32, 16), ("Hopper-v5", 48, 1), ("metaworld-drawer-open", 48, 1)]
    for task, size, env_count in cases:
        model, rates = make_warm_model(task, size, env_count), []
        for count in (1, 2):
            torch.set_num_threads(count)
            rates.append(measure_steps_per_second(model))
        torch.set_num_threads(thread_count)
        model.env.close()
        label = f"`learn`, {task}, {size} px, {env_count} env(s), two threads"
        yield make_row(label, rates[1], "one thread", rates[0], "steps a second") | {"ratio": rates[1] / rates[0]}


def time_callback() -> Rows:
    off_policy = {"buffer_size": 5000, "learning_starts": WARM_UP_STEPS, "batch_size": 64, "train_freq": 4}
    for algorithm, options in ((SAC, off_policy), (PPO, {"n_steps": WARM_UP_STEPS})):
        durations = []
        for callback in (DiscriminatorCallback(record_videos(WALKER, None), learning_starts=100), None):
            env = make_env(WALKER) if callback is None else ImitationReward(make_env(WALKER))
            networks = {"features_extractor_class": ContrastiveExtractor}
            model = algorithm("CnnPolicy", env, policy_kwargs=networks, **options).learn(WARM_UP_STEPS, callback)
            durations.append(1000 / measure_steps_per_second(model, callback))
        label = f"{algorithm.__name__} step with `DiscriminatorCallback`"
        yield make_row(label, durations[0], "the same on the task reward", durations[1])


def time_rendering() -> Rows:
    import shimmy
    from dm_control import suite

    def make_shimmy_walker(size: int) -> gym.Env:
        camera = {"height": size, "width": size, "camera_id": 0}
        return shimmy.DmControlCompatibilityV0(suite.load("walker", "walk"), "rgb_array", camera)

    def make_gymnasium_door(size: int) -> gym.Env:
        return gym.make("AdroitHandDoor-v1", render_mode="rgb_array", width=size, height=size)

    for task, size, make_baseline in (
        *((WALKER, size, make_shimmy_walker) for size in (32, 84)),
        *(("adroit-door", size, make_gymnasium_door) for size in (48, 84)),
    ):
        durations = {}
        for renderer in ("opengl", "warp"):
            with make_env(task, size=size, action_repeat=1, renderer=renderer) as env:
                env.reset(seed=0)
                action = np.zeros_like(env.action_space.sample())
                durations[renderer] = measure_milliseconds(functools.partial(env.step, action), 0.2)
        with make_baseline(size) as env:
            env.reset(seed=0)
            baseline = measure_milliseconds(lambda env=env, action=action: (env.step(action), env.render()))
        for renderer, duration in durations.items():
            yield make_row(
                f"Rendered step, {task}, {size} px, {renderer}", duration, "the env's own renderer", baseline
            )


def time_prediction() -> Rows:
    for size, batch_size in ((64, 1), (64, 16), (128, 16)):
        env = make_env(WALKER, size=size)
        models = (
            CLAIfO("CnnPolicy", env, record_videos(WALKER, None), buffer_size=99),
            TD3("CnnPolicy", env, buffer_size=1),
        )
        batch = np.stack([env.reset(seed=seed)[0] for seed in range(batch_size)])
        duration, baseline = (measure_milliseconds(functools.partial(model.predict, batch), 0.2) for model in models)
        yield make_row(f"`predict`, {size} px, batch of {batch_size}", duration, "SB3's TD3", baseline)


def time_replay() -> Rows:
    for size in (32, 128):
        env = make_env(WALKER, size=size)
        stack = np.ones((1, *env.observation_space.shape), np.uint8)
        buffers = [cls(2000, env.observation_space, env.action_space) for cls in (FrameReplayBuffer, ReplayBuffer)]
        for buffer, step in itertools.product(buffers, range(2000)):
            buffer.add(stack, stack, np.zeros((1, 6)), np.zeros(1), np.array([step % 500 == 499]), [{}])
        duration, baseline = (measure_milliseconds(functools.partial(buffer.sample, 256), 0.2) for buffer in buffers)
        yield make_row(f"Replay sample of 256, {size} px", duration, "SB3's buffer", baseline)
        step_bytes = sum(array.nbytes for _, array in buffers[0].export_arrays()) / buffers[0].size()
        baseline = sum(part.nbytes for part in vars(buffers[1]).values() if isinstance(part, np.ndarray)) / 2000
        yield make_row(f"Replay memory, {size} px", step_bytes / 1000, "SB3's buffer", baseline / 1000, "kB a step")


def time_augmentations() -> Rows:
    A = import_albumentations()
    jitter = [A.ColorJitter(0.8, 0.8, 0.8, 0.2, p=1), A.ToGray(p=0.2), A.InvertImg(p=0.2)]
    for size in (32, 128):
        crop = A.RandomResizedCrop((size, size), (0.8, 1), (0.9, 1.1))
        pipelines = {
            "shift": [A.Pad(4, border_mode=1), A.RandomCrop(size, size)],
            "brightness": [A.MultiplicativeNoise((1, 4), p=1)],
            "color": [*jitter, A.GaussianBlur((3, 3), (1, 2), p=0.2), A.ChannelShuffle(p=0.2)],
            "full": [*jitter, A.HorizontalFlip(p=0.1), A.VerticalFlip(p=0.1), A.GaussianBlur((3, 3), p=0.1), crop],
        }
        stacks = torch.randint(256, (128, 9, size, size), device=DEVICE).float()
        for name, transforms in pipelines.items():
            duration, baseline = (
                measure_milliseconds(lambda augment=augment, stacks=stacks: augment(stacks.clone()), 0.1, 2)
                for augment in (AUGMENTATIONS[name], UserAugmentation(A.Compose(transforms)))
            )
            yield make_row(f"Augment 128 stacks, {name}, {size} px", duration, "albumentations", baseline)


def time_command_line() -> Rows:
    command = [sys.executable, "-m", "claifo_sb3", "train", "--help"]
    yield make_row(
        "`claifo train --help`", measure_milliseconds(lambda: subprocess.run(command, check=True, capture_output=True))
    )


SECTIONS = {
    "updates": time_updates,
    "learning": time_learning,
    "callback": time_callback,
    "rendering": time_rendering,
    "prediction": time_prediction,
    "replay": time_replay,
    "augmentations": time_augmentations,
    "command-line": time_command_line,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, help="by default every section")
    parser.add_argument("--out", type=Path, help="the table's file; by default a complete run replaces the stored one")
    options, rows = parser.parse_args(), []
    if sys.platform == "linux":  # the envs' own renderers do not find EGL by themselves
        os.environ.setdefault("MUJOCO_GL", "egl")
    stored_path = Path(__file__).parent / "results" / f"speed-{DEVICE.type}.md"
    output_path = options.out or (None if options.only else stored_path)
    precision = str(get_compute_dtype("auto", DEVICE)).removeprefix("torch.")
    hardware = f"{get_device_name(DEVICE)}, {torch.get_num_threads()} thread(s), torch {torch.__version__}"
    heading = f"Measured on {hardware}, in {precision} unless stated."
    for row in itertools.chain(*(SECTIONS[name]() for name in options.only or SECTIONS)):
        print(*(f"{value:.3g}" if isinstance(value, float) else value or "" for value in row.values()), flush=True)
        rows.append(row)
        if output_path is not None:
            output_path.write_text(f"{heading}\n\n{format_markdown_table(rows)}")


if __name__ == "__main__":
    main()
