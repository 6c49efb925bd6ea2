"""Rendering of MuJoCo scenes: one interface, with OpenGL and MuJoCo Warp behind it."""

from claifo_sb3.wrappers.rendering.backends import Renderer, choose_backend, make_renderer

__all__ = ["Renderer", "choose_backend", "make_renderer"]
