"""Recording an expert's episodes as videos."""

import math
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from claifo_sb3.common.files import read_record, require_new, write_record
from claifo_sb3.envs import make_rendered_env
from claifo_sb3.envs.keywords import OBSERVATION_KEYWORDS
from claifo_sb3.envs.tasks import get_default_action_repeat, get_default_size
from claifo_sb3.experts.policies import Policy, load_expert, make_policy
from claifo_sb3.videos.sources import MANIFEST
from claifo_sb3.videos.timing import resample
from claifo_sb3.videos.writing import write_mp4
from claifo_sb3.wrappers import Appearance
from claifo_sb3.wrappers.images import resize_frame
from claifo_sb3.wrappers.timing import DEFAULT_FPS, get_step_seconds
from claifo_sb3.wrappers.validation import parse_frame_size, require_positive_int

MAX_EPISODE_STEPS = 20_000


@dataclass(frozen=True)
class RecordedEpisode:
    """One episode, with a frame for the initial state and then ``fps`` frames a second."""

    frames: np.ndarray
    fps: float
    episode_return: float
    success: bool | None
    appearance: dict[str, Any]
    renderer: str


def _run_episode(
    env: gym.Env, policy: Policy, action_repeat: int, frame_stride: int, size: tuple[int, int], seed: int | None
) -> tuple[np.ndarray, float, dict[str, Any]]:
    """The frames, the return and the last step's info."""

    def render_frame() -> np.ndarray:
        return resize_frame(np.asarray(env.render()), size).copy()  # an env may reuse its frame buffer

    state, _ = env.reset(seed=seed)
    frames, episode_return = [render_frame()], 0.0
    for step in range(MAX_EPISODE_STEPS):
        if step % action_repeat == 0:
            action = policy(state)
        state, reward, terminated, truncated, info = env.step(action)
        if (step + 1) % frame_stride == 0:
            frames.append(render_frame())
        episode_return += float(reward)
        if terminated or truncated:
            return np.stack(frames), episode_return, info
    raise ValueError(f"An episode exceeded {MAX_EPISODE_STEPS} steps. Pass a lower max_episode_steps.")


def record_episodes(
    task: str,
    episodes: int,
    appearance: Any = "stock",
    expert: Any = None,
    size: int | tuple[int, int] | None = None,
    seed: int = 0,
    action_repeat: int | None = None,
    max_episode_steps: int | None = None,
    *,
    fps: float | None = None,
    **env_kwargs: Any,
) -> Iterator[RecordedEpisode]:
    """Render every simulator step, so that the videos suit an agent with any action repeat. See :func:`record`.

    :param fps: Render only at this rate, if the simulator's is a whole multiple of it.
    """
    if unsupported := [name for name in OBSERVATION_KEYWORDS if name in env_kwargs]:
        raise ValueError(f"{unsupported[0]} changes only the agent's observation, not a recording. Leave it out.")
    expert = load_expert(task, expert)
    if action_repeat is not None:
        require_positive_int("action_repeat", action_repeat)
    if max_episode_steps is not None:
        agent_repeat = action_repeat or get_default_action_repeat(task)
        env_kwargs["max_episode_steps"] = require_positive_int("max_episode_steps", max_episode_steps) * agent_repeat
    expert_repeat = action_repeat or getattr(expert, "action_repeat", 1)
    shape = parse_frame_size(get_default_size(task) if size is None else size)
    with make_rendered_env(task, appearance, shape, **env_kwargs) as env:
        policy = make_policy(expert, env)
        env.action_space.seed(seed)
        step_seconds, has_scene = get_step_seconds(env), env.has_wrapper_attr("renderer_name")
        step_rate = round(1 / step_seconds, 9) if step_seconds else DEFAULT_FPS
        stride = round(step_rate / fps) if fps and math.isclose(round(step_rate / fps) * fps, step_rate) else 1
        for index in range(require_positive_int("episodes", episodes)):
            episode_seed = None if index else seed
            frames, episode_return, info = _run_episode(env, policy, expert_repeat, stride, shape, episode_seed)
            yield RecordedEpisode(
                frames,
                step_rate / stride,
                episode_return,
                bool(info["is_success"]) if "is_success" in info else None,
                (env.get_wrapper_attr("appearance") if has_scene else Appearance.of(appearance)).get_changes(),
                env.get_wrapper_attr("renderer_name") if has_scene else "the env's own",
            )


