import pickle
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env as gymnasium_check
from stable_baselines3.common.env_checker import check_env as sb3_check

from claifo_sb3 import make_env, wrappers
from claifo_sb3.envs import make_state_env
from claifo_sb3.envs.adroit import SENSOR_INDICES
from claifo_sb3.envs.dot import DotEnv
from claifo_sb3.envs.tasks import ADROIT_TASKS, DM_CONTROL_TASKS
from claifo_sb3.experts import record_episodes


@pytest.mark.slow
def test_dm_control_task_list_matches_suite():
    from claifo_sb3.envs.dm_control_env import suite

    assert set(DM_CONTROL_TASKS) == {"-".join(task) for task in suite.ALL_TASKS}
    assert all(f"claifo/{task}-v0" in gym.registry for task in (*DM_CONTROL_TASKS, *ADROIT_TASKS, "Pendulum-v1"))


def test_dm_control_task_without_extra_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "dm_control", None)
    monkeypatch.delitem(sys.modules, "claifo_sb3.envs.dm_control_env", raising=False)
    with pytest.raises(ImportError, match=r"uv pip install '\.\[dm-control\]'"):
        make_env("walker-walk")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "task", ["walker-walk", "adroit-door", "fetch-push", "metaworld-reach", "Pendulum-v1", "Reacher-v5", "dot-discrete"]
)
@pytest.mark.slow
def test_make_env_passes_checkers_pickles_and_rebuilds_from_spec(task):
    env = make_env(task, size=(36, 40), frame_stack=2)
    pixels = (
        env.observation_space["pixels"] if isinstance(env.observation_space, gym.spaces.Dict) else env.observation_space
    )
    assert (pixels.shape, pixels.dtype) == ((6, 36, 40), np.uint8)
    gymnasium_check(env, skip_render_check=True)
    if not hasattr(env.unwrapped, "compute_reward"):  # SB3's checker would expect the keys of a goal-conditioned env
        sb3_check(env)
    expected = gym.spaces.flatten(env.observation_space, env.reset(seed=1)[0])
    for copy in (pickle.loads(pickle.dumps(env)), gym.make(env.spec)):
        np.testing.assert_array_equal(gym.spaces.flatten(env.observation_space, copy.reset(seed=1)[0]), expected)


@pytest.mark.slow
def test_walker_has_true_frame_rate_and_truncates():
    env = make_env("walker-walk", action_repeat=100)
    assert env.metadata["render_fps"] == pytest.approx(0.4)
    env.reset(seed=0)
    assert [env.step(np.zeros(6))[2:4] for _ in range(10)] == [(False, False)] * 9 + [(False, True)]


@pytest.mark.parametrize("task", ADROIT_TASKS)
@pytest.mark.slow
def test_adroit_sensors_exclude_object_and_goal(task):
    env, indices = make_state_env(task), SENSOR_INDICES[task.removeprefix("adroit-")]
    before, simulator = env.reset(seed=0)[0], env.unwrapped
    env.reset(seed=1)
    simulator.set_state(
        simulator.data.qpos + 0.1 * (np.arange(simulator.model.nq) >= simulator.model.nu), simulator.data.qvel
    )
    after = simulator._get_obs()
    assert not np.allclose(before, after)
    np.testing.assert_allclose(before[indices], after[indices], atol=1e-9)
    _, reward, _, _, info = env.step(np.zeros(simulator.model.nu))
    assert reward == info["is_success"] == info["success"]


@pytest.mark.parametrize(("task", "low", "high"), [("door", 130, 200), ("hammer", 100, 200), ("pen", 0, 100)])
@pytest.mark.slow
def test_adroit_paper_reward_has_paper_scale(task, low, high):
    episode = next(record_episodes(f"adroit-{task}", 1, size=8, reward="paper", seed=1))
    assert low < episode.episode_return < high
    assert len(episode.frames) == (101 if task == "pen" else 201)


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("walker-wlak", {}, "Did you mean 'walker-walk'"),
        ("dot-reach", {"size": 0}, "size must be"),
        ("dot-reach", {"action_repeat": 0}, "action_repeat must be"),
        ("dot-reach", {"sensors": [2]}, "indices of the observation's 2 entries"),
        ("dot-reach", {"sensors": ["goal"]}, "indices of the observation's 2 entries"),
        ("dot-reach", {"sensors": 1}, "sensors must list"),
        ("dot-reach", {"policy_camera": 0}, "needs a MuJoCo env"),
        ("Hopper-v5", {"policy_camera": "top"}, "It has: track"),
        ("walker-walk", {"camera": "top"}, "It has: side, back"),
        ("walker-walk", {"renderer": "vulkan"}, "Choose from auto"),
    ],
)
def test_make_env_with_invalid_argument_names_it(task, options, message):
    with pytest.raises(ValueError, match=message):
        make_env(task, **options)


