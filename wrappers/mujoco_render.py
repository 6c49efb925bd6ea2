"""Fast, isolated rendering for MuJoCo envs."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np
from claifo_sb3.wrappers.base import Wrapper, get_simulator_env
from claifo_sb3.wrappers.images import resize_frame
from claifo_sb3.wrappers.rendering import Renderer, choose_backend, make_renderer
from claifo_sb3.wrappers.rendering.poses import Pose, PoseRenderer, capture_pose
from claifo_sb3.wrappers.rendering.view import Camera, View, make_initial_data
from claifo_sb3.wrappers.validation import parse_frame_size


def get_model_and_data(env: gym.Env) -> tuple[mujoco.MjModel, mujoco.MjData]:
    """The model and data of a dm_control or Gymnasium MuJoCo env."""
    simulator = get_simulator_env(env)
    if hasattr(simulator, "physics"):
        return simulator.physics.model.ptr, simulator.physics.data.ptr
    if isinstance(getattr(simulator, "model", None), mujoco.MjModel):
        return simulator.model, simulator.data
    raise TypeError(f"{type(simulator).__name__} is not a MuJoCo env. FrameMismatch changes the frames of any env.")


def _get_native_framing(simulator: Any) -> tuple[tuple[int, int], Camera]:
    """The frame size and camera of the env's own renderer."""
    if hasattr(simulator, "render_kwargs"):
        kwargs = simulator.render_kwargs
        size, camera = (kwargs.get("height", 240), kwargs.get("width", 320)), kwargs.get("camera_id", -1)
        free_camera = {}
    elif renderer := getattr(simulator, "mujoco_renderer", None):
        size, camera = (renderer.height or 480, renderer.width or 480), renderer.camera_id
        lookat = np.median(make_initial_data(simulator.model).geom_xpos, 0)
        free_camera = {"lookat": lookat, "distance": simulator.model.stat.extent, "azimuth": 90, "elevation": -45}
        # Gymnasium resets the camera's type for each frame.
        free_camera |= (renderer.default_cam_config or {}) | {"type": mujoco.mjtCamera.mjCAMERA_FREE}
    else:
        size, camera, free_camera = (480, 480), -1, {}
    return size, free_camera if camera in (None, -1) else camera


