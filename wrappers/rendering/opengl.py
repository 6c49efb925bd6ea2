"""The OpenGL backend, tuned for small frames."""

import contextlib
import copy
import functools
import os
import sys
import threading
import warnings
import weakref
from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np
from claifo_sb3.wrappers.rendering.meshes import coarsen_planes, simplify_meshes
from claifo_sb3.wrappers.rendering.view import View, make_scene

# A GL context can be current in only one thread. Reentrant, because a finalizer may run during a render.
_CONTEXT_LOCK = threading.RLock()


def _make_egl_context() -> Any:
    from mujoco import egl

    # Making a context releases the current one, which another library's env may rely on.
    current = egl.EGL.eglGetCurrentContext()
    display = egl.EGL.eglGetCurrentDisplay()
    context = egl.GLContext(1, 1)
    if current:
        egl.EGL.eglMakeCurrent(display, egl.EGL.EGL_NO_SURFACE, egl.EGL.EGL_NO_SURFACE, current)
    return context


def _make_default_context() -> Any:
    return mujoco.GLContext(1, 1)


@functools.cache
def _make_shared_context() -> Any:
    # Mesa's worker threads cost more than they save on small frames.
    os.environ.setdefault("LP_NUM_THREADS", "0")
    platform = os.environ.get("MUJOCO_GL", "").lower().strip()
    factories = [_make_egl_context if platform == "egl" else _make_default_context]
    if not platform and sys.platform == "linux":
        factories = [_make_default_context, _make_egl_context] if os.environ.get("DISPLAY") else [_make_egl_context]
    for factory in factories:
        # A missing library surfaces as many kinds of error, from three packages.
        with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
            context = factory()
            with context.as_current():
                mujoco.MjrContext(mujoco.MjModel.from_xml_string("<mujoco/>"), 50).free()
            return context
    return None


def get_shared_context() -> Any:
    """The process's one GL context, or ``None`` if none can be created."""
    with _CONTEXT_LOCK:
        return _make_shared_context()


@contextlib.contextmanager
def _use_context() -> Iterator[None]:
    """Make the context current only for this block, so that other threads and libraries are not affected."""
    with _CONTEXT_LOCK, _make_shared_context().as_current():
        yield


def _free_resources(resources: mujoco.MjrContext) -> None:
    with _use_context():
        resources.free()


class OpenGLRenderer:
    def __init__(self, view: View, size: tuple[int, int], shadows: bool, antialias: bool = True) -> None:
        self._model = model = view.model
        self._viewport = mujoco.MjrRect(0, 0, size[1], size[0])
        self._pixels = np.empty((*size, 3), np.uint8)
        self._scene = make_scene(model)
        self._scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = shadows
        self._scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = shadows

        render_model = copy.copy(model)
        render_model.vis.global_.offheight, render_model.vis.global_.offwidth = size
        quality, side = render_model.vis.quality, max(size)
        quality.offsamples *= antialias
        if shadows:  # a model's own settings suit a window; subpixel detail costs time and is not visible
            quality.shadowsize = min(quality.shadowsize, max(8 * side, 512))
            quality.numslices = min(quality.numslices, max(side // 4, 16))
            quality.numstacks = min(quality.numstacks, max(side // 8, 8))
        else:
            quality.shadowsize, quality.numslices, quality.numstacks = 0, 10, 6
        coarsen_planes(render_model, view)
        simplify_meshes(render_model, view, size[0])
        with _use_context():
            self._resources = mujoco.MjrContext(render_model, mujoco.mjtFontScale.mjFONTSCALE_50)
        # GL objects must be freed in their own context, even if close() is never called.
        self._finalizer = weakref.finalize(self, _free_resources, self._resources)

    def render(self, data: mujoco.MjData, view: View) -> np.ndarray:
        view.update_scene(self._scene, data)
        with _use_context():
            mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._resources)
            mujoco.mjr_render(self._viewport, self._scene, self._resources)
            mujoco.mjr_readPixels(self._pixels, None, self._viewport, self._resources)
        return self._pixels[::-1].copy()

    def render_labels(self, data: mujoco.MjData, view: View) -> np.ndarray:
        flags = [mujoco.mjtRndFlag.mjRND_SEGMENT.value, mujoco.mjtRndFlag.mjRND_IDCOLOR.value]
        self._scene.flags[flags] = True
        segments = self.render(data, view) @ np.array([1, 2**8, 2**16])  # a geom's segid plus 1, or 0 for none
        self._scene.flags[flags] = False
        model, labels = self._model, np.zeros(self._scene.ngeom + 1, np.int32)
        first_labels = {int(mujoco.mjtObj.mjOBJ_GEOM): 1, int(mujoco.mjtObj.mjOBJ_SITE): 1 + model.ngeom}
        for geom in self._scene.geoms[: self._scene.ngeom]:
            if geom.segid >= 0:
                first = first_labels.get(geom.objtype)
                labels[geom.segid + 1] = 1 + model.ngeom + model.nsite if first is None else first + geom.objid
        return labels.take(segments, mode="clip")

    def refresh(self) -> None:
        with _use_context():
            for texture_id in range(self._model.ntex):
                mujoco.mjr_uploadTexture(self._model, self._resources, texture_id)
            for height_field_id in range(self._model.nhfield):
                mujoco.mjr_uploadHField(self._model, self._resources, height_field_id)

    def close(self) -> None:
        self._finalizer()