def count_episode_steps(env):
    env.reset(seed=0)
    action = np.zeros(env.action_space.shape, np.float32)
    return next(count for count in range(1, 5000) if env.step(action)[3])


@pytest.mark.parametrize(
    ("task", "action_repeat", "default_steps"),
    [
        ("dot-reach", 2, 20),
        ("Pendulum-v1", 50, 4),
        pytest.param("cartpole-swingup", 250, 4, marks=pytest.mark.slow),
        pytest.param("adroit-door", 50, 4, marks=pytest.mark.slow),
        pytest.param("fetch-reach", 25, 2, marks=pytest.mark.slow),
        pytest.param("metaworld-reach", 200, 1, marks=pytest.mark.slow),
    ],
)
def test_max_episode_steps_replaces_task_time_limit(task, action_repeat, default_steps):
    assert count_episode_steps(make_env(task, action_repeat=action_repeat)) == default_steps
    for expected in (1, default_steps + 2):
        env = gym.make(f"claifo/{task}-v0", action_repeat=action_repeat, max_episode_steps=expected)
        assert count_episode_steps(env) == expected


def test_max_episode_steps_survives_pickle_and_spec():
    env = make_env("dot-reach", max_episode_steps=55)
    assert count_episode_steps(pickle.loads(pickle.dumps(env))) == 55
    assert count_episode_steps(gym.make(gym.envs.registration.EnvSpec.from_json(env.spec.to_json()))) == 55


def test_unwrapped_is_base_env():
    assert type(make_env("dot-reach").unwrapped) is DotEnv


def test_grayscale_frames_are_stacked_luma():
    color, gray = (make_env("dot-reach", frame_stack=4, grayscale=grayscale) for grayscale in (False, True))
    color.reset(seed=0), gray.reset(seed=0)
    color_stack, gray_stack = (env.step(np.ones(2))[0] for env in (color, gray))
    assert gray_stack in gray.observation_space and gray.get_wrapper_attr("stack_size") == 4
    expected = np.einsum("tchw,c->thw", color_stack.reshape(4, 3, 16, 16), [0.299, 0.587, 0.114])
    np.testing.assert_allclose(gray_stack, expected, atol=0.51)


def test_policy_camera_adds_stack_from_that_camera():
    camera = {"lookat": (0, 0, 1), "distance": 3, "azimuth": 30, "elevation": -20}
    observations = []
    for kwargs in ({"policy_camera": camera}, {}, {"camera": camera}):
        with make_env("Hopper-v5", "floor", **kwargs) as env:
            env.reset(seed=0)
            observations.append(env.step(np.ones(3))[0])
            assert observations[-1] in env.observation_space
    both, expected_pixels, expected_policy_pixels = observations
    np.testing.assert_array_equal(both["pixels"], expected_pixels)
    np.testing.assert_array_equal(both["policy_pixels"], expected_policy_pixels)


def test_sensors_as_indices_select_state_entries():
    observation, _ = make_env("dot-reach", sensors=[1]).reset(seed=0)
    np.testing.assert_array_equal(observation["sensors"], DotEnv().reset(seed=0)[0][[1]])


@pytest.mark.slow
def test_sensors_as_keys_flatten_goal_conditioned_state():
    state, _ = make_state_env("fetch-reach").reset(seed=0)
    for sensors, expected in (
        (["desired_goal", "achieved_goal"], [*state["desired_goal"], *state["achieved_goal"]]),
        ({"observation": [3], "desired_goal": None}, [state["observation"][3], *state["desired_goal"]]),
    ):
        observation, _ = make_env("gymnasium_robotics:FetchReach-v4", sensors=sensors).reset(seed=0)
        np.testing.assert_allclose(observation["sensors"], expected, rtol=1e-6)
    assert make_env("fetch-reach", sensors=[]).observation_space.shape == (9, 48, 48)
    with pytest.raises(ValueError, match="achieved_goal, desired_goal, observation"):
        wrappers.RobotSensors(make_state_env("fetch-reach"), [0])
