"""The contract of every wrapper, and the small wrappers' behavior."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
import yaml
from gymnasium.utils.env_checker import check_env as gymnasium_check
from hypothesis import given
from hypothesis import strategies as st
from rl_zoo3.utils import get_wrapper_class
from stable_baselines3.common.env_checker import check_env as sb3_check
from support import ROOT, run_python

from claifo_sb3 import make_env, wrappers
from claifo_sb3.envs.dot import DotEnv

gym.register("TestDot-v0", DotEnv, max_episode_steps=40)
STACKS = {
    "MujocoRender": ("Reacher-v5", "[{MujocoRender: {size: 36}}]"),
    "SceneAppearance": ("Hopper-v5", "[{MujocoRender: {size: 36}}, {SceneAppearance: {appearance: random}}]"),
    "FrameMismatch": ("TestDot-v0", "[{FrameMismatch: {mismatch: [noise, blur]}}, {PixelObservation: {size: 36}}]"),
    "FrameStack": ("TestDot-v0", "[{PixelObservation: {size: 36, keep_sensors: true}}, {FrameStack: {frames: 2}}]"),
    "Background": (
        "Hopper-v5",
        "[{MujocoRender: {size: 36}}, {Background: {floor: true}}, {PixelObservation: {size: 36}}]",
    ),
    "CameraShake": ("TestDot-v0", "[{CameraShake: {shift: 0.1}}, {PixelObservation: {size: 36}}]"),
    "Caption": ("TestDot-v0", "[{Caption: {position: top}}, {PixelObservation: {size: 36}}]"),
    "ExposureDrift": ("TestDot-v0", "[{ExposureDrift: {period: 1}}, {PixelObservation: {size: 36, grayscale: true}}]"),
    "Framing": ("TestDot-v0", "[{Framing: {zoom: 1.2, shift: [0.1, 0]}}, {PixelObservation: {size: 36}}]"),
    "ActionRepeat": ("TestDot-v0", "[{ActionRepeat: {repeat: 3}}]"),
    "RobotSensors": ("TestDot-v0", "[{RobotSensors: {indices: [1]}}]"),
    "SparseReward": ("TestDot-v0", "[{SparseReward: {key: is_success}}]"),
    "ImitationReward": (
        "claifo/dot-reach-v0",
        f"[{{ImitationReward: {{reward_model: '{ROOT / 'tests/stored/v1/reward.zip'}'}}}}]",
    ),
}


def run_step(env):
    observation, _ = env.reset(seed=1)
    step = env.step(np.full(env.action_space.shape, 0.5, np.float32))
    return [gym.spaces.flatten(env.observation_space, x).tolist() for x in (observation, step[0])], step[1]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", STACKS)
def test_wrapper_from_yaml_passes_checkers_pickles_and_rebuilds(name):
    env_id, text = STACKS[name]
    named = [{f"claifo_sb3.wrappers.{key}": v for key, v in entry.items()} for entry in yaml.safe_load(text)]
    env = get_wrapper_class({"env_wrapper": named})(gym.make(env_id))
    gymnasium_check(env, skip_render_check=True)
    sb3_check(env)
    expected = run_step(env)
    assert run_step(pickle.loads(pickle.dumps(env))) == expected
    assert run_step(gym.make(env.spec)) == expected


@given(st.integers(1, 5), st.integers(0, 8))
def test_frame_stack_is_oldest_first_and_repeats_first_frame(frames, steps):
    env = wrappers.FrameStack(wrappers.PixelObservation(DotEnv(), 16), frames)
    env.reset(seed=0)
    env.step(np.ones(2))
    stack, _ = env.reset()
    rendered = [env.render()] * frames
    for _ in range(steps):
        stack = env.step(np.array([1, 0.5]))[0]
        rendered.append(env.render())
    np.testing.assert_array_equal(stack, np.concatenate(rendered[-frames:], 2).transpose(2, 0, 1))


def test_action_repeat_sums_rewards_and_divides_render_fps():
    env = wrappers.ActionRepeat(gym.wrappers.TransformReward(DotEnv(), lambda _: 1.0), 16)
    env.reset()
    assert [env.step(np.zeros(2))[1:4:2] for _ in range(3)] == [(16, False), (16, False), (8, True)]
    assert env.metadata["render_fps"] == 10 / 16
    assert DotEnv.metadata["render_fps"] == 10


@pytest.mark.parametrize("preset", wrappers.FRAME_PRESETS)
def test_frame_mismatch_is_sampled_per_episode_and_keeps_env_rng(preset):
    plain, env = DotEnv(size=32), wrappers.FrameMismatch(DotEnv(size=32), preset)
    frames = []
    for seed in (0, None, None):
        np.testing.assert_array_equal(env.reset(seed=seed)[0], plain.reset(seed=seed)[0])
        env.unwrapped._position = plain._position = np.zeros(2)
        frames.append(env.render())
        env.step(np.zeros(2))
        np.testing.assert_array_equal(env.render(), frames[-1])
        assert np.abs(frames[-1].astype(int) - plain.render()).max() > 5
    assert len({frame.tobytes() for frame in frames}) > 1


def test_frame_mismatch_outside_frame_stack_raises():
    with pytest.raises(ValueError, match="inside PixelObservation"):
        wrappers.FrameMismatch(make_env("dot-reach"))


@pytest.mark.slow
def test_import_loads_no_torch_or_simulator_and_opens_no_connection():
    run_python(
        """
import sys
def reject_connection(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "urllib.Request"):
        connection_events.append(event)
        raise OSError("no network in this test")
connection_events = []
sys.addaudithook(reject_connection)
import claifo_sb3
assert not {"torch", "mujoco", "dm_control", "OpenGL", "claifo_sb3.learner"} & set(sys.modules)
claifo_sb3.make_env("dot-reach", frame_mismatch="blur").reset()
assert not connection_events, connection_events
"""
    )