def _select_frames(episode: RecordedEpisode, fps: float, cut_start: float, seconds: float | None) -> list[np.ndarray]:
    frames = episode.frames[round(cut_start * episode.fps) :]
    if len(frames) < 2:
        raise ValueError(f"cut_start={cut_start} does not fit an episode of {len(episode.frames)} frames.")
    if seconds is not None:
        frames = frames[: math.ceil(round(seconds * episode.fps, 6)) + 1]
    timed_frames = zip(np.arange(len(frames)) / episode.fps, frames, strict=True)
    return [moment.get_nearest() for moment in resample(timed_frames, fps)]


def record(
    task: str,
    out: str | os.PathLike,
    episodes: int = 20,
    appearance: Any = "stock",
    expert: Any = None,
    crf: int | None = None,
    fps: float | None = None,
    cut_start: float = 0.0,
    overwrite: bool = False,
    seconds: float | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Record an expert into a directory of MP4 files and a manifest, and return the manifest.

    :param task: As for :func:`~claifo_sb3.make_env`.
    :param out: A new or empty directory.
    :param episodes: The number of videos.
    :param appearance: The scene's appearance. A list, or ``"random"``, is sampled for each episode.
    :param expert: ``None`` for the bundled one, ``"random"``, an SB3 model or its file, or a function from the
        task's state to an action.
    :param crf: Compress lossily, at this H.264 quality (23 is usual). By default the files are lossless.
    :param fps: The files' frame rate. By default one frame for each simulator step, in real time. A rate
        that divides the simulator's records faster, because the other steps are not rendered.
    :param cut_start: Seconds to omit at the start of each video.
    :param overwrite: Replace an earlier recording in ``out``. Other files there are kept.
    :param seconds: Keep only this much of each video, for an expert that finishes early and then waits. The
        manifest's returns are still those of whole episodes.
    :param options: ``size``, ``seed``, ``action_repeat`` (simulator steps for each of the expert's actions), and
        ``make_env``'s ``frame_mismatch``, ``camera``, ``renderer``, ``shadows`` and ``max_episode_steps``, which
        gives episodes as long as ``make_env``'s. Others go to the task's constructor.
    """
    directory = Path(out).expanduser()
    if fps is not None and not 0 < fps <= 1000:
        raise ValueError(f"fps must be above 0 and at most 1,000, not {fps}.")
    if seconds is not None and not 0 < seconds < math.inf:
        raise ValueError(f"seconds must be above 0, not {seconds}. Leave it out for whole episodes.")
    if not 0 <= cut_start < math.inf:
        raise ValueError(f"cut_start must be 0 or more seconds, not {cut_start}.")
    require_new(directory, overwrite)
    previous_videos = read_record(directory / MANIFEST).get("videos", []) if (directory / MANIFEST).exists() else []
    directory.parent.mkdir(parents=True, exist_ok=True)
    # Write beside the directory, so that an interrupted recording is never loaded as a complete one.
    with tempfile.TemporaryDirectory(prefix=".recording-", dir=directory.parent) as temporary_directory:
        videos: list[dict[str, Any]] = []
        rendered_fps = None if cut_start else fps  # a cut may fall between the frames of a lower rate
        recorded_episodes = record_episodes(task, episodes, appearance, expert, fps=rendered_fps, **options)
        for index, episode in enumerate(recorded_episodes):
            name, file_fps = f"episode-{index:04d}.mp4", fps or episode.fps
            frames = _select_frames(episode, file_fps, cut_start, seconds)
            write_mp4(Path(temporary_directory, name), frames, file_fps, crf)
            videos.append(
                {"file": name, "return": episode.episode_return, "success": episode.success, "look": episode.appearance}
            )
        manifest = {
            "task": task,
            "appearance": appearance if isinstance(appearance, str) else "custom",
            "fps": file_fps,
            "one_frame_per_step": fps is None,
            "size": episode.frames.shape[1:3],
            "renderer": episode.renderer,
            "mean_return": float(np.mean([video["return"] for video in videos])),
            "videos": videos,
        }
        write_record(Path(temporary_directory, MANIFEST), manifest)
        directory.mkdir(exist_ok=True)
        for video in previous_videos:
            (directory / Path(video["file"]).name).unlink(missing_ok=True)
        for name in (*(str(video["file"]) for video in videos), MANIFEST):
            Path(temporary_directory, name).replace(directory / name)
    return read_record(directory / MANIFEST)
