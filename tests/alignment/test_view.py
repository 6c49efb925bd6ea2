from types import SimpleNamespace

import numpy as np
import pytest

from claifo_sb3.alignment.config import AlignmentConfig
from claifo_sb3.alignment.geometry import Framing
from claifo_sb3.alignment.scene_renders import CameraMove
from claifo_sb3.alignment.transform import CORRECTED, OK, PROBLEM
from claifo_sb3.alignment.view import View, check_view


@pytest.mark.parametrize(
    ("warp", "camera", "matching_status"),
    [(None, CameraMove(), OK), (np.eye(2, 3), CameraMove(), CORRECTED), (None, CameraMove(10), CORRECTED)],
    ids=["same view", "warp", "camera"],
)
def test_patch_map_that_loses_edges_is_a_problem_in_every_view(warp, camera, matching_status):
    alignment = SimpleNamespace(accepted=True, has_patch_map=True)
    views = [View(Framing(warp, "zoomed", correlation), camera) for correlation in (0.9, 0.7)]
    assert [check_view(view, alignment, AlignmentConfig())[0] for view in views] == [matching_status, PROBLEM]
