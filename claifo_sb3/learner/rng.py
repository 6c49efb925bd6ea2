"""The generator that an update draws from.

An update may run in a thread beside the env and the callbacks. If they shared torch's global generator, the order of
their draws would vary between runs.
"""

import contextlib
import threading
from collections.abc import Iterator

import torch

_THREAD_STATE = threading.local()


def get_generator() -> torch.Generator | None:
    """The ``generator`` argument for a random draw in this thread. ``None`` is the device's global one."""
    return getattr(_THREAD_STATE, "generator", None)


@contextlib.contextmanager
def use_seed(seed: int | None) -> Iterator[None]:
    """Draw from a new CPU generator in this thread, or from the global one for ``None``."""
    _THREAD_STATE.generator = None if seed is None else torch.Generator().manual_seed(seed)
    try:
        yield
    finally:
        _THREAD_STATE.generator = None


def sample_uniform(shape: tuple[int, ...], device: torch.device) -> torch.Tensor:
    return torch.rand(shape, generator=get_generator(), device=device)


def sample_normal(shape: tuple[int, ...], device: torch.device) -> torch.Tensor:
    return torch.randn(shape, generator=get_generator(), device=device)
