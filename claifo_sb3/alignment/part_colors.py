"""A model of how each part of the env's scene looks in the videos, fitted without paired frames.

At an episode's start, a pixel of a video shows what the same pixel of the env shows in some start of its own. So the
env's renders give each pixel a mixture distribution, and the parts' colors are chosen to make the videos likely.
"""

from typing import NamedTuple

import torch
from scipy import ndimage
from torch import Tensor, nn

from claifo_sb3.alignment.backgrounds import estimate_color_density

UNIT = 64  # levels in one unit of a parameter
COLOR_FEATURE_COUNT, _FEATURE_COUNT = 4, 9
_MIN_VARIANCE = 8.0**2  # squared levels: a part's smaller variations in color are not magnified
_CANDIDATE_COUNT, _SHADE_COUNT, _QUERY_COUNT, _SEARCH_DEVIATION = 40, 8, 1500, 14.0
_FULL_CONTRAST = 200
_UNCHANGED_BONUS = 0.1  # the fraction of the best color's gain in likelihood that a part's own color may lack
_STEP_COUNT, _PIXELS_PER_STEP = 120, 64
_FIRST_DEVIATION, _LAST_DEVIATION = 14.0, 4.0
_WEIGHT_PENALTY, _SHADING_PENALTY = 0.002, 0.05
_OUTLIER_DENSITY, _TYPICAL_DENSITY = 1e-9, 5e-6
_MIN_CLUTTER_FRACTION = 0.05  # moving parts, and the edges of static ones, may leave this many pixels unexplained


class Layers(NamedTuple):
    """Renders with ``S`` samples in each pixel."""

    colors: Tensor  #: uint8 (N, H, W, S, 3)
    parts: Tensor  #: (N, H, W, S), each sample's part


def compute_density(differences: Tensor, deviation: float) -> Tensor:
    """A Student's t density with 3 degrees of freedom, of color differences ``(..., 3)``."""
    return 0.078 / deviation**3 / (1 + differences.square().sum(-1) / (3 * deviation**2)) ** 3


def get_positions(size: tuple[int, ...]) -> Tensor:
    """``(H, W, 2)`` in -1..1."""
    return torch.stack(torch.meshgrid(*(torch.linspace(-1, 1, side) for side in size), indexing="ij"), -1)


class PartColors(nn.Module):
    """For each part, a linear function from its rendered color to the videos'. Static parts also read the position.

    It starts as the identity.

    :param is_moving: For each part.
    """

    def __init__(self, layers: Layers, is_moving: Tensor) -> None:
        super().__init__()
        count, self.is_moving = len(is_moving), is_moving
        self.means, self.whitening = torch.full((count, 3), 128.0), torch.eye(3).repeat(count, 1, 1) / UNIT
        for part in layers.parts.unique():
            colors = layers.colors[layers.parts == part].float()
            self.means[part] = colors.mean(0)
            centered = colors - self.means[part]
            variances, axes = torch.linalg.eigh(centered.T @ centered / len(colors))
            self.whitening[part] = (axes / (variances + _MIN_VARIANCE).sqrt()).flip(1)
        self.weights = nn.Parameter(torch.zeros(count, _FEATURE_COUNT, 3))
        for part in range(count):
            self.set_linear_map(part, torch.eye(3))

    @torch.no_grad()
    def set_linear_map(self, part: int, matrix: Tensor, offset: Tensor | float = 0.0) -> None:
        """Make ``part``'s function ``color @ matrix + offset``."""
        self.weights[part, 0] = (self.means[part] @ matrix + offset) / UNIT
        self.weights[part, 1:COLOR_FEATURE_COUNT] = self.whitening[part].inverse() @ matrix / UNIT

    def set_mean_color(self, part: int, color: Tensor) -> None:
        """Make ``part``'s function ``color`` at its mean brightness, and proportional to its brightness elsewhere."""
        slope = color / (self.means[part].mean() + 8)
        self.set_linear_map(part, slope.expand(3, 3) / 3, 8 * slope)

    def compute_features(self, colors: Tensor, parts: Tensor, positions: Tensor) -> Tensor:
        """``(M, features)`` for ``M`` samples."""
        centered = colors - self.means.index_select(0, parts)
        whitened = (centered[..., None] * self.whitening.index_select(0, parts)).sum(1)
        spatial = torch.cat([positions, positions.square() - 1 / 3, whitened[:, :1] * positions[:, :1]], 1)
        return torch.cat([torch.ones(len(parts), 1), whitened, spatial * ~self.is_moving[parts, None]], 1)

    def forward(self, features: Tensor, parts: Tensor) -> Tensor:
        return (UNIT * (features[..., None] * self.weights.index_select(0, parts)).sum(1)).clamp(0, 255)

    @torch.no_grad()
    def recolor(self, layers: Layers) -> Tensor:
        """Floats of the shape of ``layers.colors``."""
        positions = get_positions(layers.parts.shape[1:3])[:, :, None].expand(*layers.parts.shape[1:], 2).reshape(-1, 2)
        frames = (
            self(self.compute_features(colors.reshape(-1, 3), parts.flatten(), positions), parts.flatten())
            for colors, parts in zip(*layers, strict=True)
        )
        return torch.stack(list(frames)).view(layers.colors.shape)


