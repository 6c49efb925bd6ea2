"""Gymnasium-Robotics' Fetch tasks."""

import functools

import gymnasium as gym

from claifo_sb3.envs.base import DefaultCamera, Task
from claifo_sb3.envs.robotics import import_robotics

# The gripper's position, the fingers' positions, and their velocities. The other entries describe the object.
_REACH_SENSORS = list(range(10))
_OBJECT_SENSORS = [0, 1, 2, 9, 10, 20, 21, 22, 23, 24]
_TABLE_CAMERA = {"lookat": (1.35, 0.75, 0.44), "distance": 0.68, "azimuth": 180, "elevation": -30}
_REACH_CAMERA = {"lookat": (1.34, 0.75, 0.54), "distance": 0.7, "azimuth": 180, "elevation": -30}
_LIFT_CAMERA = {"lookat": (1.34, 0.75, 0.62), "distance": 0.85, "azimuth": 180, "elevation": -25}


def make_fetch_env(env_id: str, camera: dict) -> gym.Env:
    import_robotics()
    return DefaultCamera(gym.make(env_id, disable_env_checker=True, render_mode="rgb_array"), camera)


FETCH_TASKS = {
    name: Task(functools.partial(make_fetch_env, env_id, camera), sensors={"observation": indices})
    for name, env_id, camera, indices in (
        ("fetch-reach", "FetchReach-v4", _REACH_CAMERA, _REACH_SENSORS),
        ("fetch-push", "FetchPush-v4", _TABLE_CAMERA, _OBJECT_SENSORS),
        ("fetch-pick-and-place", "FetchPickAndPlace-v4", _LIFT_CAMERA, _OBJECT_SENSORS),
    )
}
