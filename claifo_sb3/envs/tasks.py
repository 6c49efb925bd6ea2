"""The table of built-in tasks, and the lookup of any task by name."""

import difflib
import functools
import sys
from typing import Any

import gymnasium as gym

from claifo_sb3.envs.adroit import ADROIT_TASKS
from claifo_sb3.envs.base import Task
from claifo_sb3.envs.dm_control import DM_CONTROL_TASKS
from claifo_sb3.envs.dot import DOT_TASKS
from claifo_sb3.envs.fetch import FETCH_TASKS
from claifo_sb3.envs.metaworld import METAWORLD_TASKS
from claifo_sb3.envs.robotics import import_robotics

TASKS = DM_CONTROL_TASKS | ADROIT_TASKS | FETCH_TASKS | METAWORLD_TASKS | DOT_TASKS


def _make_gymnasium_env(env_id: str, **kwargs: Any) -> gym.Env:
    module_name = env_id.rpartition(":")[0]
    if "gymnasium_robotics" in (module_name, *sys.modules):
        import_robotics()
    if not module_name and env_id not in gym.registry:
        matches = difflib.get_close_matches(env_id, [*TASKS, *gym.registry], 1)
        raise ValueError(
            f"Unknown task {env_id!r}. {f'Did you mean {matches[0]!r}? ' if matches else ''}Name a built-in task such "
            "as 'walker-walk', 'adroit-door', 'fetch-push' or 'metaworld-drawer-open', or a registered Gymnasium id."
        )
    return gym.make(env_id, render_mode="rgb_array", **kwargs)


def get_task(name: str) -> Task:
    """The built-in task of that name, or else the Gymnasium env with that id."""
    return TASKS.get(name) or Task(functools.partial(_make_gymnasium_env, name))


def get_default_size(task: str) -> int:
    return get_task(task).size


def get_default_action_repeat(task: str) -> int:
    return get_task(task).action_repeat
