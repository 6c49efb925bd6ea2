import copy
import importlib.util
from concurrent.futures import ThreadPoolExecutor

import mujoco
import numpy as np
import pytest
from claifo_sb3.wrappers.rendering import choose_backend, opengl
from claifo_sb3.wrappers.rendering.meshes import coarsen_planes, simplify_meshes
from claifo_sb3.wrappers.rendering.view import View
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv
from support import run_python

from claifo_sb3 import make_env
from claifo_sb3.envs import make_state_env
from claifo_sb3.envs.adroit import CAMERAS

needs_opengl = pytest.mark.skipif(choose_backend("auto") != "opengl", reason="needs OpenGL")


def render_first_frame(task, appearance="stock", **options):
    with make_env(task, appearance, **options) as env:
        return env.reset(seed=0)[0][-3:].astype(int)


@needs_opengl
@pytest.mark.parametrize("appearance", ["full", {"camera_turn": 20, "light": -0.2}], ids=str)
@pytest.mark.slow
def test_backends_with_same_appearance_render_same_scene(appearance):
    rendered, warp = (render_first_frame("walker-walk", appearance, renderer=name) for name in ("opengl", "warp"))
    assert np.abs(rendered - warp).mean() < 0.6 * np.abs(render_first_frame("walker-walk") - warp).mean()


@needs_opengl
@pytest.mark.parametrize("size", [48, 128])
@pytest.mark.slow
def test_simplified_meshes_match_original_frames_and_keep_physics(size, monkeypatch):
    def render_pen():
        with make_env("adroit-pen", size=size) as env:
            model = env.unwrapped.model
            vertices = model.mesh_vert.copy()
            frame = env.reset(seed=0)[0]["pixels"][-3:].astype(int)
            assert np.array_equal(model.mesh_vert, vertices)
            return frame

    simplified = render_pen()
    monkeypatch.setattr(opengl, "simplify_meshes", lambda *_: None)
    assert 0 < np.abs(simplified - render_pen()).mean() < 2.5


@needs_opengl
@pytest.mark.parametrize("appearance", ["stock", "bright"])
def test_coarsened_plane_gives_the_same_frame(appearance, monkeypatch):
    coarse = render_first_frame("Hopper-v5", appearance)
    monkeypatch.setattr(opengl, "coarsen_planes", lambda *_: None)
    assert np.abs(coarse - render_first_frame("Hopper-v5", appearance)).max() <= 1


@pytest.mark.parametrize(("light_type", "expected_spacing"), [("directional", 0.5), ("spot", 0.1)])
def test_plane_is_coarsened_only_under_directional_lights(light_type, expected_spacing):
    world = f'<light type="{light_type}" pos="0 0 2"/><geom type="plane" size="5 5 0.1"/>'
    model = mujoco.MjModel.from_xml_string(f"<mujoco><worldbody>{world}</worldbody></mujoco>")
    coarsen_planes(model, View(model, {"distance": 2}))
    assert model.geom_size[0].tolist() == [5, 5, expected_spacing]


def test_simplify_meshes_at_larger_size_keeps_more_triangles():
    model, counts = make_state_env("adroit-pen").unwrapped.model, []
    for height in (48, 128, 4096):
        rendered = copy.copy(model)
        simplify_meshes(rendered, View(model, CAMERAS["pen"]), height)
        counts.append(rendered.mesh_facenum.sum())
    assert 3 * counts[0] < counts[2] == model.mesh_facenum.sum()
    assert counts[0] < counts[1] < counts[2]


@pytest.mark.slow
def test_warp_without_model_camera_renders():
    frames = [render_first_frame("Reacher-v5", renderer=name) for name in ("auto", "warp")]
    assert np.corrcoef(frames[0].ravel(), frames[1].ravel())[0, 1] > 0.8


@pytest.mark.parametrize("renderer", ["auto", "warp"])
@pytest.mark.slow
def test_relocate_goal_after_reset_is_rendered_at_its_position(renderer):
    env = make_env("adroit-relocate", renderer=renderer)
    columns, goals = [], []
    for seed in range(4):
        red, green, blue = env.reset(seed=seed)[0]["pixels"][-3:].astype(int)
        columns.append(np.nonzero(green - np.maximum(red, blue) > 40)[1].mean())
        goals.append(env.unwrapped.model.site("target").pos[0])
    assert abs(np.corrcoef(columns, goals)[0, 1]) > 0.95


