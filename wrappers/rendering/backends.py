"""The renderer interface, and the choice of its backend."""

from typing import Protocol

import mujoco
import numpy as np
from claifo_sb3.wrappers.rendering import opengl
from claifo_sb3.wrappers.rendering.view import View


class Renderer(Protocol):
    def render(self, data: mujoco.MjData, view: View) -> np.ndarray:
        """A uint8 ``(H, W, 3)`` frame."""

    def render_labels(self, data: mujoco.MjData, view: View) -> np.ndarray:
        """``(H, W)``: 0 for no object, else 1 plus an index into the geoms, then the sites, then one for all else."""

    def refresh(self) -> None:
        """Apply edits to the model's textures, lights and height fields."""

    def close(self) -> None: ...


def choose_backend(backend: str) -> str:
    """Resolve ``auto`` to ``opengl`` where a context can be made, and to ``warp`` elsewhere."""
    if backend not in ("auto", "opengl", "warp"):
        raise ValueError(f"Unknown renderer {backend!r}. Choose from auto, opengl, warp.")
    if backend == "warp":
        return backend
    if opengl.get_shared_context() is not None:
        return "opengl"
    if backend == "opengl":
        raise RuntimeError("No OpenGL context could be made. Install EGL (libegl1 on Debian) or use renderer='warp'.")
    return "warp"


def make_renderer(backend: str, view: View, size: tuple[int, int], shadows: bool, antialias: bool = True) -> Renderer:
    if choose_backend(backend) == "opengl":
        return opengl.OpenGLRenderer(view, size, shadows, antialias)
    from claifo_sb3.wrappers.rendering.warp import WarpRenderer  # importing Warp takes seconds

    return WarpRenderer(view.model, size, shadows, antialias)
