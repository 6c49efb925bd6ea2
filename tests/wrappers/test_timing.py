import gymnasium as gym
import pytest
from claifo_sb3.wrappers.timing import get_action_repeat, get_step_seconds
from gymnasium.wrappers import MaxAndSkipObservation, RepeatAction

from claifo_sb3 import make_env, wrappers
from claifo_sb3.envs.dot import DotEnv


@pytest.mark.parametrize(
    ("make", "expected_repeat", "expected_seconds"),
    [
        (lambda: gym.make("Pendulum-v1"), 1, 0.05),
        (lambda: make_env("Pendulum-v1", action_repeat=2), 2, 0.1),
        (lambda: MaxAndSkipObservation(RepeatAction(gym.make("CartPole-v1"), 3), 2), 6, 0.12),
        (lambda: RepeatAction(wrappers.ActionRepeat(DotEnv(), 2), 3), 6, 0.6),
    ],
)
def test_step_seconds_with_repeat_wrappers_is_simulated_time(make, expected_repeat, expected_seconds):
    env = make()
    assert get_action_repeat(env) == expected_repeat
    assert get_step_seconds(env) == pytest.approx(expected_seconds)


def test_step_seconds_without_dt_or_render_fps_is_none():
    env = DotEnv()
    env.metadata = {}
    assert get_step_seconds(env) is None


@pytest.mark.slow
def test_step_seconds_of_shimmy_env_ignores_render_fps():
    from claifo_sb3.envs.dm_control_env import DmControlCompatibilityV0, suite

    assert get_step_seconds(DmControlCompatibilityV0(suite.load("cheetah", "run"))) == pytest.approx(0.01)
