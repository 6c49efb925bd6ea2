"""A photograph or a moving video as the background."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from claifo_sb3.wrappers.effects.base import FrameEffect, parse_rgb
from claifo_sb3.wrappers.images import resize_frame
from claifo_sb3.wrappers.timing import DEFAULT_FPS
from claifo_sb3.wrappers.validation import require_in_range
from PIL import Image, ImageOps, ImageSequence, UnidentifiedImageError

MAX_VIDEO_SECONDS = 20
_MAX_STORED_SIDE = 256  # of a video's frames in memory
_KEY_TOLERANCE = 12  # gray levels
_PATTERN_GRID = (5, 5, 3)
_PATTERN_PERIOD = 3.0


def _parse_source(source: Any) -> Path | np.ndarray:
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser().absolute()
        if not path.is_file():
            raise FileNotFoundError(f"The background source {path} is not a file. Give an image or a video.")
        return path
    is_rgb = isinstance(source, np.ndarray) and source.ndim in (3, 4) and source.shape[-1] == 3
    if not is_rgb or source.dtype != np.uint8 or not source.size:
        raise ValueError("source must be a file, a uint8 (H, W, 3) or (T, H, W, 3) array, or a list of those.")
    return source.reshape(-1, *source.shape[-3:])


def _read_timed_images(source: Path | np.ndarray) -> Iterator[tuple[float, Image.Image]]:
    if isinstance(source, np.ndarray):
        yield from ((index / DEFAULT_FPS, Image.fromarray(frame)) for index, frame in enumerate(source))
        return
    try:
        image = Image.open(source)
    except UnidentifiedImageError:
        yield from _decode_video(source)
        return
    with image:
        seconds = 0.0
        for frame in [image] if image.format == "MPO" else ImageSequence.Iterator(image):  # MPO is a phone's JPEG
            yield seconds, ImageOps.exif_transpose(frame).convert("RGB")
            seconds += (frame.info.get("duration") or 1000 / DEFAULT_FPS) / 1000


def _decode_video(path: Path) -> Iterator[tuple[float, Image.Image]]:
    import av  # importing FFmpeg's libraries takes a tenth of a second

    try:
        with path.open("rb") as file, av.open(file, "r") as container:
            for index, frame in enumerate(container.decode(video=0)):
                seconds = index / DEFAULT_FPS if frame.time is None else frame.time
                yield seconds, frame.to_image().rotate(frame.rotation, expand=True)
    except (av.FFmpegError, IndexError) as error:
        raise ValueError(f"The background source {path} is not a readable image or video: {error}") from error


def _load_clip(source: Path | np.ndarray, size: tuple[int, int]) -> tuple[np.ndarray, list[np.ndarray]]:
    """Timestamps from 0, and frames that are scaled and center-cropped to the aspect ratio of ``size``."""
    timestamps: list[float] = []
    frames: list[np.ndarray] = []
    scale = min(_MAX_STORED_SIDE / max(size), 1)
    video_size = (max(round(scale * size[1]), 1), max(round(scale * size[0]), 1))
    for seconds, image in _read_timed_images(source):
        if timestamps and seconds - timestamps[0] > MAX_VIDEO_SECONDS:
            break
        timestamps.append(seconds)
        frames.append(np.asarray(ImageOps.fit(image, video_size if frames else size[::-1], Image.Resampling.BILINEAR)))
    if not frames:
        raise ValueError(f"The background source {source} has no frames.")
    return np.array(timestamps) - timestamps[0], frames


class Background(FrameEffect):
    """Replace the background with a photograph, a video or a moving color pattern.

    Over :class:`MujocoRender` or :class:`SceneAppearance`, the background is whatever no object covers. In any other
    env it is the pixels of one color.

    :param source: An image or video file, a uint8 array of one frame or of frames at 30 fps, or a list of those to
        sample from at each reset. A video's first 20 seconds play forward and backward from a random time.
        By default a random color pattern.
    :param floor: Also replace a MuJoCo scene's planes.
    :param key_color: Replace the pixels of this RGB color, from 0 to 1. Without a MuJoCo scene, the default is
        the most frequent color of each frame.
    :param speed: The playback speed relative to simulated time. 0 gives a still background.
    """

    def __init__(
        self,
        env: gym.Env,
        source: Any = None,
        floor: bool = False,
        key_color: Sequence[float] | None = None,
        speed: float = 1.0,
    ) -> None:
        super().__init__(env, source=source, floor=floor, key_color=key_color, speed=speed)
        is_list = isinstance(source, list | tuple) and len(source) > 0
        self._sources = [] if source is None else [_parse_source(entry) for entry in (source if is_list else [source])]
        self._key_color = None if key_color is None else parse_rgb("key_color", key_color)
        self._floor, self._speed = floor, require_in_range("speed", speed, 0, 100)
        self._clips: dict[tuple[int, tuple[int, int]], tuple[np.ndarray, list[np.ndarray]]] = {}
        has_scene = env.has_wrapper_attr("render_background_mask") and not self._observes_frames
        self._uses_scene_mask = has_scene and key_color is None
        self._has_checked_mask = False
        if self._uses_scene_mask and env.has_wrapper_attr("moves_pixels"):
            raise ValueError("Background must come before Framing and CameraShake, which move the scene's pixels.")
        if floor and not self._uses_scene_mask:
            raise ValueError("floor=True needs a MuJoCo env that is wrapped in MujocoRender, and no key_color.")
        for entry in self._sources:
            next(_read_timed_images(entry), None)  # report an unreadable file now

    def _compute_mask(self, frame: np.ndarray) -> np.ndarray:
        """The fraction of each pixel that is background."""
        if self._uses_scene_mask:
            return self.env.get_wrapper_attr("render_background_mask")(self._floor)
        key_color: Any = self._key_color
        if key_color is None:
            key_color = max(Image.fromarray(frame).getcolors(frame.size) or [])[1]
        return np.abs(frame.astype(np.int16) - key_color).max(2) <= _KEY_TOLERANCE

    def _get_background(self, size: tuple[int, int]) -> np.ndarray:
        if not self._sources:
            noise = self._sample_smooth_noise(int(np.prod(_PATTERN_GRID)), _PATTERN_PERIOD / max(self._speed, 1e-12))
            grid = (127.5 * (1 + noise)).astype(np.uint8).reshape(_PATTERN_GRID)
            return np.asarray(Image.fromarray(grid).resize(size[::-1], Image.Resampling.BICUBIC))
        rng = np.random.default_rng(self._episode_seed)
        index = int(rng.integers(len(self._sources)))
        if (index, size) not in self._clips:
            self._clips[index, size] = _load_clip(self._sources[index], size)
        timestamps, frames = self._clips[index, size]
        if not (duration := timestamps[-1]):
            return frames[0]
        phase = (rng.uniform(0, duration) + self._speed * self._seconds) % (2 * duration)
        return resize_frame(frames[np.abs(timestamps - min(phase, 2 * duration - phase)).argmin()], size)

    def _transform_frame(self, frame: np.ndarray) -> np.ndarray:
        mask = self._compute_mask(frame).astype(np.float32)[..., None]
        if not self._has_checked_mask and not mask.any():
            raise ValueError("No background is visible in the first frame. Pass floor=True or another key_color.")
        self._has_checked_mask = True
        background = self._get_background((frame.shape[0], frame.shape[1]))
        return np.rint((1 - mask) * frame + mask * background).astype(np.uint8)
