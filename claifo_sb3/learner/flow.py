"""Coarse optical flow, which the discriminator, the actor and the critics read beside the latents.

Latents favor what is bright and under the agent's control. A low-contrast floor that moves past a tracking camera is
neither, yet only it distinguishes walking from stepping in place. Flow weights all contrasts alike.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

_GRID = 4
FLOW_DIM = 2 * _GRID**2
_EDGE_SATURATION = 16.0  # squared gray levels per pixel: edges stronger than this all get the same weight
_REGULARIZATION = 0.02  # a cell's estimate shrinks towards 0 where its mean edge weight is below this
_GAIN = 8.0  # the gradient penalty makes an input count by its size, and this makes flow count as the latents do
_FULL_WEIGHT_DISPLACEMENT, _MIN_WEIGHT = 4.0, 0.05
_MIN_RESPONSE = 0.2  # a row of cells whose response to a motion is below this does not constrain it
_MAX_LEAKAGE = _GAIN / 8  # an eighth of a pixel a step; the walker's checkered floor leaks under half of that


def compute_coarse_flow(stacks: Tensor) -> Tensor:
    """``(B, FLOW_DIM)`` from stacks in 0..255: each cell's motion to the right, then each cell's motion downwards.

    Each is a one-dimensional Lucas-Kanade estimate, in which no pixel counts for more because it is bright.
    """
    (grad_x, grad_y, grad_t), (weight_x, weight_y) = _compute_gradients(stacks)
    numerator, denominator = _compute_cell_means(
        (weight_x, grad_t), (weight_y, grad_t), (weight_x, grad_x), (weight_y, grad_y)
    ).chunk(2, 1)
    return (-_GAIN * 32 / (min(grad_x.shape[2:]) + 2) * numerator / (denominator + _REGULARIZATION)).flatten(1)


def _compute_gradients(stacks: Tensor) -> tuple[tuple[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]:
    """The gray levels' gradients in x, y and time, then the first two normalized by edge strength."""
    # Strided bytes convert slowly, and 16 bits hold their sum in half the memory of floats.
    colors = stacks.contiguous().unflatten(1, (-1, 3))
    gray = colors.sum(2, dtype=torch.promote_types(stacks.dtype, torch.int16)).float().div_(3)
    if min(gray.shape[2:]) >= 64:  # the estimate holds only for motions of a pixel or two
        gray = F.avg_pool2d(gray, min(gray.shape[2:]) // 32)
    middle, grad_t = (gray[:, 1:] + gray[:, :-1]) / 4, gray.diff(dim=1)[..., 1:-1, 1:-1]
    grad_x = middle[..., 1:-1, 2:] - middle[..., 1:-1, :-2]
    grad_y = middle[..., 2:, 1:-1] - middle[..., :-2, 1:-1]
    strength = (grad_t * grad_t).addcmul_(grad_x, grad_x).addcmul_(grad_y, grad_y).add_(_EDGE_SATURATION)
    return (grad_x, grad_y, grad_t), (grad_x / strength, grad_y / strength)


def _compute_cell_means(*pairs: tuple[Tensor, Tensor]) -> Tensor:
    steps = pairs[0][0].shape[1]
    return F.adaptive_avg_pool2d(torch.stack([(a * b).sum(1) for a, b in pairs], 1), _GRID) / steps


def _compute_response(stacks: Tensor) -> Tensor:
    """``(B, 2, rows, columns, 2)``: what each flow component reads for a unit of motion in x and in y."""
    (grad_x, grad_y, _), (weight_x, weight_y) = _compute_gradients(stacks)
    responses = _compute_cell_means(
        (weight_x, grad_x), (weight_x, grad_y), (weight_y, grad_x), (weight_y, grad_y)
    ).unflatten(1, (2, 2))
    return (responses / (responses[:, [0, 1], [0, 1], None] + _REGULARIZATION)).movedim(2, -1)


def _compute_batched_mean(measure: Callable[[Tensor], Tensor], stacks: Tensor) -> Tensor:
    return torch.cat([measure(part) for part in stacks.split(100)]).mean(0)


def compute_flow_weights(expert_stacks: Tensor, agent_stacks: Tensor) -> Tensor:
    """``(FLOW_DIM,)``: how much each of the flow's components should count.

    1 for videos with a clear mean displacement. Little for others, where flow would only expose exploration noise.
    0 where slanted edges, such as a striped floor's, make motion along one axis read as motion along the other.
    Those components show the texture and not the behavior.
    """
    displacement = _compute_batched_mean(compute_coarse_flow, expert_stacks)
    weight = (displacement.norm() / _FULL_WEIGHT_DISPLACEMENT).square().clamp(_MIN_WEIGHT, 1)
    expert, agent = (
        _compute_batched_mean(_compute_response, expert_stacks),
        _compute_batched_mean(_compute_response, agent_stacks),
    )
    # A row's cells share one motion and have edges of several slants, which together settle its direction.
    rows, readings = expert.transpose(0, 1).flatten(1, 2), displacement.view(2, _GRID, _GRID).transpose(0, 1).flatten(1)
    motion = torch.linalg.pinv(rows, atol=_MIN_RESPONSE) @ readings[..., None]
    leaks = (torch.maximum(expert.abs(), agent.abs()) * motion.mT).abs()
    return weight * (torch.stack([leaks[0, ..., 1], leaks[1, ..., 0]]).flatten() < _MAX_LEAKAGE)
