"""The Muon optimizer, for the weight matrices of the encoder and of alignment's patch map."""

import torch
from torch import Tensor, nn

_MOMENTUM = 0.9
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_ITERATIONS = 3  # the usual five also amplify directions that hold only noise, which destabilizes simple scenes


def orthogonalize(matrix: Tensor) -> Tensor:
    """The matrix with all but its smallest singular values brought to about 1, by products alone."""
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix


class Muon(torch.optim.Optimizer):
    """Steps along the orthogonalized momentum (Jordan and others, 2024).

    Motion is a low-variance part of a stack, which Adam finds slowly. This steps equally far along weak and strong
    directions. ``torch.optim.Muon`` takes no convolutions and computes in bfloat16, which most CPUs lack.
    """

    def __init__(self, weights: list[nn.Parameter]) -> None:
        super().__init__([{"params": weights}], {"lr": 0.0})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for weight in group["params"]:
            if weight.grad is None:
                continue
            state = self.state[weight]
            if not state:
                state["momentum"] = torch.zeros_like(weight)
            lookahead = weight.grad.lerp(state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM), _MOMENTUM)
            weight.sub_(orthogonalize(lookahead.flatten(1)).view_as(weight).mul_(group["lr"]))
