"""The alignment benchmark's data: the same episodes of a scene under each mismatch, and their foreground masks."""

import functools
import io
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib.cbook
import numpy as np
from claifo_sb3.wrappers import Appearance
from claifo_sb3.wrappers.images import resize_frame
from claifo_sb3.wrappers.mujoco_render import get_model_and_data
from PIL import Image, ImageDraw

from claifo_sb3 import make_env
from claifo_sb3.alignment.probe import AgentFrames, collect_agent_frames
from claifo_sb3.common.vec_env import as_vec_env
from claifo_sb3.envs import make_rendered_env
from claifo_sb3.envs.tasks import get_default_action_repeat, get_default_size
from claifo_sb3.experts.policies import list_bundled_experts, load_expert, make_policy

EPISODE_COUNT, FRAME_COUNT, SCALE, SEED = 6, 50, 3, 7
_HIDDEN_GROUP = 5


class Scene:
    """Renders ``task`` on demand and caches the frames. Videos are uint8 ``(episodes, frames, H, W, 3)``."""

    def __init__(self, task: str, cache_directory: Path, is_variant: bool = False) -> None:
        self.is_variant = is_variant
        self.task, self.size, self._directory = task, get_default_size(task), cache_directory / task
        self._directory.mkdir(parents=True, exist_ok=True)

    def create_rng(self, name: str) -> np.random.Generator:
        return np.random.default_rng(zlib.crc32(f"{self.task} {name}".encode()))

    def _load_cached(self, name: str, compute: Callable[[], dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
        path = self._directory / f"{name}.npz"
        if not path.exists():
            np.savez(path, allow_pickle=False, **compute())
        return dict(np.load(path))

    @functools.cached_property
    def agent_frames(self) -> AgentFrames:
        with make_env(self.task) as env:
            vec_env = as_vec_env(env)
            vec_env.seed(0)
            return collect_agent_frames(vec_env, 0)

    def load_videos(self, name: str = "stock", appearance: Any = None, **options: Any) -> np.ndarray:
        """The episodes in ``appearance``, by default the preset ``name``."""
        return self._load_cached(name, lambda: {"frames": self._render(appearance or name, **options)})["frames"]

    def load_large_videos(self, hide_foreground: bool = False) -> np.ndarray:
        name = "large-background" if hide_foreground else "large"
        return self.load_videos(name, "stock", scale=SCALE, hide_foreground=hide_foreground)

    def load_large_mask(self) -> np.ndarray:
        return (self.load_large_videos() != self.load_large_videos(hide_foreground=True)).any(-1)

    def load_foreground_mask(self) -> np.ndarray:
        """The pixels of which movable bodies and markers cover a third or more."""
        mask = self.load_large_mask()
        return mask.reshape(*mask.shape[:2], self.size, SCALE, self.size, SCALE).mean((3, 5)) >= 1 / 3

    def downscale(self, videos: np.ndarray) -> np.ndarray:
        return map_frames(lambda frame: resize_frame(frame, (self.size, self.size)), videos)

    def _render(
        self, appearance: Any, scale: int = 1, shadows: bool = False, hide_foreground: bool = False
    ) -> np.ndarray:
        """Without a bundled expert, random actions are held for 8 steps, to reach states that the probe does not."""
        has_expert, action_repeat = self.task in list_bundled_experts(), get_default_action_repeat(self.task)
        videos = []
        with make_rendered_env(self.task, appearance, scale * self.size, shadows=shadows) as env:
            expert = load_expert(self.task, None if has_expert else "random")
            policy = make_policy(expert, env)
            policy_period = getattr(expert, "action_repeat", 1) if has_expert else 8 * action_repeat
            env.action_space.seed(SEED)
            if hide_foreground:
                model = get_model_and_data(env)[0]
                model.geom_group[model.body_weldid[model.geom_bodyid] > 0] = _HIDDEN_GROUP
                model.site_group[:] = model.tendon_group[:] = _HIDDEN_GROUP
            for episode in range(EPISODE_COUNT):
                state, frames = env.reset(seed=SEED + episode)[0], [env.render()]
                for step in range((FRAME_COUNT - 1) * action_repeat):
                    if step % policy_period == 0:
                        action = policy(state)
                    state = env.step(action)[0]
                    if (step + 1) % action_repeat == 0:
                        frames.append(env.render())
                videos.append(frames)
        return np.array(videos)


def map_frames(function: Callable[[np.ndarray], Any], videos: np.ndarray) -> np.ndarray:
    return np.array([[np.asarray(function(frame)) for frame in video] for video in videos])


def change_renderer(scene: Scene) -> np.ndarray:
    def compress(frame: np.ndarray) -> Image.Image:
        Image.fromarray(frame).save(file := io.BytesIO(), "JPEG", quality=75)
        return Image.open(file)

    return scene.downscale(map_frames(compress, scene.load_videos("shadows", "stock", scale=SCALE, shadows=True)))


def change_colors(scene: Scene, name: str = "colors", **camera: float) -> np.ndarray:
    """Random light, floor and sky, and one random color for all movable bodies."""
    with make_rendered_env(scene.task, "random") as env:
        env.reset(seed=int(scene.create_rng(name).integers(2**31)))
        appearance = Appearance(**env.get_wrapper_attr("appearance").get_changes(), **camera)
    return scene.load_videos(name, appearance)


def move_camera(scene: Scene) -> np.ndarray:
    rng = scene.create_rng("camera")
    degrees = float(rng.uniform(8, 15) * rng.choice([-1, 1]))
    return change_colors(scene, "camera", **{str(rng.choice(["camera_turn", "camera_tilt"])): degrees})


def drift_exposure(scene: Scene) -> np.ndarray:
    """Brightness varies by up to 35% and each channel by another 10%, differently in each video."""
    rng, time = scene.create_rng("exposure"), np.linspace(0, 2 * np.pi, FRAME_COUNT)[:, None]
    brightness, balance = (np.sin(time + rng.uniform(0, 2 * np.pi, (EPISODE_COUNT, 1, count))) for count in (1, 3))
    gains = (0.85 + 0.25 * brightness) * (1 + 0.1 * balance)
    return (scene.load_videos() * gains[:, :, None, None]).round().clip(0, 255).astype(np.uint8)


def change_framing(scene: Scene) -> np.ndarray:
    """A 25% zoom and a shift or, as the variant, a black border and a roll of 8°."""
    zoom, roll, shift = (0.85, 8, (0, 0)) if scene.is_variant else (1.25, 0, (0.05, -0.04))
    side, angle = SCALE * scene.size, np.radians(roll)
    matrix = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]) / zoom
    offset = side * (0.5 + np.array(shift) - matrix.sum(1) / 2)
    coefficients = tuple(np.column_stack([matrix, offset]).ravel())

    def warp(frame: np.ndarray) -> Image.Image:
        return Image.fromarray(frame).transform(
            (side, side), Image.Transform.AFFINE, coefficients, Image.Resampling.BICUBIC
        )

    return scene.downscale(map_frames(warp, scene.load_large_videos()))


