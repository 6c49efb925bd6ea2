"""MujocoRender shows what each env family's own render() shows."""

import re

import numpy as np
import pytest
from claifo_sb3.wrappers.rendering import choose_backend
from gymnasium.envs.mujoco.hopper_v5 import HopperEnv
from support import ROOT, run_python

from claifo_sb3 import ExpertVideos, wrappers

# The native renderer needs MUJOCO_GL before MuJoCo's import, so the comparison runs in a new process.
COMPARISON = """
import gymnasium as gym, numpy as np
from claifo_sb3.envs import make_rendered_env, make_state_env
from claifo_sb3.wrappers.images import resize_frame

def render_after_steps(env):
    with env:
        env.reset(seed=1)
        env.action_space.seed(0)
        for _ in range(3):
            env.step(env.action_space.sample())
        return np.ascontiguousarray(env.render())

errors = {}
for task, kwargs in %r:
    native = render_after_steps(make_state_env(task, **kwargs))
    size = (native.shape[0] // 4, native.shape[1] // 4)
    frame = render_after_steps(make_rendered_env(task, size=native.shape[:2], shadows=True, **kwargs))
    difference = np.abs(resize_frame(native, size).astype(int) - resize_frame(frame, size))
    errors[task] = (difference.mean().round(2), (difference.max(2) > 60).mean().round(4))
assert all(mean < 3 and outliers < 0.01 for mean, outliers in errors.values()), errors
"""
ROBOTICS_IDS = ("HandReach-v3", "HandManipulateBlock-v1", "FrankaKitchen-v1", "PointMaze_UMaze-v3")
CASES = [
    *[(task, {}) for task in ("walker-walk", "Reacher-v5", "adroit-relocate", "fetch-push", "metaworld-drawer-open")],
    *[(task, {"camera_name": "track"}) for task in ("Hopper-v5", "gymnasium_robotics:AntMaze_UMaze-v5")],
    *[(f"gymnasium_robotics:{env_id}", {}) for env_id in ROBOTICS_IDS],
]


needs_opengl = pytest.mark.skipif(choose_backend("auto") != "opengl", reason="needs OpenGL")


@pytest.mark.slow
@needs_opengl
def test_record_video_sample_of_tasks_page_writes_loadable_video(tmp_path):
    page = (ROOT / "docs/tasks.md").read_text(encoding="utf-8")
    sample = re.search(r"```text\n(import gymnasium.*?)```", page, re.DOTALL)[1].replace("range(20)", "range(1)")
    run_python(sample.replace('"recordings"', repr(str(tmp_path / "recordings"))), MUJOCO_GL="egl")
    (frames,) = ExpertVideos.load(tmp_path / "recordings", size=48).episodes
    assert len(frames) == 51 and np.abs(frames[-1].astype(int) - frames[0]).max() > 50


@pytest.mark.slow
@needs_opengl
def test_frames_of_each_env_family_match_native_render():
    run_python(COMPARISON % (CASES,), MUJOCO_GL="egl")


def test_render_override_that_edits_scene_is_applied():
    class HiddenHopper(HopperEnv):
        def render(self):
            self.model.geom_rgba[1:, 3] = 0
            return super().render()

    visible, hidden = (wrappers.MujocoRender(cls(), 32, "track") for cls in (HopperEnv, HiddenHopper))
    visible.reset(seed=0), hidden.reset(seed=0)
    assert np.abs(visible.render().astype(int) - hidden.render()).max() > 30


def test_render_override_that_crops_frame_gets_native_size():
    class CroppedHopper(HopperEnv):
        def render(self):
            return super().render()[32:, 32:]

    whole = wrappers.MujocoRender(HopperEnv(), 64, "track")
    cropped = wrappers.MujocoRender(CroppedHopper(width=64, height=64), 32, "track")
    whole.reset(seed=0), cropped.reset(seed=0)
    np.testing.assert_array_equal(cropped.render(), whole.render()[32:, 32:])
