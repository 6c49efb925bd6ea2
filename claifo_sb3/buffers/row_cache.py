"""A cache of values that are computed once for each stored frame."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

_ROWS_PER_BATCH = 128


class RowCache:
    """One tensor row for each id of a ring buffer. A row is computed when first read, or read after its slot is reused.

    :param capacity: The ring buffer's capacity. Negative ids, which stand for a constant frame, share one more slot.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._cached_ids: np.ndarray | None = None
        self._rows: Tensor

    def _get_slots(self, ids: np.ndarray) -> np.ndarray:
        return np.where(ids < 0, self._capacity, ids % self._capacity)

    def find_missing_ids(self, ids: np.ndarray) -> np.ndarray:
        return np.unique(ids if self._cached_ids is None else ids[self._cached_ids[self._get_slots(ids)] != ids])

    def fill(self, ids: np.ndarray, compute_rows: Callable[[np.ndarray], Tensor]) -> None:
        """Compute the rows of ``ids`` that are missing."""
        missing_ids = self.find_missing_ids(ids)
        for start in range(0, len(missing_ids), _ROWS_PER_BATCH):
            batch_ids = missing_ids[start : start + _ROWS_PER_BATCH]
            rows, slots = compute_rows(batch_ids), self._get_slots(batch_ids)
            if self._cached_ids is None:
                self._rows = rows.new_empty((self._capacity + 1, rows.shape[1]))
                self._cached_ids = np.full(self._capacity + 1, np.iinfo(np.int64).min)
            self._rows[self._to_index(slots)], self._cached_ids[slots] = rows, batch_ids

    def read(self, ids: np.ndarray) -> Tensor:
        """``(*ids.shape, D)``. The rows must have been filled."""
        return self._rows[self._to_index(self._get_slots(ids))]

    def _to_index(self, slots: np.ndarray) -> Tensor:
        """Indexing a GPU tensor with a host array would wait for the updates that are queued there."""
        return torch.from_numpy(slots).to(self._rows.device, non_blocking=True)
