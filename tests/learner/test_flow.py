import pytest
import torch

from claifo_sb3.learner.flow import _GAIN, compute_coarse_flow, compute_flow_weights


def make_moving_pattern(size, contrast, dx, dy):
    """Three frames of a smooth pattern that moves by the given 32nds of the frame in each step."""
    time, position = torch.arange(3.0).view(3, 1, 1), torch.arange(size) * 32 / size
    pattern = torch.sin(0.8 * (position - dx * time)) + torch.sin(0.8 * (position[:, None] - dy * time))
    return (120 + contrast * pattern).repeat_interleave(3, 0)[None]


@pytest.mark.parametrize("size", [32, 96])
@pytest.mark.parametrize("contrast", [12, 60])
@pytest.mark.parametrize("motion", [(0, 0), (-1, 0), (0, 0.5)])
def test_flow_equals_motion_for_any_contrast_and_size(size, contrast, motion):
    measured = compute_coarse_flow(make_moving_pattern(size, contrast, *motion)).view(2, -1).mean(1) / _GAIN
    assert measured.tolist() == pytest.approx(motion, abs=0.15)


def test_flow_detects_low_contrast_motion_behind_bright_edges():
    frames = make_moving_pattern(32, 8, -1, 0)
    plain = compute_coarse_flow(frames).view(2, -1)[0].mean()
    frames[..., 4::8] = 255  # a still bar through every cell
    assert compute_coarse_flow(frames).view(2, -1)[0].mean() / plain > 0.2


def test_flow_weights_require_mean_displacement():
    left, right = make_moving_pattern(32, 12, -0.5, 0), make_moving_pattern(32, 12, 0.5, 0)
    assert compute_flow_weights(torch.cat([left, left]), right).min() == 1
    assert compute_flow_weights(torch.cat([left, right]), right).max() < 0.1


def make_striped_floor(dx):
    """As ``make_moving_pattern``, but the bottom quarter has stripes that fan out, as they do in perspective."""
    time, position = torch.arange(3.0).view(3, 1, 1), torch.arange(32.0)
    slant = torch.where(position < 16, 1.0, -1.0)
    frames = make_moving_pattern(32, 12, dx, 0)
    stripes = 120 + 24 * torch.sin(0.6 * (position - dx * time + slant * position[24:, None]))
    frames[0, :, 24:] = stripes.repeat_interleave(3, 0)
    return frames


@pytest.mark.parametrize("striped", ["expert", "agent"])
def test_flow_weights_mask_leakage_from_slanted_stripes(striped):
    assert (
        compute_coarse_flow(make_striped_floor(-0.5)).view(2, 4, 4)[1, 3].abs().min() > 2
    )  # though nothing moves vertically
    stacks = (make_striped_floor(-0.5), make_moving_pattern(32, 12, 0, 0))
    if striped == "agent":
        stacks = (make_moving_pattern(32, 12, -0.5, 0), make_striped_floor(0))
    dx, dy = compute_flow_weights(*stacks).view(2, 4, 4)
    assert dx.min() == 1 and dy[:2].min() == 1 and dy[3].max() == 0
