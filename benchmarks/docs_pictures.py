"""Renders the images of the wrapper and task pages: python benchmarks/docs_pictures.py"""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from claifo_sb3 import CLAIfO, make_env, wrappers
from claifo_sb3.envs.dot import steer_to_goal
from claifo_sb3.experts import record_episodes

IMAGE_DIRECTORY = Path(__file__).resolve().parent.parent / "docs" / "images"


def render_frame(task: str = "walker-walk", size: int = 96, **options: Any) -> np.ndarray:
    with make_env(task, size=size, **options) as env:
        env.reset(seed=4)
        for _ in range(5):
            env.step(np.zeros(env.action_space.shape))
        return env.render()


def save_strip(name: str, frames: dict[str, np.ndarray]) -> None:
    widths = [image.shape[1] / image.shape[0] for image in frames.values()]
    figure = Figure((1.2 * sum(widths), 1.4), layout="constrained")
    for axes, (title, image) in zip(figure.subplots(1, len(frames), width_ratios=widths), frames.items(), strict=True):
        axes.imshow(image, interpolation="nearest")
        axes.set_title(title, fontsize=8)
        axes.axis("off")
    figure.savefig(IMAGE_DIRECTORY / f"{name}.png", dpi=100)


def plot_rewards() -> None:
    videos = [episode.frames for episode in record_episodes("dot-reach", 20, "full")]
    model = CLAIfO("CnnPolicy", make_env("dot-reach"), videos, seed=0).learn(1600)
    env = wrappers.ImitationReward(wrappers.SparseReward(make_env("dot-reach"), "is_success"), model.reward_model)
    env.reset(seed=0)
    dot = env.unwrapped
    infos = [env.step(steer_to_goal(dot._position, np.array([0.55 if t < 20 else -0.8, 0.55])))[4] for t in range(40)]
    figure = Figure((6, 1.9), layout="constrained")
    axes = figure.add_subplot(xlabel="step: the dot goes to its goal, and leaves it at step 20", ylabel="reward")
    for key, label in (("task_reward", "SparseReward"), ("imitation_reward", "ImitationReward")):
        axes.plot([info[key] for info in infos], label=label)
    axes.legend(fontsize=8)
    figure.savefig(IMAGE_DIRECTORY / "rewards.png", dpi=100)


def main() -> None:
    walker_presets = ("stock", "bright", "dark", "body", "floor", "background", "full")
    save_strip("looks-walker", {preset: render_frame(appearance=preset) for preset in walker_presets})
    doors = {preset: render_frame("adroit-door", appearance=preset) for preset in ("stock", "light", "color")}
    save_strip("looks-adroit", doors | {task: render_frame(f"adroit-{task}") for task in ("hammer", "pen", "relocate")})
    fields = [("floor_pattern", "stripes"), ("floor_pattern", "noise"), ("camera_turn", 25), ("camera_tilt", 15)]
    custom = {
        f"{name}\n{value}": render_frame(appearance={name: value}) for name, value in [*fields, ("camera_zoom", 1.4)]
    }
    save_strip("looks-custom", custom | {"random": render_frame(appearance="random")})
    save_strip(
        "looks-frame",
        {"none": render_frame()} | {name: render_frame(frame_mismatch=name) for name in wrappers.FRAME_PRESETS},
    )
    save_strip(
        "renderers",
        {name: render_frame(renderer=name) for name in ("opengl", "warp")} | {"shadows": render_frame(shadows=True)},
    )
    video = next(record_episodes("walker-walk", 1)).frames[300:]
    stacks = {"FrameStack": np.hstack(video[:3]), "FrameStack after ActionRepeat(4)": np.hstack(video[:12:4])}
    save_strip("observations", {"PixelObservation": video[0]} | stacks)
    effects = {name: name for name in ("background", "camera_shake", "exposure_drift", "caption")}
    effects |= {"zoom, letterbox": {"framing": {"zoom": 1.2, "letterbox": 0.12}}}
    effects |= {"roll, border": {"framing": {"roll": 10, "border": 0.08}}}
    save_strip("frame-effects", {title: render_frame(frame_mismatch=effect) for title, effect in effects.items()})
    tasks = ("fetch-push", "fetch-pick-and-place", "metaworld-drawer-open", "metaworld-hammer", "metaworld-sweep")
    save_strip("tasks", {task.replace("-", "\n", 1): render_frame(task, size=48) for task in tasks})
    plot_rewards()


if __name__ == "__main__":
    main()
