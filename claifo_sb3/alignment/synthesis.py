"""Fits a map from the videos to the env by supervised learning, on the env's own scene redrawn in the videos' style."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from claifo_sb3.alignment.backgrounds import extract_backgrounds, fill_gaps
from claifo_sb3.alignment.domains import VideoSample
from claifo_sb3.alignment.part_colors import PartColors, Sample, fit_part_colors
from claifo_sb3.alignment.part_matching import refine_moving_parts
from claifo_sb3.alignment.patch_map import PatchMap
from claifo_sb3.alignment.scene_renders import START_COUNT, SceneRenders
from claifo_sb3.common.muon import Muon

_BATCH_SIZE = 768
_ADAM_RATE, _MUON_RATE = 8e-3, 0.06
_SHIFTED_COPIES, _MAX_SHIFT, _EMPTY_FRACTION = 2, 1 / 14, 0.08  # a shift is a fraction of the frame's side
_OPACITY_LOSS_WEIGHT, _OPAQUE_LEVEL = 8.0, 8.0  # a target this far from the background is fully opaque
_NOISE_LEVEL, _GAIN_NOISE = 1.5, 0.04


class Pairs(NamedTuple):
    """Float ``(N, H, W, 3)`` frames of the same poses in the videos' appearance and in the env's."""

    inputs: Tensor
    targets: Tensor
    #: (N, H, W), the pixels of ``targets`` that show a moving part
    foreground: Tensor
    #: The still backgrounds of both. The first has the scene's recolored parts, and nothing else from the videos.
    backgrounds: tuple[Tensor, Tensor]
    has_moving_background: bool


def _compute_background(samples: Tensor, is_fixed: Tensor) -> Tensor:
    return fill_gaps((samples * is_fixed[..., None]).sum((0, 3)) / is_fixed.sum((0, 3))[..., None])


def _find_clear_pixels(is_fixed: Tensor) -> Tensor:
    return is_fixed[:START_COUNT].all(3).float().mean(0) > 0.7


def _extract_layer(samples: Tensor, is_fixed: Tensor, is_moving: Tensor) -> Tensor:
    """``(N, H, W, 5)``: the premultiplied color and the opacity of all but the background, and the moving parts'."""
    is_opaque = ~is_fixed[..., None]
    return torch.cat([(samples * is_opaque).mean(3), torch.stack([~is_fixed, is_moving], 4).float().mean(3)], 3)


def _shift_layers(layers: Tensor, shifts: Tensor) -> Tensor:
    """The layers in turn, one for each row of ``shifts``, with their borders repeated."""
    rows, columns = (
        (torch.arange(side) + shifts[:, [axis]]).clamp(0, side - 1) for axis, side in enumerate(layers.shape[1:3])
    )
    return layers[(torch.arange(len(shifts)) % len(layers)).view(-1, 1, 1), rows[..., None], columns[:, None]]


def fit_by_synthesis(
    renders: SceneRenders, videos: VideoSample, resets: np.ndarray, mask: np.ndarray, step_count: int
) -> tuple[PatchMap, bool]:
    """Fit the scene's colors to ``videos``, draw its poses in both appearances, and regress on those pairs.

    :param resets: The env's own frames at resets.
    :param mask: The pixels that the videos show.
    :return: The map, and whether it removes a moving background.
    """
    frames, early_frames = (torch.from_numpy(each).float() for each in (videos.frames[1::2], videos.early_frames))
    samples, visible = (Sample(renders.starts, early_frames), Sample(renders.layers, frames)), torch.from_numpy(mask)
    colors = fit_part_colors(*samples, renders.is_moving, visible)
    pairs = _synthesize_pairs(renders, colors, frames, early_frames, torch.from_numpy(resets).float(), visible)
    return _train_patch_map(pairs, visible, renders.sources, step_count), pairs.has_moving_background


