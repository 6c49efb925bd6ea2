"""The optimizer of all but Muon's matrices, the learning rates' decay, and running averages."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

_MIN_LR_FACTOR = 0.1


def make_optimizer(
    modules: Iterable[nn.Module],
    discriminator: nn.Module | None,
    device: torch.device,
    excluded: Iterable[nn.Parameter],
    optimizer_class: type[torch.optim.Optimizer],
    optimizer_kwargs: dict[str, Any],
) -> torch.optim.Optimizer:
    """One optimizer for all but ``excluded``. Its second group is the discriminator, with its own learning rate."""
    discriminator_parameters = [] if discriminator is None else list(discriminator.parameters())
    assigned = {*discriminator_parameters, *excluded}
    others = [each for module in modules for each in module.parameters() if each.requires_grad and each not in assigned]
    if optimizer_class in (torch.optim.Adam, torch.optim.AdamW):
        optimizer_kwargs = {"fused": True, "capturable": device.type == "cuda"} | optimizer_kwargs
    return optimizer_class([{"params": others}, {"params": discriminator_parameters}], **optimizer_kwargs)


def get_lr_decay_factor(update_count: int, decay_start: int | None) -> float:
    """The factor on every learning rate. At the full rate, small batches keep a policy too noisy to balance."""
    return 1.0 if decay_start is None else max(decay_start / max(update_count, decay_start), _MIN_LR_FACTOR)


def polyak_update(targets: Iterable[Tensor], sources: Iterable[Tensor], weight: float) -> None:
    """Move each target towards its source by ``weight``, in one fused call where SB3's function makes two a tensor."""
    torch._foreach_lerp_(list(targets), list(sources), weight)
