"""The camera's pose. Both backends read it from an ``MjvScene``."""

from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np

Camera = int | str | Mapping[str, Any]


class View:
    """One of the model's cameras, or a free one, optionally moved around its subject.

    :param camera: A camera's index or name, or ``MjvCamera`` fields (``lookat``, ``distance``, ``azimuth``,
        ``elevation``) for a free one.
    :param visual_flags: Values of ``mjtVisFlag`` options.
    """

    def __init__(self, model: mujoco.MjModel, camera: Camera, visual_flags: Mapping[int, bool] | None = None) -> None:
        self.model = model
        self.camera = mujoco.MjvCamera()
        self.turn, self.tilt, self.zoom = 0.0, 0.0, 1.0
        self._options = mujoco.MjvOption()
        self._options.flags[mujoco.mjtVisFlag.mjVIS_RANGEFINDER] = False
        for flag, enabled in (visual_flags or {}).items():
            self._options.flags[flag] = enabled
        mujoco.mjv_defaultFreeCamera(model, self.camera)
        if isinstance(camera, Mapping):
            for name, value in camera.items():
                setattr(self.camera, name, np.asarray(value, float) if name == "lookat" else value)
            self.fovy = float(model.vis.global_.fovy)
            return
        names = [model.camera(index).name for index in range(model.ncam)]
        if camera not in (*names, *range(model.ncam)):
            raise ValueError(f"This scene has no camera {camera!r}. It has: {', '.join(names) or 'none'}.")
        index = model.camera(camera).id
        self.camera.type, self.camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, index
        self.fovy = float(model.cam_fovy[index])
        initial_data = make_initial_data(model)
        self.camera.distance = np.linalg.norm(initial_data.subtree_com[0] - initial_data.cam_xpos[index])

    def update_scene(self, scene: mujoco.MjvScene, data: mujoco.MjData) -> None:
        """Put the current state, seen from this view, into ``scene``."""
        mujoco.mjv_updateScene(self.model, data, self._options, None, self.camera, mujoco.mjtCatBit.mjCAT_ALL, scene)
        if (self.turn, self.tilt, self.zoom) == (0, 0, 1):
            return
        position, forward, up = get_camera_pose(scene)
        rotation = _make_rotation(np.array([0.0, 0.0, 1.0]), self.turn) @ _make_rotation(
            np.cross(up, forward), self.tilt
        )
        subject = position + self.camera.distance * forward
        forward, up = rotation @ forward, rotation @ up
        position = subject - self.camera.distance / self.zoom * forward
        for eye in scene.camera:
            eye.pos, eye.forward, eye.up = position, forward, up
        if self.model.vis.headlight.active:
            scene.lights[0].pos, scene.lights[0].dir = position, forward


def make_initial_data(model: mujoco.MjModel) -> mujoco.MjData:
    """The model's initial pose, in a new ``MjData``."""
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    return data


def get_camera_pose(scene: mujoco.MjvScene) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The camera's position, forward and up vectors. A scene holds one camera for each eye."""
    left, right = scene.camera
    return (left.pos + right.pos) / 2, left.forward.astype(float), left.up.astype(float)


def _make_rotation(axis: np.ndarray, degrees: float) -> np.ndarray:
    quaternion, matrix = np.empty(4), np.empty(9)
    mujoco.mju_axisAngle2Quat(quaternion, axis, np.radians(degrees))
    mujoco.mju_quat2Mat(matrix, quaternion)
    return matrix.reshape(3, 3)


def make_scene(model: mujoco.MjModel) -> mujoco.MjvScene:
    return mujoco.MjvScene(model, maxgeom=model.ngeom + model.nsite + 2 * model.nwrap + 64)