def replace_background(scene: Scene) -> np.ndarray:
    """A photograph replaces the static background. It has a caption or, as the variant, it pans."""
    moving = scene.is_variant
    side, background = SCALE * scene.size, scene.load_large_videos(hide_foreground=True)
    photograph = Image.open(matplotlib.cbook.get_sample_data("grace_hopper.jpg")).resize((2 * side, 2 * side))
    offsets = np.linspace(0, side, FRAME_COUNT).astype(int) if moving else np.full(FRAME_COUNT, side // 2)
    crops = np.stack([np.asarray(photograph)[side // 2 :, offset:][:side, :side] for offset in offsets])
    is_static = (np.ptp(background, axis=(0, 1)).max(-1) < 8) & ~scene.load_large_mask()

    def draw_caption(frame: np.ndarray) -> Image.Image:
        image = Image.fromarray(frame)
        ImageDraw.Draw(image).text((side // 16, 0), "Episode", "white", font_size=side // 7)
        return image

    videos = np.where(is_static[..., None], crops, scene.load_large_videos())
    return scene.downscale(videos if moving else map_frames(draw_caption, videos))


MISMATCHES: dict[str, Callable[[Scene], np.ndarray]] = {
    "renderer": change_renderer,
    "colors": change_colors,
    "exposure": drift_exposure,
    "framing": change_framing,
    "mirror": lambda scene: scene.load_videos()[:, :, :, ::-1],
    "camera": move_camera,
    "background": replace_background,
}
#: Their reference is rendered large too, so that the error excludes antialiasing, which "renderer" measures.
DOWNSCALED = ("framing", "background")
