from pathlib import Path

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from claifo_sb3.alignment.patch_map import PatchMap, load_frame_map

SIZE = (12, 14)


def make_patch_map():
    torch.manual_seed(0)
    sources = torch.cartesian_prod(*map(torch.arange, SIZE)).view(*SIZE, 2)
    return PatchMap(255 * torch.rand(*SIZE, 3), 255 * torch.rand(*SIZE, 3), sources)


@given(st.lists(st.tuples(st.integers(0, SIZE[0] - 1), st.integers(0, SIZE[1] - 1)), min_size=1, max_size=4))
def test_recolor_reads_only_nearby_pixels_of_the_same_frame(changes):
    frames = np.random.default_rng(0).integers(256, size=(1, *SIZE, 3), dtype=np.uint8).repeat(len(changes) + 2, 0)
    for index, (row, column) in enumerate(changes):
        frames[index + 1 :, row, column] ^= 128
    patch_map = make_patch_map()
    result = patch_map.recolor(frames).astype(int)
    np.testing.assert_allclose(result, [patch_map.recolor(frame[None])[0] for frame in frames], atol=1)
    for index, position in enumerate(changes):
        distances = np.abs(np.argwhere((result[index + 1] != result[index]).any(-1)) - position)
        assert len(distances) and distances.max() <= 4


def test_stored_patch_map_gives_the_same_frames():
    arrays = dict(np.load(Path(__file__).parent / "stored_patch_map.npz"))
    frames, expected = arrays.pop("frames"), arrays.pop("expected")
    np.testing.assert_allclose(load_frame_map(arrays).recolor(frames), expected, atol=1)
