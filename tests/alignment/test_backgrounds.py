"""The backgrounds that a patch map learns to remove contain the videos' clutter, and none of the scene's objects."""

import torch

from claifo_sb3.alignment.backgrounds import extract_backgrounds

GRAY, GREEN = torch.tensor([90.0, 90, 90]), torch.tensor([20.0, 230, 20])


def test_moving_backgrounds_contain_no_copy_of_an_object():
    torch.manual_seed(0)
    frames, expected = 250 * torch.rand(40, 24, 24, 3) * torch.tensor([1, 0, 1]), GRAY.repeat(24, 24, 1)
    for index, frame in enumerate(frames):
        frame[10:14, 6 + index % 10 :][:, :3] = GREEN
    frames[:, :3, :3] = expected[:3, :3] = GREEN  # a static object in the moving one's color
    is_clear = torch.ones(24, 24, dtype=torch.bool)
    is_clear[9:15, 5:19] = False
    backgrounds = extract_backgrounds(frames, frames[:8], expected, is_clear, is_clear, GREEN.repeat(99, 1))
    is_green = (backgrounds == GREEN).all(3)
    assert len(backgrounds) > len(frames) and is_green[:, :3, :3].any()
    assert not is_green[:, 3:].any() and not is_green[:, :, 3:].any()
