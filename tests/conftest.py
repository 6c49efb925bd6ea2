import os

import pytest
import torch
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")
# Tests run side by side, one core each.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("cuda") and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="needs an NVIDIA GPU"))


@pytest.fixture(scope="session", autouse=True)
def private_video_cache(tmp_path_factory):
    from claifo_sb3.common.files import CACHE_VARIABLE

    os.environ[CACHE_VARIABLE] = str(tmp_path_factory.mktemp("video-cache"))


@pytest.fixture
def brief_alignment(monkeypatch):
    """For tests that need a map, but not a good one."""
    from claifo_sb3.alignment import AlignmentConfig

    monkeypatch.setattr(
        "claifo_sb3.alignment.fitting.DEFAULT_CONFIG", AlignmentConfig(steps_per_round=30, patch_map_steps=100)
    )


@pytest.fixture
def in_tmp(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path
