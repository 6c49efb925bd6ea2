"""Envs with pixel observations: ``make_env``, its registered ids, and one module for each task family."""

from claifo_sb3.envs.factory import build_env, make_rendered_env, make_state_env
from claifo_sb3.envs.keywords import ENV_KEYWORDS
from claifo_sb3.envs.registration import make_env, register_envs, register_task

__all__ = [
    "ENV_KEYWORDS",
    "build_env",
    "make_env",
    "make_rendered_env",
    "make_state_env",
    "register_envs",
    "register_task",
]
