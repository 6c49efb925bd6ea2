"""Fetch, Meta-World, and the other envs of Gymnasium-Robotics."""

import sys

import mujoco
import numpy as np
import pytest
from claifo_sb3.wrappers.rendering.view import get_camera_pose, make_scene

from claifo_sb3 import make_env
from claifo_sb3.envs import make_rendered_env, make_state_env
from claifo_sb3.envs.fetch import FETCH_TASKS
from claifo_sb3.envs.metaworld import METAWORLD_TASKS
from claifo_sb3.experts import load_expert

pytestmark = pytest.mark.slow


def is_in_view(env, points):
    view = env.get_wrapper_attr("view")
    scene = make_scene(view.model)
    view.update_scene(scene, env.unwrapped.data)
    position, forward, up = get_camera_pose(scene)
    x, y, depth = np.stack([np.cross(forward, up), up, forward]) @ (np.array(points) - position).T
    return (np.maximum(abs(x), abs(y)) < depth * np.tan(np.radians(view.fovy / 2))).all()


def test_metaworld_task_list_matches_package():
    from metaworld.env_dict import ALL_V3_ENVIRONMENTS

    assert {f"metaworld-{name.removesuffix('-v3')}" for name in ALL_V3_ENVIRONMENTS} == set(METAWORLD_TASKS)


def test_metaworld_task_without_extra_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "metaworld.env_dict", None)
    with pytest.raises(ImportError, match=r"\[metaworld\]"):
        make_env("metaworld-reach")


@pytest.mark.parametrize("task", METAWORLD_TASKS)
def test_metaworld_task_is_seeded_and_shows_hand_object_and_goal(task):
    with make_rendered_env(task) as env:
        first, second, repeated = (env.reset(seed=seed)[0] for seed in (0, 1, 0))
        np.testing.assert_allclose(repeated, first, atol=1e-9)
        assert not np.allclose(first, second)
        assert is_in_view(env, [state[i : i + 3] for state in (first, second) for i in (0, 4, 36)])
        assert env.step(load_expert(task)(repeated))[4]["is_success"] is False


def test_metaworld_first_frame_shows_objects_at_their_sampled_positions():
    with make_rendered_env("metaworld-drawer-open") as env:
        env.reset(seed=0)
        frame = env.render()
        mujoco.mj_forward(env.unwrapped.model, env.unwrapped.data)
        np.testing.assert_array_equal(env.render(), frame)


def test_metaworld_success_lasts_until_reset():
    env, expert = make_state_env("metaworld-reach"), load_expert("metaworld-reach")
    state, _ = env.reset(seed=0)
    for step in range(120):
        state, _, _, _, info = env.step(expert(state) if step < 80 else np.array([0, -1, 1, 0]))
    assert info["is_success"] and not info["success"]
    env.reset()
    assert not env.step(np.zeros(4))[4]["is_success"]


@pytest.mark.parametrize("task", FETCH_TASKS)
def test_fetch_camera_shows_gripper_object_and_goal(task):
    with make_rendered_env(task) as env:
        states = [env.reset(seed=seed)[0] for seed in range(100)]
        assert is_in_view(env, [state[key][:3] for state in states for key in state])
        goal_columns, goal_positions = [], []
        for seed in range(6):
            goal_positions.append(env.reset(seed=seed)[0]["desired_goal"][1])
            red, green, _ = np.moveaxis(env.render().astype(int), 2, 0)
            goal_columns.append(np.nonzero(red - green > 60)[1])
    visible = [(columns.mean(), y) for columns, y in zip(goal_columns, goal_positions, strict=True) if len(columns)]
    assert len(visible) >= 5 and np.corrcoef(np.transpose(visible))[0, 1] > 0.95


@pytest.mark.parametrize("task", [*FETCH_TASKS, "metaworld-push"])
def test_default_sensors_are_independent_of_object_and_goal(task):
    with make_env(task) as env:
        first, second = (env.reset(seed=seed)[0] for seed in (0, 1))
    np.testing.assert_allclose(first["sensors"], second["sensors"], atol=1e-4)
    assert not np.array_equal(first["pixels"], second["pixels"])
