"""``CameraPolicy`` against the training env's wrappers."""

import numpy as np
import pytest
from claifo_sb3.wrappers.images import convert_to_grayscale
from deployment_support import ENV_FACTORIES, iterate_steps, make_backbone, predict_actions, train_model
from support import ROOT, make_tiny_model

from claifo_sb3 import CameraPolicy, CLAIfO, DrQv2, make_env


def assert_same_action(action, model, observations):
    np.testing.assert_allclose(action, predict_actions(model, observations)[0], atol=1e-5, rtol=0)


def get_other_inputs(case, env, observations):
    if case == "goal":
        goals = {key: observations[key][0] for key in ("desired_goal", "achieved_goal")}
        return {"sensors": goals, "policy_frame": env.render_wrist()}
    return {"sensors": observations["sensors"][0].tolist()} if case == "normalized" else {}


@pytest.mark.parametrize("case", ENV_FACTORIES)
def test_saved_model_on_raw_frames_matches_wrappers_across_episodes(case, tmp_path):
    model = train_model(case)
    model.save(tmp_path / "model")
    policy = CameraPolicy(tmp_path / "model.zip", custom_objects={"make_backbone": make_backbone})
    for env, observations, is_first in iterate_steps(case, 44):
        if is_first:
            policy.reset()
        action = policy.predict(env.render(), **get_other_inputs(case, env, observations))
        assert_same_action(action, model, observations)
        assert model.action_space.contains(action)
    assert policy.step_rate == 10


@pytest.mark.parametrize("case", ["rgb", "vec_frame_stack", "gymnasium_stack"])
def test_untrained_model_matches_wrappers(case):
    model = make_tiny_model(DrQv2, ENV_FACTORIES[case]())
    policy = CameraPolicy(model)
    for env, observations, _ in iterate_steps(case, 3):
        assert_same_action(policy.predict(env.render()), model, observations)


@pytest.mark.parametrize(
    ("padding", "crop"), [(((0, 0), (25, 25)), None), (((10, 10), (0, 0)), None), (((3, 40), (20, 1)), (3, 20, 60, 90))]
)
def test_frame_with_other_aspect_ratio_is_cropped_to_training_view(padding, crop):
    model = train_model("rgb")
    policy = CameraPolicy(model, crop=crop)
    for env, observations, _ in iterate_steps("rgb", 4):
        frame = np.pad(env.render(), (*padding, (0, 0)), constant_values=255)
        assert_same_action(policy.predict(frame), model, observations)


def test_gray_frame_matches_rgb_frame_for_grayscale_policy():
    rgb_policy, gray_policy = (CameraPolicy(train_model("vec_frame_stack_gray")) for _ in range(2))
    for env, _, _ in iterate_steps("vec_frame_stack_gray", 3):
        gray = convert_to_grayscale(env.render())
        np.testing.assert_array_equal(gray_policy.predict(gray[..., 0]), rgb_policy.predict(gray.repeat(3, 2)))


def test_stored_sample_with_reused_frame_buffer_matches_predict():
    path, env, buffer = ROOT / "tests/stored/v1/model.zip", make_env("dot-reach"), np.empty((16, 16, 3), np.uint8)
    model, policy, (observation, _) = CLAIfO.load(path), CameraPolicy(path), env.reset(seed=0)
    for _ in range(4):
        buffer[:] = env.render()
        assert_same_action(policy.predict(buffer), model, observation[None])
        observation = env.step(np.ones(2))[0]


FRAME = np.zeros((30, 45, 3), np.uint8)
GOALS = {"achieved_goal": [0, 0], "desired_goal": [0, 0]}


@pytest.mark.parametrize(
    ("case", "arguments", "message"),
    [
        ("rgb", {"frame": FRAME / 255}, "uint8 RGB image.*float64"),
        ("rgb", {"frame": FRAME.transpose(2, 0, 1)}, r"shape \(3, 30, 45\)"),
        ("rgb", {"frame": FRAME[..., 0]}, r"shape \(30, 45\)"),
        ("rgb", {"frame": None}, "uint8 RGB image"),
        ("rgb", {"frame": FRAME[:0]}, "uint8 RGB image"),
        ("rgb", {"sensors": [0]}, "Omit sensors"),
        ("rgb", {"policy_frame": FRAME}, "Omit policy_frame"),
        ("normalized", {}, r"Pass sensors=.*\(2,\)"),
        ("normalized", {"sensors": [1, 2, 3]}, r"shape \(2,\), not \(3,\)"),
        ("normalized", {"sensors": [1, np.nan]}, "non-finite"),
        ("goal", {"sensors": GOALS}, "as policy_frame"),
        ("goal", {"sensors": GOALS, "policy_frame": FRAME[None]}, "policy_frame must be"),
        ("goal", {"sensors": [0, 0, 0, 0], "policy_frame": FRAME}, "achieved_goal.*desired_goal"),
    ],
)
def test_predict_with_invalid_input_raises_and_keeps_stack(case, arguments, message):
    policy = CameraPolicy(train_model(case))
    for env, observations, _ in iterate_steps(case, 2):
        with pytest.raises(ValueError, match=message):
            policy.predict(**{"frame": FRAME} | arguments)
        action = policy.predict(env.render(), **get_other_inputs(case, env, observations))
        assert_same_action(action, train_model(case), observations)


@pytest.mark.parametrize("name", ["policy.pt2", "policy.onnx"])
def test_missing_or_damaged_export_raises(name, tmp_path):
    with pytest.raises(FileNotFoundError, match="no file"):
        CameraPolicy(tmp_path / name)
    (tmp_path / name).write_text("not a policy")
    with pytest.raises(ValueError, match="Export it again"):
        CameraPolicy(tmp_path / name)
