"""Scripted experts: functions from a task's state to an action."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from claifo_sb3.envs.dot import DOT_TASKS, choose_direction, steer_to_goal
from claifo_sb3.envs.metaworld import METAWORLD_TASKS

_FETCH_GAIN = 10.0  # an action of 1 moves the gripper's target by 5 cm
_OPEN, _CLOSE = 1.0, -1.0


def _move_gripper(displacement: np.ndarray, finger_action: float = 0.0) -> np.ndarray:
    velocity = _FETCH_GAIN * displacement
    return np.append(velocity / max(np.abs(velocity).max(), 1), finger_action)


def reach_goal(state: dict[str, np.ndarray]) -> np.ndarray:
    return _move_gripper(state["desired_goal"] - state["achieved_goal"])


def push_block(state: dict[str, np.ndarray]) -> np.ndarray:
    """Move over the block to the side opposite the goal, descend, and push."""
    gripper, block = state["observation"][:3], state["achieved_goal"]
    to_goal = (state["desired_goal"] - block) * (1, 1, 0)
    distance = np.linalg.norm(to_goal)
    if distance < 0.02:
        return np.zeros(4)
    direction = to_goal / distance
    offset = (gripper - block) * (1, 1, 0)
    distance_behind = -offset @ direction
    lateral_offset = offset + distance_behind * direction
    height = gripper[2] - block[2]
    if distance_behind > 0.02 and np.linalg.norm(lateral_offset) < 0.025:
        if height > 0.02:
            return _move_gripper(block - 0.065 * direction - gripper)
        advance = min(0.6 * distance, 0.05) + max(distance_behind - 0.045, 0)
        return _move_gripper(advance * direction - 1.5 * lateral_offset - (0, 0, height))
    if distance_behind > 0.05:
        return _move_gripper(block - 0.065 * direction - gripper)
    if height < 0.045 and np.linalg.norm(offset) < 0.09:
        return _move_gripper(np.array([0, 0, 0.08 - height]))
    return _move_gripper(block - 0.065 * direction + (0, 0, 0.07) - gripper)


def pick_and_place_block(state: dict[str, np.ndarray]) -> np.ndarray:
    """Move above the block, descend, close the fingers, and carry it to the goal."""
    gripper, block = state["observation"][:3], state["achieved_goal"]
    to_block, finger_gap = block - gripper, state["observation"][9:11].sum()
    if np.linalg.norm(to_block) < 0.02:
        return _move_gripper(state["desired_goal"] - block if finger_gap < 0.052 else to_block, _CLOSE)
    is_above_block = np.linalg.norm(to_block[:2]) < 0.015
    return _move_gripper(to_block + np.array([0, 0, 0 if is_above_block else 0.06]), _OPEN)


def _compute_joint_errors(angles: np.ndarray, target: np.ndarray, link_lengths: tuple[float, float]) -> np.ndarray:
    """The rotations that bring a planar two-link arm's tip to ``target``, with the elbow bent as it is now."""
    upper, lower = link_lengths
    cosine = (target @ target - upper**2 - lower**2) / (2 * upper * lower)
    elbow = np.copysign(np.arccos(np.clip(cosine, -1, 1)), angles[1])
    shoulder = np.arctan2(target[1], target[0]) - np.arctan2(lower * np.sin(elbow), upper + lower * np.cos(elbow))
    return np.array([(shoulder - angles[0] + np.pi) % (2 * np.pi) - np.pi, elbow - angles[1]])


def reach_suite_target(state: np.ndarray) -> np.ndarray:
    """Inverse kinematics and PD control for dm_control's reacher."""
    angles, tip_to_target, velocities = state.reshape(3, 2)
    tip = 0.12 * np.array([np.cos(angles.cumsum()).sum(), np.sin(angles.cumsum()).sum()])
    return (4 * _compute_joint_errors(angles, tip + tip_to_target, (0.12, 0.12)) - 0.25 * velocities).clip(-1, 1)


def reach_gymnasium_target(state: np.ndarray) -> np.ndarray:
    """Inverse kinematics and PD control for Reacher-v5, with low gains because its reward penalizes torque."""
    cosines, sines, target, velocities, _ = state.reshape(5, 2)
    errors = _compute_joint_errors(np.arctan2(sines, cosines), target, (0.1, 0.11))
    return (0.25 * errors - 0.05 * velocities).clip(-1, 1)


def balance_pole(state: np.ndarray) -> np.ndarray:
    """Linear feedback for InvertedPendulum-v5."""
    return np.array([state @ (0.5, 6.0, 0.7, 1.0)]).clip(-3, 3)


def catch_ball(state: np.ndarray) -> np.ndarray:
    """Swing the ball up, then keep the cup under it. The gains come from a random search."""
    (cup_x, cup_z), (ball_x, ball_z), (cup_vx, cup_vz), (ball_vx, ball_vz) = state.reshape(4, 2)
    dx, dz, relative_vx = ball_x - cup_x, ball_z - cup_z - 0.4, ball_vx - cup_vx  # the joints' origins are 0.4 apart
    if dz > 0 or (dz > -0.1 and abs(dx) < 0.05):
        return np.clip([2.7 * cup_x + 80 * dx + 2.5 * relative_vx, -1], -1, 1)
    horizontal = -1.5 * dx - 2.8 * relative_vx + np.sign(dx) * (1.3 * ball_vz - 0.13)
    vertical = -1.36 - 5 * (dz + abs(dx) + cup_z) - 1.45 * ball_vz + 3.55 * cup_vz
    return np.clip([horizontal, vertical], -1, 1)


def apply_metaworld_policy(name: str, state: np.ndarray) -> np.ndarray:
    from metaworld.policies import ENV_POLICY_MAP

    # The policies warn about actions that the env clips, and some edit the state in place.
    with warnings.catch_warnings(action="ignore"):
        return ENV_POLICY_MAP[f"{name}-v3"]().get_action(state.copy()).clip(-1, 1)


SCRIPTED_EXPERTS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(DOT_TASKS, steer_to_goal),
    "dot-discrete": choose_direction,
    "ball_in_cup-catch": catch_ball,
    "reacher-easy": reach_suite_target,
    "reacher-hard": reach_suite_target,
    "Reacher-v5": reach_gymnasium_target,
    "InvertedPendulum-v5": balance_pole,
    "fetch-reach": reach_goal,
    "fetch-push": push_block,
    "fetch-pick-and-place": pick_and_place_block,
    **{task: functools.partial(apply_metaworld_policy, task.removeprefix("metaworld-")) for task in METAWORLD_TASKS},
}
