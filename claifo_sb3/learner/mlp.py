"""The multilayer perceptron behind the actor, critics, discriminator and inverse model."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class EnsembleMLP(nn.Module):
    """``count`` ReLU networks of one shape, run as batched products.

    They map ``(B, inputs)``, or ``(count, B, inputs)`` with a batch for each network, to ``(count, B, outputs)``.
    """

    def __init__(
        self, inputs: int, hidden: Sequence[int], outputs: int, count: int = 1, layer_norm: bool = False
    ) -> None:
        super().__init__()
        self.count, self.layer_norm, self.depth = count, layer_norm, len(hidden) + 1
        for index, shape in enumerate(itertools.pairwise([inputs, *hidden, outputs])):
            weight = torch.stack([nn.init.orthogonal_(torch.empty(shape)) for _ in range(count)])
            self.register_parameter(f"weight{index}", nn.Parameter(weight))
            self.register_parameter(f"bias{index}", nn.Parameter(torch.zeros(count, 1, shape[1])))

    def get_layers(self) -> list[tuple[Tensor, Tensor]]:
        return [(getattr(self, f"weight{index}"), getattr(self, f"bias{index}")) for index in range(self.depth)]

    def forward(self, inputs: Tensor, frozen: bool = False) -> Tensor:
        """With ``frozen``, gradients reach the inputs and not the weights."""
        return self._run(inputs, frozen)[0]

    def _run(self, inputs: Tensor, frozen: bool) -> tuple[Tensor, list[Tensor]]:
        layers = (
            [(weight.detach(), bias.detach()) for weight, bias in self.get_layers()] if frozen else self.get_layers()
        )
        hidden, activations = inputs.expand(self.count, -1, -1), []
        for weight, bias in layers[:-1]:
            hidden = torch.baddbmm(bias, hidden, weight)
            hidden = F.relu(F.layer_norm(hidden, hidden.shape[-1:]) if self.layer_norm else hidden)
            activations.append(hidden)
        weight, bias = layers[-1]
        # Values run to 50, where bfloat16's steps would be as large as a reward.
        with torch.autocast(inputs.device.type, enabled=False):
            return torch.baddbmm(bias, hidden.float(), weight), activations

    def compute_value_and_gradient(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """A single network's one output ``(B,)``, and its gradient at the inputs ``(B, inputs)``.

        Written out by the chain rule, so that a gradient penalty needs no double backward pass, which is slower and
        cannot be compiled.
        """
        assert self.count == 1 and not self.layer_norm
        value, activations = self._run(inputs, frozen=False)
        *weights, gradient = (weight.mT for weight, _ in self.get_layers())
        for weight, active in zip(reversed(weights), reversed(activations), strict=True):
            gradient = (gradient.to(active.dtype) * active.detach().sign()) @ weight
        return value[0, :, 0], gradient[0].float().expand_as(inputs)
