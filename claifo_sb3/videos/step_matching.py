"""Deciding how a stream's frames correspond to an env's steps."""

import math
import re
from collections.abc import Callable
from typing import NoReturn

from claifo_sb3.common.vec_env import StepTiming
from claifo_sb3.videos.loading import Resampling
from claifo_sb3.videos.streams import StreamInfo, Timebase

#: Below this fraction of the agent's step rate, a video's frames are repeated noticeably.
_MIN_RATE_FRACTION = 0.9
_FPS_TOLERANCE = 0.006  # MoviePy rounds the frame rate to two decimals
_RELATIVE_RATE_TOLERANCE = 0.02  # Gymnasium rounds render_fps to an integer
_RELATIVE_ASPECT_TOLERANCE = 0.05  # encoders pad the sides to multiples of 16
_DEFAULT_RECORDER_NAME = re.compile(r"rl-video-(episode|step)-[^/\\]*$")


class StepMatcher:
    """Chooses each stream's resampling for one env, and describes the choices.

    :param get_render_aspect_ratio: Returns the width over height of the env's ``render()``, or ``None``.
    """

    def __init__(self, timing: StepTiming, get_render_aspect_ratio: Callable[[], float | None]) -> None:
        self._timing, self._get_render_aspect_ratio = timing, get_render_aspect_ratio
        self._steps_per_frame = {Timebase.SIMULATOR_STEP: 1, Timebase.AGENT_STEP: timing.action_repeat}
        self._decisions: dict[object, Timebase] = {}
        self._descriptions: dict[str, None] = {}
        self._real_time_rates: dict[float, str] = {}

    def get_resampling(self, info: StreamInfo) -> Resampling | None:
        timebase, step_rate, repeat = info.timebase, self._timing.step_rate, self._timing.action_repeat
        if timebase in (Timebase.HEADER, Timebase.ARBITRARY):
            timebase = self._resolve_timebase(info)
        if timebase is Timebase.REAL_TIME:
            if step_rate is None:
                raise ValueError(
                    f"{info.name} is at {info.fps:.4g} fps, and the env does not state the duration of its step. Give "
                    "the env a dt attribute or metadata['render_fps'], or pass ExpertVideos.load(path, fps=...) with "
                    "the agent's steps per second. If each frame is one agent step, pass fps= the video's own rate."
                )
            self._real_time_rates.setdefault(info.fps or 0, info.name)
            return Resampling(step_rate)
        if timebase is Timebase.AGENT_STEP and info.fps is None:
            self._descriptions["Frames without timestamps count as one agent step each."] = None
            return None
        if timebase is Timebase.AGENT_STEP or repeat == 1:
            self._descriptions["Each frame is one agent step."] = None
        else:
            self._descriptions[f"Each frame is one simulator step, so 1 in {repeat} is kept (action_repeat)."] = None
        output_fps = step_rate or 1.0
        return Resampling(output_fps, output_fps * (repeat // self._steps_per_frame[timebase]), step_rate is None)

    def describe_repeated_frames(self) -> str | None:
        """A message about the slowest real-time video, if it is slower than the agent's steps."""
        fps, step_rate = min(self._real_time_rates, default=math.inf), self._timing.step_rate or 0
        if fps >= _MIN_RATE_FRACTION * step_rate:
            return None
        return (
            f"{self._real_time_rates[fps]} is at {fps:.4g} fps and the agent takes {step_rate:.4g} steps per second, "
            "so frames repeat and the discriminator can detect the videos by that. Raise action_repeat or record at "
            f"a higher rate. If each frame is one simulator step, pass source_fps={self._get_simulator_rate():.6g}."
        )

    def describe_choices(self) -> str:
        sentences = list(self._descriptions)
        if rates := self._real_time_rates:
            span = " to ".join(dict.fromkeys(f"{fps:.4g}" for fps in (min(rates), max(rates))))
            step_rate = self._timing.step_rate
            sentences.append(f"Real-time video at {span} fps is resampled to {step_rate:.4g} agent steps per second.")
        return " ".join(filter(None, [*sentences, self.describe_repeated_frames()]))

    def _get_simulator_rate(self) -> float:
        return (self._timing.step_rate or 0) * self._timing.action_repeat

    def _resolve_timebase(self, info: StreamInfo) -> Timebase:
        """Files with the same rate and size were written in the same way, so they must get the same timebase."""
        key = info.timebase, round(info.fps or 0, 2), info.full_size
        timebase = self._infer_timebase(info) or self._decisions.get(key)
        if timebase is None and info.timebase is Timebase.ARBITRARY:
            self._refuse(info, "is a GIF, whose frame delay is arbitrary and does not match the env's step")
        timebase = timebase or Timebase.REAL_TIME
        if self._decisions.setdefault(key, timebase) is not timebase:
            self._refuse(info, "has episodes whose lengths imply other timing than the files before it")
        return timebase

    def _infer_timebase(self, info: StreamInfo) -> Timebase | None:
        """The kind of step that each frame is, if there is evidence for one."""
        timing = self._timing
        at_true_rate = self._match_rate(info, self._get_simulator_rate())
        at_render_rate = self._match_rate(info, timing.render_fps or 0)
        has_recorder_name = bool(_DEFAULT_RECORDER_NAME.search(info.origin))
        by_length, match_count = self._match_episode_lengths(info)
        if by_length and by_length is not at_true_rate and self._has_render_shape(info):
            if at_render_rate or has_recorder_name or match_count > 1 or info.timebase is Timebase.ARBITRARY:
                return by_length
            self._refuse(info, f"has one frame for each step of the env's time limit, but is at {info.fps:.4g} fps")
        if at_render_rate:
            is_true_rate = math.isclose(
                timing.render_fps or 0, self._get_simulator_rate(), rel_tol=_RELATIVE_RATE_TOLERANCE
            )
            if not (is_true_rate or has_recorder_name or self._has_render_shape(info)):
                self._refuse(info, "is at the env's render_fps, but has another aspect ratio than the env's render()")
            return at_render_rate
        if has_recorder_name and not at_true_rate:
            if timing.action_repeat > 1:
                self._refuse(info, "was written with one frame per step, with or without the env's action repeat")
            return Timebase.SIMULATOR_STEP
        return at_true_rate

    def _match_rate(self, info: StreamInfo, simulator_rate: float) -> Timebase | None:
        """The kind of step whose rate is the stream's, if the simulator takes ``simulator_rate`` steps per second."""
        for timebase, step_count in self._steps_per_frame.items() if simulator_rate and info.fps else ():
            rate = simulator_rate / step_count
            is_match = abs((info.fps or 0) - rate) < _FPS_TOLERANCE
            if info.timebase is Timebase.ARBITRARY:  # GIF writers round or truncate delays to centiseconds
                is_match |= round(100 / (info.fps or 1)) in (int(100 / rate + 1e-6), round(100 / rate))
            if is_match:
                return timebase
        return None

    def _match_episode_lengths(self, info: StreamInfo) -> tuple[Timebase | None, int]:
        """The kind of step for which at least half of the episodes last the time limit, and how many do."""
        limit, lengths = self._timing.max_episode_steps, [length for length in info.episode_lengths if length > 1]
        for timebase, step_count in self._steps_per_frame.items() if limit and lengths else ():
            # Recorders differ in whether they keep the final frame, and MoviePy may repeat it.
            match_count = sum(length - math.ceil((limit or 0) / step_count) in (0, 1, 2) for length in lengths)
            if 2 * match_count >= len(lengths):
                return timebase, match_count
        return None, 0

    def _has_render_shape(self, info: StreamInfo) -> bool:
        if info.is_env_recording:
            return True
        aspect_ratio = self._get_render_aspect_ratio()
        if aspect_ratio is None or info.full_size is None:
            return False
        return math.isclose(info.full_size[1] / info.full_size[0], aspect_ratio, rel_tol=_RELATIVE_ASPECT_TOLERANCE)

    def _refuse(self, info: StreamInfo, cause: str) -> NoReturn:
        step_rate, remedies = self._timing.step_rate, [f"source_fps={info.fps:.6g} if it plays in real time"]
        if step_rate:
            remedies.append(f"source_fps={self._get_simulator_rate():.6g} if each frame is one simulator step")
        if step_rate and self._timing.action_repeat > 1:
            remedies.append(f"source_fps={step_rate:.6g} if each frame is one agent step")
        raise ValueError(
            f"The speed of {info.origin} is ambiguous: it {cause}. Pass {', or '.join(remedies)}, as in "
            'expert_videos={"path": ..., "source_fps": ...}.'
        )
