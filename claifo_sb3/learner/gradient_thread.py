"""The thread that computes an update's gradients while the main thread steps the env."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor

import torch

from claifo_sb3.common.threads import use_one_thread


def _set_thread_count(count: int) -> None:
    torch.get_num_threads()  # a thread's first call into torch would overwrite its count with the latest one set
    torch.set_num_threads(count)


@contextlib.contextmanager
def open_gradient_thread() -> Iterator[Executor]:
    """An executor that takes all but one of torch's threads from the caller, until the context exits."""
    thread_count = torch.get_num_threads()
    with use_one_thread(), ThreadPoolExecutor(1, "claifo-gradients") as executor:
        executor.submit(_set_thread_count, thread_count - 1).result()
        yield executor
