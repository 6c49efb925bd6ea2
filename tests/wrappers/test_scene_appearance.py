import gymnasium as gym
import numpy as np
import pytest
from claifo_sb3.wrappers import Appearance, SceneAppearance

from claifo_sb3 import make_env

WALKER_APPEARANCES = ["bright", "dark", "body", "floor", "background", "full", "light", "random"]
WALKER_APPEARANCES += [{"floor_pattern": "stripes"}, {"camera_turn": 10}, {"camera_tilt": 10}, {"camera_zoom": 1.3}]


def run_steps(env, steps=4):
    env.reset(seed=3)
    env.action_space.seed(0)
    rewards = [env.step(env.action_space.sample())[1] for _ in range(steps)]
    frame = env.render()
    env.reset()
    simulator = env.unwrapped
    state = simulator.physics.get_state() if hasattr(simulator, "physics") else simulator.data.qpos.copy()
    return frame.astype(int), rewards, state


@pytest.fixture(scope="module")
def stock_walker():
    return run_steps(make_env("walker-walk"))


@pytest.mark.parametrize("appearance", WALKER_APPEARANCES, ids=str)
@pytest.mark.slow
def test_appearance_changes_only_the_frame(appearance, stock_walker):
    frame, rewards, next_start = run_steps(make_env("walker-walk", appearance))
    assert np.abs(frame - stock_walker[0]).max() > 5
    assert rewards == stock_walker[1]
    np.testing.assert_array_equal(next_start, stock_walker[2])


@pytest.mark.parametrize(
    "appearance", ["dark", "body", "floor", {"camera_tilt": 9}, {"colors": {"torso": (0, 1, 0)}}], ids=str
)
def test_appearance_on_gymnasium_env_changes_only_the_frame(appearance):
    stock, changed = (
        run_steps(SceneAppearance(gym.make("HalfCheetah-v5", width=48, height=32), name))
        for name in ("stock", appearance)
    )
    assert changed[0].shape == (32, 48, 3)
    assert np.abs(changed[0] - stock[0]).max() > 15
    assert changed[1] == stock[1]
    np.testing.assert_array_equal(changed[2], stock[2])


def test_appearance_outside_camera_view_raises():
    with pytest.raises(ValueError, match="nothing that this camera sees"):
        SceneAppearance(gym.make("HalfCheetah-v5", width=32, height=32), "background")


@pytest.mark.slow
def test_dark_preset_matches_paper_values():
    headlight = make_env("walker-walk", "dark").unwrapped.physics.model.vis.headlight
    values = [headlight.ambient[0], headlight.diffuse[0], headlight.specular[0]]
    assert values == pytest.approx([0.125, 0.40, -0.0625])


@pytest.mark.parametrize("appearances", ["random", ["dark", "full", "floor"]], ids=str)
@pytest.mark.slow
def test_sampled_appearances_follow_seed_without_compounding(appearances):
    env = make_env("walker-walk", appearances)

    def sample_episodes():
        return [(env.reset(seed=None if i else 1)[0].tobytes(), env.get_wrapper_attr("appearance")) for i in range(5)]

    first = sample_episodes()
    assert first == sample_episodes()
    assert len({appearance for _, appearance in first}) > 1


@pytest.mark.parametrize(
    ("task", "appearance", "message"),
    [
        ("walker-walk", "color", "no 'table2d'.*grid.*torso"),
        ("adroit-pen", "background", "no 'sky'.*floor"),
        ("walker-walk", "drak", "Choose from stock, bright, dark"),
        ("walker-walk", {"flor": 1}, "Unknown appearance field"),
        ("walker-walk", {"body": (255, 0, 0)}, "from 0 to 1"),
        ("walker-walk", Appearance(repaint=((1, 0, 1), (0, 0, 0))), "changes nothing"),
        ("Pendulum-v1", "dark", "frame_mismatch"),
    ],
)
@pytest.mark.slow
def test_invalid_appearance_raises(task, appearance, message):
    with pytest.raises(ValueError, match=message):
        make_env(task, appearance)


def test_scene_appearance_outside_pixel_wrapper_raises():
    env = gym.wrappers.TransformObservation(
        gym.make("HalfCheetah-v5"), lambda _: 0, gym.spaces.Box(0, 255, (8, 8, 3), np.uint8)
    )
    with pytest.raises(ValueError, match="inside the pixel wrapper"):
        SceneAppearance(env, "dark")
