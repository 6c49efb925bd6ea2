"""Renders saved and perturbed states of a MuJoCo scene, without the env."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import mujoco
import numpy as np
from claifo_sb3.wrappers.rendering.backends import Renderer, make_renderer
from claifo_sb3.wrappers.rendering.view import Camera, View, get_camera_pose, make_scene

#: Arrays of the model and of its data, by field.
type Pose = dict[str, np.ndarray]

# Resets place objects and goals by editing the model.
_MODEL_FIELDS = ("body_pos", "body_quat", "geom_pos", "geom_size", "site_pos")
_DATA_FIELDS = ("qpos", "mocap_pos", "mocap_quat")
# The deviation of an unlimited translation, horizontally and vertically, as a fraction of the camera's distance.
_TRANSLATION_DEVIATION = np.array([0.2, 0.2, 0.05])


def capture_pose(model: mujoco.MjModel, data: mujoco.MjData) -> Pose:
    sources = ((model, _MODEL_FIELDS), (data, _DATA_FIELDS))
    return {name: getattr(source, name).copy() for source, names in sources for name in names}


@dataclass
class PoseRenderer:
    """Owns ``model``, which it edits.

    :param camera_offsets: The view's turn, tilt and zoom.
    """

    model: mujoco.MjModel
    camera: Camera
    visual_flags: Mapping[int, bool]
    camera_offsets: tuple[float, float, float]
    backend: str
    shadows: bool
    _renderers: dict[tuple[tuple[int, int], bool], Renderer] = field(default_factory=dict)

    @cached_property
    def _view(self) -> View:
        return View(self.model, self.camera, self.visual_flags)

    @cached_property
    def _data(self) -> mujoco.MjData:
        return mujoco.MjData(self.model)

    def _set_pose(self, pose: Pose, turn: float = 0, tilt: float = 0) -> None:
        for name, values in pose.items():
            getattr(self.model if name in _MODEL_FIELDS else self._data, name)[:] = values
        mujoco.mj_fwdKinematics(self.model, self._data)
        self._view.turn, self._view.tilt, self._view.zoom = np.add(self.camera_offsets, (turn, tilt, 0))

    def fits_pose(self, pose: Pose) -> bool:
        """False for a pose of another model. dm_control's composer builds one for each episode."""
        return all(values.shape == pose[name].shape for name, values in capture_pose(self.model, self._data).items())

    def render(self, pose: Pose, size: tuple[int, int], turn: float = 0, tilt: float = 0) -> np.ndarray:
        """A frame, with the camera moved by ``turn`` and ``tilt`` degrees."""
        self._set_pose(pose, turn, tilt)
        return self._get_renderer(size).render(self._data, self._view)

    def render_samples(
        self, pose: Pose, size: tuple[int, int], turn: float = 0, tilt: float = 0, labels: bool = False
    ) -> np.ndarray:
        """:meth:`render` without antialiasing, so that no pixel mixes two objects. ``labels`` is as in ``Renderer``."""
        self._set_pose(pose, turn, tilt)
        renderer = self._get_renderer(size, antialias=False)
        return (renderer.render_labels if labels else renderer.render)(self._data, self._view)

    def render_background(self, pose: Pose, size: tuple[int, int], turn: float = 0, tilt: float = 0) -> np.ndarray:
        """:meth:`render` with the geoms that joints move placed far below the scene."""
        self._set_pose(pose, turn, tilt)
        self._data.geom_xpos[self.model.body_treeid[self.model.geom_bodyid] >= 0, 2] -= 1000 * self.model.stat.extent
        return self._get_renderer(size).render(self._data, self._view)

    def _get_renderer(self, size: tuple[int, int], antialias: bool = True) -> Renderer:
        if (key := (size, antialias)) not in self._renderers:
            self._renderers[key] = make_renderer(self.backend, self._view, size, self.shadows, antialias)
        return self._renderers[key]

    def has_moving_camera(self, poses: list[Pose]) -> bool:
        scene, positions = make_scene(self.model), []
        for pose in poses:
            self._set_pose(pose)
            self._view.update_scene(scene, self._data)
            positions.append(get_camera_pose(scene)[0])
        return bool(np.ptp(positions, 0).max() > 1e-6)

    def group_labels(self, poses: list[Pose]) -> tuple[np.ndarray, np.ndarray]:
        """Each label's part, and whether each part can move or is placed differently in ``poses``. Part 0 is the sky.

        A part is the objects of one color and material in one kinematic tree.
        """
        model, positions = self.model, []
        for pose in poses:
            self._set_pose(pose)
            positions.append(np.concatenate([self._data.geom_xpos, self._data.site_xpos]))
        trees = model.body_treeid[np.concatenate([model.geom_bodyid, model.site_bodyid])]
        moves = (trees >= 0) | (np.ptp(positions, 0).max(1) > 1e-6)
        materials = np.concatenate([model.geom_matid, model.site_matid])
        keys = np.column_stack([moves, trees, materials, np.concatenate([model.geom_rgba, model.site_rgba])])
        unique_keys, parts = np.unique(keys, axis=0, return_inverse=True)
        return np.array([0, *(parts + 1), len(unique_keys) + 1]), np.array([False, *(unique_keys[:, 0] > 0), True])

    def perturb_pose(self, pose: Pose, rng: np.random.Generator) -> Pose:
        """Move every joint at random, ignoring contacts, to states that random actions do not reach.

        An object with one joint, such as a drawer, covers its range. A robot with many stays near its pose.
        """
        model, qpos = self.model, pose["qpos"].copy()
        trees = model.dof_treeid[model.jnt_dofadr]
        joint_counts = np.bincount(trees)
        amplitudes = rng.random(len(joint_counts)) ** (joint_counts / 4) / joint_counts.clip(min=1)
        translation = self._view.camera.distance * _TRANSLATION_DEVIATION * rng.random()
        for joint, address in enumerate(model.jnt_qposadr):
            kind, step = mujoco.mjtJoint(model.jnt_type[joint]), amplitudes[trees[joint]] * rng.normal()
            if kind == mujoco.mjtJoint.mjJNT_FREE:
                qpos[address : address + 3] += translation * rng.normal(size=3)
            elif kind == mujoco.mjtJoint.mjJNT_BALL:
                continue
            elif model.jnt_limited[joint]:
                low, width = model.jnt_range[joint, 0], np.ptp(model.jnt_range[joint])
                qpos[address] = low + width - abs((qpos[address] - low + step * width) % (2 * width) - width)
            elif kind == mujoco.mjtJoint.mjJNT_HINGE:
                qpos[address] += 2 * np.pi * step
            else:
                qpos[address] += abs(model.jnt_axis[joint]) @ translation * rng.normal()
        return pose | {"qpos": qpos}

    def close(self) -> None:
        """Free the backends' resources. Rendering again rebuilds them."""
        while self._renderers:
            self._renderers.popitem()[1].close()
