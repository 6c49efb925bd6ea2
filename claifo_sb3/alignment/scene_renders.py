"""Renders of the env's scene in many poses, from the videos' camera and from its own."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from claifo_sb3.alignment.domains import EARLY_FRAME_COUNT
from claifo_sb3.alignment.part_colors import Layers, get_positions
from claifo_sb3.alignment.probe import AgentFrames, AgentScene

START_COUNT, _PERTURBED_COUNT, _LANDMARK_POSE_COUNT = 48, 208, 24
MAX_SCENE_SIDE = 95  # pixels. A patch map costs too much on larger frames, which are also fitted subsampled.
_STATIC_SHARE = 0.3  # of a pixel's correction that a static part's sample takes, against a moving part's
_MAX_RENDER_ERROR = 0.5  # levels
_SOURCE_SMOOTHING = 0.3  # in half the frame's side


class CameraMove(NamedTuple):
    """Degrees, as in :class:`~claifo_sb3.wrappers.Appearance`."""

    turn: float = 0.0
    tilt: float = 0.0


def find_scene(agent: AgentFrames) -> AgentScene | None:
    """The agent's scene, if rendering it gives the observed frames. A later wrapper may have changed them."""
    if (scene := agent.scene) is None or max(agent.resets.shape[1:3]) > MAX_SCENE_SIDE:
        return None
    if not all(scene.renderer.fits_pose(poses[0]) for poses in scene.episodes):
        return None
    frames = [scene.renderer.render(poses[0], agent.resets.shape[1:3]) for poses in scene.episodes[:4]]
    return scene if np.abs(agent.resets[:4] - np.array(frames, float)).mean() < _MAX_RENDER_ERROR else None


@dataclass
class SceneRenders:
    """Each property renders when it is first read, so that all domains share the work."""

    scene: AgentScene
    size: tuple[int, int]
    camera: CameraMove
    rng: np.random.Generator

    def __post_init__(self) -> None:
        renderer, episodes = self.scene.renderer, self.scene.episodes
        self._starts = [poses[index % EARLY_FRAME_COUNT] for index, poses in enumerate(episodes[:START_COUNT])]
        steps = self.rng.integers(EARLY_FRAME_COUNT, len(episodes[0]), _PERTURBED_COUNT)
        later = (episodes[-index % len(episodes)][step] for index, step in enumerate(steps))
        self._poses = [*self._starts, *(renderer.perturb_pose(pose, self.rng) for pose in later)]
        self._parts, is_moving = renderer.group_labels(self._starts[:8])
        #: For each part, whether it moves in the world, and whether it is fixed in the frame.
        self.is_moving, self.is_fixed = torch.from_numpy(is_moving), torch.from_numpy(~is_moving)
        if renderer.has_moving_camera(self._poses[-4:]):
            self.is_fixed[1:] = False

    def _render_samples(self, camera: CameraMove, labels: bool = False) -> Tensor:
        """``(N, H, W, 4, ...)``."""
        size = (2 * self.size[0], 2 * self.size[1])
        frames = torch.from_numpy(
            np.stack([self.scene.renderer.render_samples(pose, size, *camera, labels) for pose in self._poses])
        )
        return frames.unflatten(2, (-1, 2)).unflatten(1, (-1, 2)).transpose(2, 3).flatten(3, 4)

    def _render_layers(self, camera: CameraMove, labels: Tensor) -> Layers:
        """The samples' mean is the pixel that the env renders, with its texture filtering and its shading.

        A multisampling renderer shades a thin part at the pixel's center, which may lie outside the part. So the moving
        parts' samples take most of the difference.
        """
        parts = torch.from_numpy(self._parts)[labels]
        frames = torch.from_numpy(
            np.stack([self.scene.renderer.render(pose, self.size, *camera) for pose in self._poses])
        )
        colors, shares = self._render_samples(camera), torch.where(self.is_moving[parts], 1, _STATIC_SHARE)[..., None]
        for samples, frame, share in zip(colors, frames, shares, strict=True):
            difference = frame[:, :, None] - samples.float().mean(2, keepdim=True)
            samples.copy_((samples + difference * share / share.mean(2, keepdim=True)).round().clamp(0, 255))
        return Layers(colors, parts)

    @cached_property
    def _labels(self) -> Tensor:
        return self._render_samples(self.camera, labels=True)

    @cached_property
    def layers(self) -> Layers:
        """Every pose, from the videos' camera. The first ones are :attr:`starts`."""
        return self._render_layers(self.camera, self._labels)

    @property
    def starts(self) -> Layers:
        return Layers(*(tensor[: len(self._starts)] for tensor in self.layers))

    @cached_property
    def _env_labels(self) -> Tensor:
        return self._render_samples(CameraMove(), labels=True)

    @cached_property
    def env_layers(self) -> Layers:
        """Every pose, from the env's own camera."""
        if not any(self.camera):
            return self.layers
        return self._render_layers(CameraMove(), self._env_labels)

    @cached_property
    def sources(self) -> Tensor:
        """``(H, W, 2)``: the pixel at which the videos' camera shows what moves near each of the env's pixels."""
        positions, scale = get_positions(self.size), (torch.tensor(self.size) - 1) / 2
        if any(self.camera):
            (env_centers, env_areas), (centers, areas) = (
                self._locate_labels(labels[-_LANDMARK_POSE_COUNT:]) for labels in (self._env_labels, self._labels)
            )
            weights = torch.minimum(areas, env_areas).sqrt() * self.is_moving[self._parts].repeat(_LANDMARK_POSE_COUNT)
            env_centers, centers, weights = (tensor[weights > 0] for tensor in (env_centers, centers, weights))
            logits = weights.log() - torch.cdist(positions, env_centers).square() / (2 * _SOURCE_SMOOTHING**2)
            positions = positions + logits.softmax(2) @ (centers - env_centers)
        return ((positions + 1) * scale).round().long()

    def _locate_labels(self, labels: Tensor) -> tuple[Tensor, Tensor]:
        """The center and the area of each object in each frame."""
        indices = (labels + len(self._parts) * torch.arange(len(labels)).view(-1, 1, 1, 1)).flatten()
        positions = get_positions(self.size)[:, :, None].expand(*labels.shape, 2).reshape(-1, 2)
        areas = torch.bincount(indices, minlength=len(labels) * len(self._parts))
        return torch.zeros(len(areas), 2).index_add_(0, indices, positions) / areas[:, None].clamp(min=1), areas
