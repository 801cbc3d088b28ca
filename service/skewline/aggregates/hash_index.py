"""An open-addressing hash index from 64-bit keys to row numbers, probed a batch at a time."""

import numpy as np
from numpy.typing import NDArray

from skewline.messages.aggregates import HashArray

type RowArray = NDArray[np.intp]

NO_ROW = -1
_MAX_SPARSE_ROW_COUNT = 2**18
_SPARSE_LOAD_FACTOR, _DENSE_LOAD_FACTOR = 0.125, 0.625
"""Fewer collisions are worth the memory only while the index is small."""
_BUILD_CHUNK_SIZE = 2**16


class HashIndex:
    """It stores row numbers only, and cannot delete. The keys must be uniformly distributed."""

    def __init__(self, stored_keys: HashArray, min_capacity: int) -> None:
        """Index `stored_keys`, which are distinct, by position."""
        is_sparse = min_capacity < _MAX_SPARSE_ROW_COUNT
        load_factor = _SPARSE_LOAD_FACTOR if is_sparse else _DENSE_LOAD_FACTOR
        slot_count = 1 << int(min_capacity / load_factor).bit_length()
        self.capacity, self._slot_mask = int(slot_count * load_factor), slot_count - 1
        self._slots = np.full(slot_count, NO_ROW, np.int32)
        for start in range(0, len(stored_keys), _BUILD_CHUNK_SIZE):
            self.insert_keys(stored_keys[start : start + _BUILD_CHUNK_SIZE], start)

    def find_rows(self, keys: HashArray, stored_keys: HashArray) -> RowArray:
        """Return the row of each key in `stored_keys`, or NO_ROW. `stored_keys` is not empty."""
        slots = self._get_first_slots(keys)
        rows = found_rows = self._slots.take(slots).astype(np.intp)
        indices = np.arange(len(keys))
        while len(collisions := np.flatnonzero((rows >= 0) & (stored_keys.take(rows) != keys))):
            indices, keys = indices[collisions], keys[collisions]
            slots = self._get_next_slots(slots[collisions], keys)
            rows = self._slots.take(slots).astype(np.intp)
            found_rows[indices] = rows
        return found_rows

    def insert_keys(self, keys: HashArray, first_row: int) -> None:
        """`keys` are distinct and new, and get consecutive rows."""
        rows = np.arange(first_row, first_row + len(keys), dtype=np.int32)
        slots = self._get_first_slots(keys)
        while len(rows):
            free_indices = np.flatnonzero(self._slots.take(slots) == NO_ROW)
            # If several keys claim one slot, one write wins and the others probe again.
            self._slots[slots[free_indices]] = rows[free_indices]
            collisions = np.flatnonzero(self._slots.take(slots) != rows)
            rows, keys = rows[collisions], keys[collisions]
            slots = self._get_next_slots(slots[collisions], keys)

    def _get_first_slots(self, keys: HashArray) -> RowArray:
        return (keys >> 32).view(np.intp) & self._slot_mask

    def _get_next_slots(self, slots: RowArray, keys: HashArray) -> RowArray:
        # Double hashing keeps the longest probe sequence, which sets the cost of a batch, short.
        return (slots + ((keys >> 2).view(np.intp) | 1)) & self._slot_mask