class Sample(NamedTuple):
    """Renders of the env, and float ``(T, H, W, 3)`` frames of the videos in roughly the same states."""

    layers: Layers
    frames: Tensor


def fit_part_colors(starts: Sample, everything: Sample, is_moving: Tensor, mask: Tensor) -> PartColors:
    """``starts`` has the first steps of episodes, which settle the colors. ``everything`` shows the parts' other sides.

    :param mask: The pixels that the videos show.
    """
    model = PartColors(starts.layers, is_moving)
    gains = _fit_static_parts(model, *starts, mask)
    # The videos' own background, in case it is no recoloring of the env's.
    is_clear = (is_moving[starts.layers.parts].float().mean((0, 3)) < 0.1) & mask
    clutter = starts.frames[:, is_clear]
    errors = (clutter - model.recolor(Layers(*(each[:1] for each in starts.layers))).mean(3)[:, is_clear]).abs().amax(2)
    clutter = clutter[errors > 2 * _SEARCH_DEVIATION]
    clutter_fraction = max(len(clutter) / max(errors.numel(), 1) - _MIN_CLUTTER_FRACTION, 0)
    still = everything.frames.median(0).values
    outlier_densities = []
    for layers, frames in (starts, everything):
        # A still picture also shows behind the moving parts, in colors that it may have nowhere else.
        visibility = 1 - is_moving[layers.parts].float().mean((0, 3))
        density = estimate_color_density(clutter, frames) + visibility * compute_density(frames - still, 8)
        outlier_densities.append(clutter_fraction * density + _OUTLIER_DENSITY)
    _search_moving_parts(model, *starts, mask, gains, outlier_densities[0])
    _maximize_likelihood(model, [starts, everything], outlier_densities, mask)
    return model


@torch.no_grad()
def _fit_static_parts(model: PartColors, starts: Layers, frames: Tensor, mask: Tensor) -> Tensor:
    """Regress on the median frames where one part nearly always shows. Return the gain that most pixels have."""
    agent, expert = starts.colors.float().mean(3).median(0).values, frames.median(0).values
    usual_parts = starts.parts[..., 0].mode(0).values
    is_pure = ((starts.parts == usual_parts[..., None]).all(3).float().mean(0) > 0.7) & mask
    ratios = ((expert + 4) / (agent + 4))[mask]
    gains = ratios.median(0).values
    if (ratios / gains - 1).abs().amax(1).median() > 0.1:
        gains = torch.ones(3)
    for part in range(len(model.is_moving)):
        model.set_linear_map(part, gains.diag())
        pixels = is_pure & (usual_parts == part)
        if model.is_moving[part] or not pixels.any():
            continue
        features = model.compute_features(agent[pixels], usual_parts[pixels], get_positions(mask.shape)[pixels])
        prior = model.weights[part].clone()
        targets = expert[pixels] - UNIT * features @ prior
        weights, penalty = torch.ones(len(targets), 1), torch.tensor([1e-4, 1e-3, 0.03, 0.03, *[0.03] * 5]).diag()
        for _ in range(8):  # least absolute error, by reweighting
            change = torch.linalg.solve(features.T @ (weights * features) + penalty, features.T @ (weights * targets))
            weights = 1 / (1 + (features @ change - targets).abs().mean(1, keepdim=True))
        model.weights[part] = prior + change / UNIT
    return gains


def _blur(image: Tensor) -> Tensor:
    """With long tails, because a few dozen poses show only some of the places that a small object can have."""
    near, far = (ndimage.gaussian_filter(image.numpy(), min(image.shape) / divisor) for divisor in (32, 10))
    return torch.from_numpy(0.7 * near + 0.3 * far)


