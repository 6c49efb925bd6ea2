"""The dm_control suite's tasks."""

import functools

import gymnasium as gym

from claifo_sb3.envs.base import Task

# Listed here so that registering ids need not import dm_control. A test compares it with the suite.
_SUITE = {
    "acrobot": "swingup swingup_sparse",
    "ball_in_cup": "catch",
    "cartpole": "balance balance_sparse swingup swingup_sparse two_poles three_poles",
    "cheetah": "run",
    "dog": "stand walk trot run fetch",
    "finger": "spin turn_easy turn_hard",
    "fish": "upright swim",
    "hopper": "stand hop",
    "humanoid": "stand walk run run_pure_state",
    "humanoid_CMU": "stand walk run",
    "lqr": "lqr_2_1 lqr_6_2",
    "manipulator": "bring_ball bring_peg insert_ball insert_peg",
    "pendulum": "swingup",
    "point_mass": "easy hard",
    "quadruped": "walk run escape fetch",
    "reacher": "easy hard",
    "stacker": "stack_2 stack_4",
    "swimmer": "swimmer6 swimmer15",
    "walker": "stand walk run",
}
EPISODE_STEPS = 1000


def make_dm_control_env(task: str) -> gym.Env:
    from claifo_sb3.envs.dm_control_env import DmControlEnv  # importing dm_control takes a second

    env = DmControlEnv(task)
    return env if task.startswith("lqr") else gym.wrappers.TimeLimit(env, EPISODE_STEPS)  # lqr ends on convergence


DM_CONTROL_TASKS = {
    f"{domain}-{name}": Task(
        functools.partial(make_dm_control_env, f"{domain}-{name}"),
        size=32,
        action_repeat=8 if domain == "cartpole" else 2,
    )
    for domain, names in _SUITE.items()
    for name in names.split()
}
