"""Writes the checkpoints from which a run resumes: periodically, and on SIGINT or SIGTERM."""

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback


class ResumeCheckpointCallback(BaseCallback):
    """Saves a checkpoint between rollouts, when no update is in progress.

    :param save_checkpoint: Writes the checkpoint.
    :param interval_seconds: Time between checkpoints.
    """

    def __init__(self, save_checkpoint: Callable[[], None], interval_seconds: float) -> None:
        super().__init__()
        self._save_checkpoint = save_checkpoint
        self._interval_seconds = interval_seconds
        self._last_save_time = time.monotonic()
        #: The number of the signal that stopped training, if any.
        self.stop_signal: int | None = None

    def _on_step(self) -> bool:
        return True

    def _on_rollout_start(self) -> None:
        if self.stop_signal is not None:
            raise KeyboardInterrupt
        if time.monotonic() - self._last_save_time >= self._interval_seconds:
            self._save_checkpoint()
            self._last_save_time = time.monotonic()

    def _request_stop(self, signal_number: int, _: Any) -> None:
        self.stop_signal = signal_number

    @contextlib.contextmanager
    def handle_stop_signals(self) -> Iterator[None]:
        """On SIGINT or SIGTERM, stop training before the next rollout and save a checkpoint."""
        is_main_thread = threading.current_thread() is threading.main_thread()
        signal_numbers = (signal.SIGINT, signal.SIGTERM) if is_main_thread else ()
        previous_handlers = {number: signal.signal(number, self._request_stop) for number in signal_numbers}
        try:
            yield
        except KeyboardInterrupt, EOFError, ConnectionError:  # SIGINT also terminates env workers, closing their pipes
            if self.stop_signal is None:
                raise
        finally:
            try:
                if self.stop_signal is not None:
                    self._save_checkpoint()
            finally:
                for number, handler in previous_handlers.items():
                    signal.signal(number, handler)
