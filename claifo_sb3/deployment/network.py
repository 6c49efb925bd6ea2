"""A model's acting path as one module, from the env's observations to the env's actions."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from claifo_sb3.algorithms.base import PixelOffPolicyAlgorithm
from claifo_sb3.deployment.metadata import make_metadata
from claifo_sb3.learner.policy import CLAIfOPolicy
from claifo_sb3.learner.pretrained import FrozenBackbone
from claifo_sb3.wrappers.base import PIXELS

_TRAINING_MODULES = ("encoder", "policy_camera_encoder", "actor", "critic", "critic_target")


def _copy_acting_policy(policy: CLAIfOPolicy) -> CLAIfOPolicy:
    """A copy that has only the averaged modules, and shares no tensor with ``policy``."""
    # deepcopy() takes the copy of an object from its memo. A FrozenBackbone's own copy is itself.
    memo: dict[int, Any] = {id(getattr(policy, name)): None for name in _TRAINING_MODULES}
    for module in policy.averaged.modules():
        if isinstance(module, FrozenBackbone):
            mean, std = module.mean.flatten().tolist(), module.std.flatten().tolist()
            memo[id(module)] = FrozenBackbone(copy.deepcopy(module.network), module.input_size, mean, std)
    return copy.deepcopy(policy, memo)


class SensorNormalizer(nn.Module):
    """``VecNormalize``'s transform of one sensor, with fixed statistics."""

    mean: Tensor
    mean_residual: Tensor
    std: Tensor

    def __init__(self, mean: np.ndarray, variance: np.ndarray, epsilon: float, clip: float) -> None:
        super().__init__()
        self.clip = float(clip)
        # VecNormalize subtracts in float64, which many accelerators lack. A near-constant sensor needs that precision.
        self.register_buffer("mean", torch.tensor(mean, dtype=torch.float32))
        self.register_buffer("mean_residual", (torch.tensor(mean) - self.mean).float())
        self.register_buffer("std", torch.tensor(np.sqrt(variance + epsilon), dtype=torch.float32))

    def forward(self, values: Tensor) -> Tensor:
        return ((values - self.mean - self.mean_residual) / self.std).float().clamp(-self.clip, self.clip)


class PolicyNetwork(nn.Module):
    """A CPU copy of what ``model.predict`` computes, after the env's sensor normalization and transposition."""

    low: Tensor
    high: Tensor

    def __init__(self, model: PixelOffPolicyAlgorithm) -> None:
        if not isinstance(model, PixelOffPolicyAlgorithm):
            raise TypeError(f"model must be a CLAIfO, one of its baselines or a path, not {type(model).__name__}.")
        super().__init__()
        self.metadata, self.policy = make_metadata(model), _copy_acting_policy(model.policy)
        self._transposed_names = [
            name
            for (name, camera), spec in zip(
                self.metadata["cameras"].items(), self.policy.observation_spec.cameras, strict=True
            )
            if camera["channels_last"] != spec.channels_last
        ]
        statistics = model.get_normalization_statistics() or {"sensors": {}}
        self._normalized_names = list(statistics["sensors"])
        self.normalizers = nn.ModuleList(
            SensorNormalizer(moments["mean"], moments["var"], statistics["epsilon"], statistics["clip"])
            for moments in statistics["sensors"].values()
        )
        action_space: Any = model.action_space
        self.register_buffer("low", torch.tensor(action_space.low))
        self.register_buffer("high", torch.tensor(action_space.high))
        self.cpu().eval().requires_grad_(False)

    def forward(self, observations: Tensor | dict[str, Tensor]) -> Tensor:
        inputs = dict(observations) if isinstance(observations, dict) else {PIXELS: observations}
        for name in self.metadata["cameras"]:
            pixels = inputs[name].float()  # the flow would sum bytes in int16, which ONNX cannot
            inputs[name] = pixels.permute(0, 3, 1, 2) if name in self._transposed_names else pixels
        for name, normalizer in zip(self._normalized_names, self.normalizers, strict=True):
            inputs[name] = normalizer(inputs[name])
        actions = self.policy(inputs if self.metadata["is_dict"] else inputs[PIXELS]).reshape(-1, *self.low.shape)
        actions = (self.low + 0.5 * (actions + 1) * (self.high - self.low)).to(self.low.dtype)
        return actions.maximum(self.low).minimum(self.high)  # rounding can exceed a bound