@pytest.mark.slow
def test_envs_of_both_families_in_one_process_render_independently():
    process = run_python(
        """
import gc, numpy as np
from claifo_sb3 import make_env
specs = [("walker-walk", "stock"), ("HalfCheetah-v5", "floor"), ("adroit-door", "color"), ("adroit-door", "stock")]
def render_frame(env):
    env.reset(seed=0)
    return env.render()
expected_frames = []
for spec in specs:
    with make_env(*spec) as env:
        expected_frames.append(render_frame(env))
assert all(f.std() > 5 for f in expected_frames) and not np.array_equal(expected_frames[2], expected_frames[3])
envs = [make_env(*spec) for spec in specs]
for index in range(len(specs)):
    assert all(np.array_equal(render_frame(env), f) for env, f in zip(envs, expected_frames))
    if index % 2:
        envs[index].close()
        envs[index].close()
    envs[index] = make_env(*specs[index])
    gc.collect()
assert all(np.array_equal(render_frame(env), f) for env, f in zip(envs, expected_frames))
"""
    )
    assert "Traceback" not in process.stderr and "Exception" not in process.stderr


@needs_opengl
@pytest.mark.slow
def test_native_renderer_beside_ours_is_unaffected():
    run_python(
        """
import gymnasium as gym, numpy as np
from claifo_sb3 import make_env
native = gym.make("HalfCheetah-v5", render_mode="rgb_array", width=48, height=48, reset_noise_scale=0)
native.reset(seed=0)
before = native.render().copy()
with make_env("walker-walk") as env:
    observation = env.reset(seed=0)[0]
    assert np.array_equal(native.render(), before)
    assert np.array_equal(env.reset(seed=0)[0], observation)
assert np.array_equal(native.render(), before) and before.std() > 5
from claifo_sb3.wrappers import MujocoRender
assert np.abs(MujocoRender(native, shadows=True).render() - before.astype(int)).mean() < 8  # the same view
native.close()
""",
        MUJOCO_GL="egl",
    )


@needs_opengl
@pytest.mark.skipif(importlib.util.find_spec("triton") is None, reason="needs a build of torch with Triton")
@pytest.mark.parametrize("before", ["", "gym.make('Hopper-v5', render_mode='rgb_array').unwrapped.render()"])
@pytest.mark.slow
def test_optimizer_after_rendering_can_be_created(before):
    run_python(
        f"""
import gymnasium as gym
{before}
from claifo_sb3 import make_env
make_env("walker-walk").reset()
import torch
torch.optim.Adam([torch.zeros(1)])
""",
        MUJOCO_GL="egl",
    )


@pytest.mark.slow
def test_auto_renderer_without_opengl_is_warp():
    run_python(
        """
from claifo_sb3 import make_env
env = make_env("walker-walk")
assert env.get_wrapper_attr("renderer_name") == "warp" and env.reset()[0].std() > 5
""",
        MUJOCO_GL="disable",
    )


@pytest.mark.slow
def test_subprocess_envs_render_same_frames_as_parent():
    expected = render_first_frame("walker-walk", "full")
    options = {"seed": 0, "env_kwargs": {"appearance": "full"}, "vec_env_cls": SubprocVecEnv}
    envs = make_vec_env("claifo_sb3:claifo/walker-walk-v0", 2, **options)
    try:
        frames = envs.reset()[:, -3:]
    finally:
        envs.close()
    np.testing.assert_array_equal(frames[0], expected)
    assert not np.array_equal(frames[0], frames[1])


@needs_opengl
@pytest.mark.slow
def test_shadows_match_dm_control_within_one_gray_level():
    run_python(
        """
import mujoco
import numpy as np
from claifo_sb3 import make_env
errors = {}
for shadows in (True, False):
    with make_env("walker-walk", size=64, shadows=shadows) as env:
        env.reset(seed=0)
        for _ in range(20):  # it falls to the floor, and into its own reflection
            frame = env.step(np.zeros(6, np.float32))[0][-3:].transpose(1, 2, 0)
        errors[shadows] = np.abs(env.unwrapped.physics.render(64, 64, camera_id=0) - frame.astype(int)).mean()
assert errors[True] < 1 < errors[False], errors
""",
        MUJOCO_GL="egl",
    )


@pytest.mark.slow
def test_envs_in_concurrent_threads_render_same_frames_as_alone():
    def render_episode(appearance):
        with make_env("Hopper-v5", appearance) as env:
            env.reset(seed=0)
            return [env.step(np.zeros(3))[0] for _ in range(30)]

    appearances = ["stock", "dark", "floor"]
    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_array_equal(
            list(pool.map(render_episode, appearances)), list(map(render_episode, appearances))
        )


@pytest.mark.slow
def test_simplify_meshes_of_large_robot_limits_triangle_count():
    with make_env("metaworld-reach") as env:
        model = copy.copy(env.unwrapped.model)
        simplify_meshes(model, env.get_wrapper_attr("view"), 48)
        assert model.mesh_facenum.sum() < env.unwrapped.model.mesh_facenum.sum() / 3