@torch.no_grad()
def _search_moving_parts(
    model: PartColors, starts: Layers, frames: Tensor, mask: Tensor, gains: Tensor, outlier_density: Tensor
) -> None:
    """Give each moving part the color that best fits where it appears, of those that no static part explains."""
    moves = model.is_moving[starts.parts]
    static_colors = model.recolor(starts).masked_fill(moves[..., None], torch.nan).nanmean(3)
    static_prior = _blur(1 - moves.float().mean((0, 3)))
    query_weights = ((1.001 - static_prior).sqrt() * mask).expand(len(frames), -1, -1)
    static_density = torch.stack([compute_density(static_colors[::4] - frame, 8).nanmean(0) for frame in frames])
    static_density = static_density.nan_to_num() * static_prior + outlier_density
    # Most pixels are plain background, which tells nothing.
    query_weights = query_weights / (1 + static_density / (0.4 * _TYPICAL_DENSITY)).sqrt()
    indices = torch.multinomial(query_weights.flatten(), _QUERY_COUNT, replacement=True)
    queries, pixels = frames.view(-1, 3)[indices], indices % mask.numel()
    importance = query_weights.sum() / _QUERY_COUNT / query_weights.flatten()[indices]  # pixels that each stands for
    backgrounds = static_colors.nanmedian(0).values.view(-1, 3)[pixels]
    backgrounds = torch.where(backgrounds.isnan(), queries, backgrounds)
    contrasts = ((queries - backgrounds).norm(dim=1) / _FULL_CONTRAST).clamp(0.1, 1)  # edges have every faint color
    rest = static_density.flatten()[indices]

    def compute_part_densities(part: int, colors: Tensor) -> Tensor:
        """``(len(colors), queries)``, where the part has each of ``colors`` at its mean brightness."""
        return (
            compute_density(
                torch.lerp(backgrounds, (colors[:, None, None] * shades[part]).clamp(max=255), coverages[part])
                - queries,
                _SEARCH_DEVIATION,
            ).mean(1)
            * priors[part]
        )

    parts = [int(part) for part in starts.parts[moves].unique()]
    priors, areas, shades, coverages, densities = {}, {}, {}, {}, {}
    for part in parts:
        is_part = starts.parts == part
        coverage = is_part.float().mean(3)
        priors[part] = _blur((coverage > 0).float().mean(0)).flatten()[pixels]
        areas[part] = ((coverage > 0) & mask).float().sum() / len(coverage) * len(frames)
        brightness = (starts.colors.float().mean(4) * is_part).sum(3)[coverage > 0] / is_part.sum(3)[coverage > 0]
        chosen = torch.randint(len(brightness), (_SHADE_COUNT,))
        shades[part] = ((brightness[chosen] + 8) / (model.means[part].mean() + 8)).view(-1, 1, 1)
        coverages[part] = coverage[coverage > 0][chosen].view(-1, 1, 1)
        densities[part] = compute_part_densities(part, (gains * model.means[part])[None])[0]
    for part in 2 * sorted(parts, key=lambda part: -float(priors[part].sum())):
        others = rest + sum(density for other, density in densities.items() if other != part)
        chances = importance * priors[part] / (priors[part] + others / _TYPICAL_DENSITY) + 1e-12
        chosen = torch.multinomial(chances, _CANDIDATE_COUNT, replacement=True)
        # A thin part is seen only blended with its background.
        extents = torch.lerp(torch.ones(1), 1 / coverages[part].mean(), torch.rand(_CANDIDATE_COUNT, 1))
        colors = torch.lerp(backgrounds[chosen], queries[chosen], extents).clamp(0, 255)
        colors = torch.cat([(gains * model.means[part])[None], colors])
        candidates = compute_part_densities(part, colors)
        # A part cannot explain more pixels than it covers.
        claimed = candidates / (candidates + others) @ importance
        scores = (candidates / others).log1p() @ (importance * contrasts) * (areas[part] / claimed).clamp(max=1)
        scores[0] += _UNCHANGED_BONUS * scores.max()
        best = int(scores.argmax())
        densities[part] = candidates[best]
        if best:
            model.set_mean_color(part, colors[best])
        else:
            model.set_linear_map(part, gains.diag())


def _maximize_likelihood(
    model: PartColors, samples: list[Sample], outlier_densities: list[Tensor], mask: Tensor
) -> None:
    """Gradient ascent, with a noise level that shrinks. Pixels are sampled so that small parts count."""
    all_parts, positions = samples[0].layers.parts, get_positions(mask.shape).view(-1, 2)
    chances = (torch.bincount(all_parts.flatten()) ** -0.7)[all_parts].mean((0, 3)) * mask
    optimizer, initial = torch.optim.Adam([model.weights], betas=(0.8, 0.99), eps=1e-3), model.weights.detach().clone()
    penalties = torch.full((*initial.shape[:2], 1), _WEIGHT_PENALTY)
    penalties[model.is_moving, 1:] = _SHADING_PENALTY
    for step in range(_STEP_COUNT):
        (layers, frames), outlier_density = samples[step % 2], outlier_densities[step % 2]
        progress, pixels = step / _STEP_COUNT, torch.multinomial(chances.flatten(), _PIXELS_PER_STEP, replacement=True)
        optimizer.param_groups[0]["lr"] = 0.03 * (1 - progress)
        poses, times = torch.randperm(len(layers.parts))[:48], torch.randint(len(frames), (len(pixels), 8))
        colors, parts = (each.flatten(1, 2)[poses, pixels[:, None]] for each in layers)
        flat_positions = positions[pixels].repeat_interleave(parts[0].numel(), 0)
        features = model.compute_features(colors.view(-1, 3), parts.flatten(), flat_positions)
        predicted = model(features, parts.flatten()).view(colors.shape).mean(2)
        observed, outliers = (each.flatten(1, 2)[times, pixels[:, None]] for each in (frames, outlier_density))
        deviation = _FIRST_DEVIATION * (_LAST_DEVIATION / _FIRST_DEVIATION) ** progress
        likelihood = compute_density(predicted[:, None] - observed[:, :, None], deviation).mean(2) + outliers
        optimizer.zero_grad()
        ((penalties * (model.weights - initial).square()).sum() - likelihood.log().mean()).backward()
        optimizer.step()
