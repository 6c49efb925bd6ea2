"""Refines the moving parts' colors by matching patches of the videos to patches of the env's renders.

One pixel cannot tell a dim part from one that covers little of it. A patch shows the part's width, and matches
wherever in the frame the part is, so a few poses suffice.
"""

import itertools

import torch
from torch import Tensor

from claifo_sb3.alignment.part_colors import COLOR_FEATURE_COUNT, UNIT, Layers, PartColors, get_positions

_OFFSETS = torch.cartesian_prod(torch.arange(-2, 3), torch.arange(-2, 3))
_INNER = (_OFFSETS.abs().amax(1) < 2).nonzero()[:, 0]
_CANDIDATE_COUNT, _QUERY_COUNT, _ROUND_COUNT = 2500, 1200, 6
_STATIC_CHANCE = 0.1  # a floor that moves in the frame needs candidates too, or its patches would match the robot
_MIN_CONTRAST = 12  # levels from the background
_RIDGE = 3.0
_EXCHANGED_PART_COUNT, _MAX_EXCHANGE_ERROR_RATIO = 3, 0.85


def _sample_patches(chances: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Frame, row and column indices ``(count, patch pixels)``, for centers drawn by ``(N, H, W)`` ``chances``."""
    frames, *center = torch.unravel_index(torch.multinomial(chances.flatten(), count, replacement=True), chances.shape)
    rows, columns = (
        (center[axis][:, None] + _OFFSETS[:, axis]).clamp(0, chances.shape[1 + axis] - 1) for axis in (0, 1)
    )
    return frames[:, None].expand_as(rows), rows, columns


def _compute_distances(queries: Tensor, backgrounds: Tensor, layer: Tensor, transparency: Tensor) -> Tensor:
    """``(Q, C)`` squared distances from each query to each ``layer`` drawn over that query's background."""
    left = (-2 * queries, 2 * backgrounds, -2 * (queries * backgrounds).sum(2), backgrounds.square().sum(2))
    right = (layer, layer * transparency[..., None], transparency, transparency.square())
    products = torch.cat([each.flatten(1) for each in left], 1) @ torch.cat([each.flatten(1) for each in right], 1).T
    return (products + queries.square().sum((1, 2))[:, None] + layer.square().sum((1, 2))).clamp_(min=0)


class _PatchMatcher:
    """Fixed samples of patches: the videos' queries, and the renders' candidates in the colors of ``model``."""

    def __init__(
        self,
        model: PartColors,
        candidates: Layers,
        positions: Tensor,
        is_fixed: Tensor,
        queries: Tensor,
        backgrounds: Tensor,
    ) -> None:
        self._model, self._parts, self._queries, self._backgrounds = model, candidates.parts, queries, backgrounds
        positions = positions[:, :, None].expand(*self._parts.shape, 2).reshape(-1, 2)
        self._features = model.compute_features(candidates.colors.view(-1, 3).float(), self._parts.flatten(), positions)
        self._is_opaque = ~is_fixed[self._parts]
        self._transparency = 1 - self._is_opaque.float().mean(2)

    def _match_patches(self) -> tuple[Tensor, Tensor, Tensor]:
        """The candidates' samples, and each query's nearest candidate and its difference from it."""
        samples = self._model(self._features, self._parts.flatten()).view(*self._parts.shape, 3)
        layer = (samples * self._is_opaque[..., None]).mean(2)
        nearest = _compute_distances(self._queries, self._backgrounds, layer, self._transparency).argmin(1)
        predicted = layer[nearest] + self._transparency[nearest, :, None] * self._backgrounds
        return samples, nearest, self._queries - predicted

    def compute_error(self) -> float:
        return float(self._match_patches()[2].flatten(1).norm(dim=1).mean())

    def refine_colors(self) -> None:
        """Alternate between matching and a robust regression of the moving parts' colors on the matches."""
        moving_parts = self._model.is_moving.nonzero()[:, 0]
        all_features = self._features.view(*self._parts.shape, -1)[:, _INNER, :, :COLOR_FEATURE_COUNT]
        for _ in range(_ROUND_COUNT):
            samples, nearest, errors = self._match_patches()
            distances = errors.square().sum((1, 2))
            weights = (1 + distances / (distances.median() + 1))[:, None, None] ** -2
            membership = (self._parts[nearest][:, _INNER, :, None] == moving_parts).float() / self._parts.shape[2]
            features, is_free = all_features[nearest], samples[nearest][:, _INNER] < 255  # clipping has no gradient
            for channel in range(3):
                design = (membership.mT @ (features * is_free[..., channel, None])).flatten(2)
                weighted = (design * weights).flatten(0, 1).T
                gram = weighted @ design.flatten(0, 1) + _RIDGE * torch.eye(len(weighted))
                change = torch.linalg.solve(gram, weighted @ errors[:, _INNER, channel].flatten()) / UNIT
                self._model.weights[moving_parts, :COLOR_FEATURE_COUNT, channel] += change.view(len(moving_parts), -1)


def _try_exchange(matcher: _PatchMatcher, model: PartColors, parts: list[int]) -> None:
    """Give one part's color to another and return it to the env's, if that clearly fits better.

    Where two parts appear in the same places, single pixels cannot tell which of them has a color.
    """
    fitted, error, hypotheses = model.weights.clone(), matcher.compute_error(), []
    for source, target in itertools.permutations(parts, 2):
        model.set_mean_color(target, UNIT * fitted[source, 0])
        model.set_linear_map(source, torch.eye(3))
        hypotheses.append((matcher.compute_error(), model.weights.clone()))
        model.weights.copy_(fitted)
    if hypotheses:
        model.weights.copy_(min(hypotheses, key=lambda hypothesis: hypothesis[0])[1])
        matcher.refine_colors()
        if matcher.compute_error() > _MAX_EXCHANGE_ERROR_RATIO * error:
            model.weights.copy_(fitted)


@torch.no_grad()
def refine_moving_parts(
    model: PartColors, layers: Layers, is_fixed: Tensor, frames: Tensor, background: Tensor, mask: Tensor
) -> None:
    """Update the weights of ``model``.

    :param is_fixed: For each part, whether it is fixed in the frame, and so belongs to ``background``.
    :param frames: Float ``(T, H, W, 3)`` frames of the videos.
    :param background: What they show behind the other parts.
    """
    areas = torch.bincount(layers.parts.flatten(), minlength=len(is_fixed))
    part_chances = areas.clamp(min=1) ** -0.5 * torch.where(model.is_moving, 1, _STATIC_CHANCE * ~is_fixed)
    chances = part_chances[layers.parts].amax(3) * mask
    query_chances = (((frames - background).abs().amax(3) > _MIN_CONTRAST) & mask).float()
    if not (areas * model.is_moving).any() or not chances.any() or not query_chances.any():
        return
    query_chances *= (model.is_moving[layers.parts].float().mean((0, 3)) + 1e-3).sqrt()
    indices, query_indices = _sample_patches(chances, _CANDIDATE_COUNT), _sample_patches(query_chances, _QUERY_COUNT)
    candidates, positions = Layers(*(each[indices] for each in layers)), get_positions(mask.shape)[indices[1:]]
    matcher = _PatchMatcher(
        model, candidates, positions, is_fixed, frames[query_indices], background[query_indices[1:]]
    )
    matcher.refine_colors()
    parts = [part for part in areas.argsort(descending=True).tolist() if model.is_moving[part] and areas[part]]
    _try_exchange(matcher, model, parts[:_EXCHANGED_PART_COUNT])