class MujocoRender(Wrapper):
    """Replace the env's renderer with one that is fast on small frames and safe beside other envs and threads.

    A Gymnasium env's own ``render()`` still runs around it, so markers that the env places there are shown.

    :param size: A side, or ``(height, width)``. By default the env's own.
    :param camera: A camera's index or name, or a free camera's fields. By default the env's own.
    :param renderer: ``opengl``, ``warp``, or ``auto`` for OpenGL where it is available.
    :param shadows: Render shadows, reflections and finer shapes, at several times the cost.
    """

    render_mode = "rgb_array"

    def __init__(
        self,
        env: gym.Env,
        size: int | tuple[int, int] | None = None,
        camera: Camera | None = None,
        renderer: str = "auto",
        shadows: bool = False,
    ) -> None:
        super().__init__(env, size=size, camera=camera, renderer=renderer, shadows=shadows)
        self._model, _ = get_model_and_data(env)
        simulator = get_simulator_env(env)
        self._native_renderer: Any = getattr(simulator, "mujoco_renderer", None)
        self._native_size, native_camera = _get_native_framing(simulator)
        self._size = self._native_size if size is None else parse_frame_size(size)
        self._shadows = shadows
        self.renderer_name = choose_backend(renderer)
        self._cameras: list[Camera] = []
        self._views: list[View] = []
        self._renderers: dict[tuple[int, tuple[int, int]], Renderer] = {}
        self.add_camera(native_camera if camera is None else camera)

    @property
    def view(self) -> View:
        """The view of ``render()``."""
        return self._views[0]

    def add_camera(self, camera: Camera) -> Callable[[], np.ndarray]:
        """Return a function that renders the current state from ``camera``."""
        self._views.append(self._make_view(camera))
        self._cameras.append(camera)
        return functools.partial(self._render_through_env, len(self._views) - 1)

    def _make_view(self, camera: Camera) -> View:
        return View(self._model, camera, getattr(self._native_renderer, "_vopt", {}))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        result = self.env.reset(seed=seed, options=options)
        model, _ = get_model_and_data(self.env)
        if model is not self._model:  # dm_control's composer recompiles for each episode
            self._close_renderers()
            self._model = model
            self._views = [self._make_view(camera) for camera in self._cameras]
        elif model.nhfield:
            self.refresh_scene()
        return result

    def render(self) -> np.ndarray:  # type: ignore[override]
        return self._render_through_env(0)

    def render_initial_pose(self) -> np.ndarray:
        """The model's initial pose, whatever state the env is in."""
        return self._get_renderer(0, self._size).render(make_initial_data(self._model), self.view)

    def render_background_mask(self, include_floor: bool = False) -> np.ndarray:
        """The fraction of each pixel of ``render()`` that shows no object, or with ``include_floor`` a plane."""
        height, width = self._size
        renderer = self._get_renderer(0, (2 * height, 2 * width))  # 2x2 samples smooth the edges
        labels = renderer.render_labels(get_model_and_data(self.env)[1], self.view)
        planes = np.flatnonzero(include_floor & (self._model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE))
        mask = np.isin(labels, [0, *(planes + 1)])
        return mask.reshape(height, 2, width, 2).mean((1, 3))

    def capture_pose(self) -> Pose:
        """The current state, for the renderer that :meth:`copy_scene` returns."""
        return capture_pose(*get_model_and_data(self.env))

    def copy_scene(self) -> PoseRenderer:
        """A renderer of this scene and view that is independent of the env, and can be pickled before its first use."""
        view, flags = self.view, dict(getattr(self._native_renderer, "_vopt", {}))
        offsets = (view.turn, view.tilt, view.zoom)
        return PoseRenderer(copy.copy(self._model), self._cameras[0], flags, offsets, self.renderer_name, self._shadows)

    def _render_through_env(self, view_index: int) -> np.ndarray:
        if self._native_renderer is None or self.unwrapped.render_mode not in (None, "rgb_array"):
            return self._render_state(view_index, self._size)
        frame, result = self._call_env_render(view_index, self._size)
        if frame is None:  # the env did not call its mujoco_renderer
            return self._render_state(view_index, self._size)
        if result is frame or result is None:
            return frame
        # The env post-processes its frames, possibly in pixel coordinates, so it must get them at its own size.
        _, result = self._call_env_render(view_index, self._native_size)
        return resize_frame(np.asarray(result), self._size)

    def _call_env_render(self, view_index: int, size: tuple[int, int]) -> tuple[np.ndarray | None, Any]:
        """Run the base env's ``render()`` on this renderer. Return the frame that it got, and its return value."""
        frame = None

        def render_frame(*_args: Any, **_kwargs: Any) -> np.ndarray:
            nonlocal frame
            frame = self._render_state(view_index, size)
            return frame

        self._native_renderer.render = render_frame
        try:
            result = self.unwrapped.render()
        finally:
            del self._native_renderer.render
        return frame, result

    def _render_state(self, view_index: int, size: tuple[int, int]) -> np.ndarray:
        return self._get_renderer(view_index, size).render(get_model_and_data(self.env)[1], self._views[view_index])

    def _get_renderer(self, view_index: int, size: tuple[int, int]) -> Renderer:
        if (view_index, size) not in self._renderers:
            view = self._views[view_index]
            self._renderers[view_index, size] = make_renderer(self.renderer_name, view, size, self._shadows)
        return self._renderers[view_index, size]

    def refresh_scene(self) -> None:
        """Apply edits to the model's textures and lights."""
        for renderer in self._renderers.values():
            renderer.refresh()

    def _close_renderers(self) -> None:
        while self._renderers:
            self._renderers.popitem()[1].close()

    def close(self) -> None:
        self._close_renderers()
        super().close()
