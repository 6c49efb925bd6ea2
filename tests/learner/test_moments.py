"""Color moments locate small objects, and every path that reads them agrees."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import make_tiny_model

from claifo_sb3 import ExpertVideos
from claifo_sb3.learner.moments import ColorMoments

pytestmark = pytest.mark.usefixtures("brief_alignment")
COLORS = torch.tensor([[230.0, 40, 40], [40, 200, 230]])


def draw_squares(centers, size=(24, 32)):
    """Antialiased squares with a side of 2 pixels, at ``(N, colors, 2)`` rows and columns, over a gradient."""
    frames = torch.linspace(40, 90, size[1]).expand(len(centers), 3, *size)
    for center, color in zip(centers.unbind(1), COLORS, strict=True):
        rows, columns = ((1.5 - (torch.arange(size[axis]) - center[:, [axis]]).abs()).clamp(0, 1) for axis in (0, 1))
        frames = frames.lerp(color[:, None, None], (rows[..., None] * columns[:, None])[:, None])
    return frames.round().byte()


@pytest.fixture(scope="module")
def moments():
    centers = 2 + 19 * torch.rand(100, 2, 2, generator=torch.Generator().manual_seed(0))
    moments, stacks = ColorMoments((24, 32), 2), draw_squares(centers).repeat(1, 2, 1, 1)
    moments.calibrate(stacks[:50], stacks[50:])
    return moments


@given(st.floats(2, 9), st.floats(2, 29), st.floats(14, 21), st.floats(2, 29))
def test_centroids_are_within_a_third_of_a_pixel(moments, row, column, other_row, other_column):
    centers = torch.tensor([[row, column], [other_row, other_column]])
    x, y = moments.measure_frames(draw_squares(centers[None]))[0, :4].view(2, 2)
    measured = (torch.stack([y, x], 1) + 1) * torch.tensor([23, 31]) / 2
    torch.testing.assert_close(measured[torch.cdist(COLORS, moments.palette).argmin(1)], centers, atol=1 / 3, rtol=0)


@pytest.mark.parametrize("size", [(16, 16), (100, 130)])
def test_still_scene_gives_zeros(size):
    moments, stacks = ColorMoments(size, 3), torch.full((4, 6, *size), 80, dtype=torch.uint8)
    moments.calibrate(stacks, stacks)
    assert torch.equal(moments(stacks), torch.zeros(4, 21))


def test_moving_background_gives_zeros():
    floor = 60 + 80 * (torch.arange(32) // 4 % 2)
    frames = torch.stack([floor.roll(shift).expand(3, 24, 32) for shift in range(16)]).byte()
    moments, stacks = ColorMoments((24, 32), 3), torch.cat([frames, frames.roll(1, 0)], 1)
    moments.calibrate(stacks, stacks)
    assert not moments(stacks).any()


def test_cached_moments_equal_those_of_acting():
    model = make_tiny_model(augmentation="auto").learn(48)
    batch, encoder = model.replay_buffer.sample_transitions(8), model.policy.encoder
    cached = encoder.moments.standardize(batch.features[:, 1])
    assert cached.std(0).min() > 0
    for acting in (encoder, model.policy.averaged[0]):
        torch.testing.assert_close(acting(batch.stacks[:, 1])[:, 50:], cached, atol=1e-4, rtol=0)


@pytest.mark.parametrize("earlier_steps", [0, 48])
def test_set_parameters_keeps_the_palette_of_its_weights(earlier_steps):
    source, model = (make_tiny_model(augmentation="auto", seed=seed) for seed in (0, 1))
    expected = source.learn(48).policy.encoder.moments
    expected.palette.copy_(expected.palette.flip(0))
    if earlier_steps:
        model.learn(earlier_steps).replay_buffer.sample_transitions(256)  # caches every frame's moments
    model.set_parameters(source.get_parameters())
    batch = model.learn(48).replay_buffer.sample_transitions(64)
    torch.testing.assert_close(batch.features[:, 1, -30:], expected.measure_frames(batch.stacks[:, 1, -3:]))


def test_moments_stay_zero_without_an_alignment():
    noise = torch.randint(256, (3, 20, 16, 16, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    with pytest.warns(UserWarning, match="alignment was rejected"):
        model = make_tiny_model(augmentation="auto", expert_videos=ExpertVideos.load(list(noise.numpy()))).learn(48)
    latents = model.policy.encoder(model.replay_buffer.sample_transitions(8).stacks[:, 0])
    assert latents.shape[1] > 50 and not latents[:, 50:].any()
