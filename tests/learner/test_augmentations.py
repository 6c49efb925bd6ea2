import colorsys

import numpy as np
import pytest
import torch
from claifo_sb3.wrappers.frame_mismatch import import_albumentations
from hypothesis import given
from hypothesis import strategies as st
from support import make_tiny_model

from claifo_sb3.learner import augmentations as A


def make_stacks(seed, count=6, frames=2, height=9, width=12):
    torch.manual_seed(seed)
    return torch.randint(256, (1, 3, height, width)).float().repeat(count, frames, 1, 1)


@pytest.mark.parametrize("name", A.AUGMENTATIONS)
@given(seed=st.integers(0, 999), frames=st.integers(1, 3), height=st.integers(6, 12), width=st.integers(6, 12))
def test_augmentation_parameters_are_per_stack(name, seed, frames, height, width):
    stacks = make_stacks(seed, 6, frames, height, width)
    result = A.AUGMENTATIONS[name](stacks.clone())
    assert result.shape == stacks.shape and result.min() >= -1e-3 and result.max() <= 255.001
    torch.testing.assert_close(result[:, :3], result[:, -3:], atol=1e-2, rtol=0)
    assert not torch.allclose(result[:1], result[1:])


@given(st.integers(0, 999), st.integers(1, 3))
def test_shift_is_replicate_padded_crop_shared_by_group(seed, pad):
    stacks = make_stacks(seed)
    padded = np.pad(stacks[0], ((0, 0), (pad, pad), (pad, pad)), "edge")
    crops = [padded[:, y : y + 9, x : x + 12] for y in range(2 * pad + 1) for x in range(2 * pad + 1)]
    shifted = A.shift_randomly(stacks, pad, group_size=2)
    assert all(any(np.array_equal(stack, crop) for crop in crops) for stack in shifted)
    assert torch.equal(shifted[::2], shifted[1::2])


@pytest.mark.parametrize("count", [1, 7, 40])
def test_apply_with_probability_has_exact_rate(count):
    torch.manual_seed(0)
    hits = torch.stack([A._apply_with_probability(0.2, torch.ones_like, torch.zeros(count, 1)) for _ in range(2000)])
    assert (hits.mean(0) - 0.2).abs().max() < 0.04


def test_brightness_multiplies_by_one_to_four_and_saturates():
    result = A.scale_brightness(torch.tensor([10.0, 200.0]).expand(2000, 3, 1, 2))
    assert (result[..., 0].min(), result[..., 0].max()) == pytest.approx((10, 40), abs=0.3)
    torch.testing.assert_close(result[..., 1], (20 * result[..., 0]).clamp(max=255))


@given(st.tuples(*[st.integers(0, 255)] * 3), st.floats(-0.5, 0.5))
def test_hue_rotation_matches_hsv(rgb, turns):
    hue, saturation, value = colorsys.rgb_to_hsv(*rgb)
    result = A.rotate_hue(torch.tensor(rgb).float().view(1, 1, 3, 1, 1), torch.tensor(turns))
    assert result.flatten().tolist() == pytest.approx(
        colorsys.hsv_to_rgb((hue + turns) % 1, saturation, value), abs=0.01
    )


def test_smooth_noise_has_given_color_covariance():
    torch.manual_seed(0)
    covariance_root = np.array([[3.0, 0, 0], [6.0, 0, 0], [0, 0, 0]])
    noise = A.SmoothNoise(covariance_root, (16, 24), torch.device("cpu"))(torch.zeros(500, 6, 16, 24))
    torch.testing.assert_close(noise[:, 1], 2 * noise[:, 0])
    assert noise[:, 2].abs().max() == 0 and noise[:, 0, 0, 0].std() == pytest.approx(3, rel=0.1)
    assert noise[:, 0].diff(dim=2).std() < 0.4 * noise[:, 0].std()


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_custom_augmentation_input_and_output_contract(precision):
    library = import_albumentations()
    stacks = make_stacks(0)
    assert torch.equal(A.find_augmentation(library.Compose([library.InvertImg(p=1)]))(stacks), 255 - stacks)
    seen = []
    make_tiny_model(augmentation=lambda batch: seen.append(batch) or batch, precision=precision).learn(50)
    assert seen[0].dtype == torch.float32 and seen[0].shape[1:] == (9, 16, 16) and seen[0].max() > 100
    with pytest.raises(ValueError, match="input's shape"):
        make_tiny_model(augmentation=lambda batch: batch[:, :3]).learn(50)