def _synthesize_pairs(
    renders: SceneRenders, colors: PartColors, frames: Tensor, early_frames: Tensor, resets: Tensor, mask: Tensor
) -> Pairs:
    """Draw each pose over both backgrounds, also shifted, because few poses leave many places unvisited."""
    layers, env_layers = renders.layers, renders.env_layers
    samples, env_samples = colors.recolor(layers), env_layers.colors.float()
    is_fixed, is_env_fixed = renders.is_fixed[layers.parts], renders.is_fixed[env_layers.parts]
    expected, is_clear = _compute_background(samples, is_fixed), _find_clear_pixels(is_fixed) & mask
    is_unvisited, foreground = (is_fixed.all(3).float().mean(0) > 0.9) & mask, samples[::4][~is_fixed[::4]]
    backgrounds = extract_backgrounds(frames, early_frames, expected, is_clear, is_unvisited, foreground)
    env_background = _compute_background(env_samples, is_env_fixed)
    env_background = resets.median(0).values.where(_find_clear_pixels(is_env_fixed)[..., None], env_background)
    if len(backgrounds) == 1:
        refine_moving_parts(colors, layers, renders.is_fixed, frames, backgrounds[0], mask)
        samples = colors.recolor(layers)
    # The moving parts' colors are estimates, so the map must not rely on them exactly.
    is_moving = renders.is_moving[layers.parts]
    samples *= 1 + _GAIN_NOISE * torch.randn(len(samples), 1, 1, 1, 3) * is_moving[..., None]

    count, limit = (1 + _SHIFTED_COPIES) * len(samples), round(_MAX_SHIFT * min(mask.shape))
    shifts = torch.randint(-limit, limit + 1, (count, 2)) * (torch.arange(count) >= len(samples))[:, None]
    is_shown = torch.rand(count, 1, 1, 1) > _EMPTY_FRACTION * bool(renders.is_fixed[1:].any())
    layer, env_layer = (
        _shift_layers(_extract_layer(*arguments), shifts).mul_(is_shown)
        for arguments in (
            (samples, is_fixed, is_moving),
            (env_samples, is_env_fixed, renders.is_moving[env_layers.parts]),
        )
    )
    inputs = layer[..., :3] + (1 - layer[..., 3:4]) * backgrounds[torch.randint(len(backgrounds), (count,))]
    targets = env_layer[..., :3] + (1 - env_layer[..., 3:4]) * env_background
    return Pairs(
        inputs.clamp_(0, 255), targets, (env_layer[..., 4] > 0) & mask, (expected, env_background), len(backgrounds) > 1
    )


def _compute_sampling_weights(pairs: Pairs, changes: Tensor, mask: Tensor) -> Tensor:
    """Moving parts and their edges count most, then whatever else differs from the background."""
    clutter = (pairs.inputs - pairs.backgrounds[0]).abs().amax(3).clamp(max=40) / 40
    near = F.max_pool2d(pairs.foreground.float(), 3, 1, 1)
    return ((0.05 + changes.clamp(max=40) / 40 + 0.2 * clutter + 0.3 * near) * mask).flatten()


def _train_patch_map(pairs: Pairs, mask: Tensor, sources: Tensor, step_count: int) -> PatchMap:
    patch_map = PatchMap(*pairs.backgrounds, sources)
    inputs, targets = pairs.inputs + _NOISE_LEVEL * torch.randn_like(pairs.inputs), pairs.targets.view(-1, 3)
    changes = (pairs.targets - pairs.backgrounds[1]).abs().amax(3)
    opacities = (changes.flatten() / _OPAQUE_LEVEL).clamp(max=1)
    weights = _compute_sampling_weights(pairs, changes, mask)
    indices = torch.multinomial(weights, step_count * _BATCH_SIZE, replacement=True)
    *matrices, last = (weight for weight in patch_map.parameters() if weight.ndim > 1)
    others = [last, *(bias for bias in patch_map.parameters() if bias.ndim == 1)]
    optimizers = {torch.optim.Adam(others, betas=(0.9, 0.99), fused=True): _ADAM_RATE, Muon(matrices): _MUON_RATE}
    for step, batch in enumerate(indices.split(_BATCH_SIZE)):
        patch_map.zero_grad()
        colors, logits = patch_map(inputs, batch)
        # The color loss has no gradient at zero opacity, so alone it never restores an object that is erased early.
        opacity_loss = F.binary_cross_entropy_with_logits(logits, opacities.index_select(0, batch))
        (F.l1_loss(colors, targets.index_select(0, batch)) + _OPACITY_LOSS_WEIGHT * opacity_loss).backward()
        for optimizer, rate in optimizers.items():
            optimizer.param_groups[0]["lr"] = rate * min((step + 1) / 30, 1 - step / step_count)
            optimizer.step()
    return patch_map
