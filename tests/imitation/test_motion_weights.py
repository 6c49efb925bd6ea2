"""Sampling the expert's pairs by motion."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import make_tiny_model

from claifo_sb3 import make_env
from claifo_sb3.buffers.frame_store import FrameStore
from claifo_sb3.imitation.motion_weights import compute_motion_weights, measure_motion


def make_video(size=32, moving_count=10, still_count=190, noise_level=0):
    """A square moves for ``moving_count`` steps and then stays."""
    frames, unit = np.full((moving_count + still_count, size, size, 3), 60.0), size // 32
    for index, frame in enumerate(frames):
        frame[8 * unit : 14 * unit, 2 * unit * min(index, moving_count) :][:, : 6 * unit] = 220
    return (frames + np.random.default_rng(0).normal(0, noise_level, frames.shape)).round().astype(np.uint8)


@given(st.lists(st.integers(0, 255**2), min_size=1, max_size=50), st.floats(0, 1))
def test_weights_are_probabilities_with_a_uniform_floor(motion, moving_fraction):
    motion = np.array(motion, float)
    weights = compute_motion_weights(motion, moving_fraction)
    assert weights.sum() == pytest.approx(1)
    assert weights.min() >= (1 - moving_fraction) / len(motion) - 1e-12
    assert (np.diff(weights[motion.argsort()]) >= 0).all()


def test_steady_motion_is_sampled_uniformly():
    np.testing.assert_allclose(compute_motion_weights(np.linspace(200, 800, 100), 0.5), 0.01)


@pytest.mark.parametrize(("size", "noise_level"), [(32, 0), (32, 0.7), (128, 3)])
def test_short_motion_outweighs_a_long_still_ending(size, noise_level):
    store = FrameStore.from_episodes([make_video(size, noise_level=noise_level)], 3, False, torch.device("cpu"))
    assert compute_motion_weights(measure_motion(store), 1)[:10].sum() > 0.75


@pytest.mark.parametrize(("options", "expected_fraction"), [({}, 0.525), ({"moving_fraction": 0}, 0.05)])
def test_training_samples_the_moving_part(options, expected_fraction):
    env = make_env("dot-reach", size=32)
    model = make_tiny_model(env=env, expert_videos=[make_video()], augmentation="none", **options).learn(48)
    (pairs,) = model.reward_learner.dataset.sample_pairs(2000, model.replay_buffer, np.random.default_rng(0))
    moves = (pairs.stacks[:, 0, -3:] != pairs.stacks[:, 1, -3:]).flatten(1).any(1)
    assert moves.float().mean().item() == pytest.approx(expected_fraction, abs=0.04)
