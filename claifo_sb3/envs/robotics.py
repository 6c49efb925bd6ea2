"""The adapter that lets Gymnasium-Robotics' Fetch, Shadow Hand and Kitchen envs run on MuJoCo 4.

Four of its joint accessors test a NumPy integer for membership in a tuple of MuJoCo enums, which is always false on
MuJoCo 4. They are replaced with MuJoCo's own named access.
"""

import contextlib
import functools
import io
from typing import Any

import numpy as np


def _get_joint_field(field: str, model: Any, data: Any, name: str) -> np.ndarray:
    return getattr(data.joint(name), field).copy()


def _set_joint_field(field: str, model: Any, data: Any, name: str, value: Any) -> None:
    getattr(data.joint(name), field)[:] = value


def import_robotics() -> None:
    """Register Gymnasium-Robotics' envs and make them work on the installed MuJoCo."""
    with contextlib.redirect_stderr(io.StringIO()):  # the import prints a notice about Adroit's dense rewards
        from gymnasium_robotics.utils import mujoco_utils

    for field in ("qpos", "qvel"):
        setattr(mujoco_utils, f"get_joint_{field}", functools.partial(_get_joint_field, field))
        setattr(mujoco_utils, f"set_joint_{field}", functools.partial(_set_joint_field, field))
