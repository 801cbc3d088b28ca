"""Rows of floats by 64-bit key, with an undo log and a copy-on-write snapshot."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from skewline.aggregates.hash_index import NO_ROW, HashIndex, RowArray
from skewline.messages.aggregates import HashArray, ValueArray

NEVER = -1e18
"""A time before all others. It is finite, so that a difference of two times is never NaN."""
_GROWTH_DIVISOR = 64
_COMPACTION_CHUNK_SIZE = 2**16


class RowTable:
    """The first column is `used_at`, the time of the last write. It is NEVER in an empty row."""

    def __init__(self, empty_values: Mapping[str, float]) -> None:
        self.column_names = ("used_at", *empty_values)
        self.empty_row = np.array([NEVER, *empty_values.values()])
        self.row_count = 0
        # Both arrays are resized in place, which avoids a second copy.
        self._keys = np.zeros(1, np.uint64)
        self._values = np.zeros((1, len(self.empty_row)))
        self._index = HashIndex(self._keys[:0], 0)
        self.undo_log: list[tuple[RowArray, ValueArray]] = []
        self._is_snapshot_pending: NDArray[np.bool_] = np.zeros(0, bool)
        self._snapshot_parts: list[tuple[HashArray, ValueArray]] = []

    def get_use_times(self, stride: int = 1) -> ValueArray:
        """Return a view, which is invalid once a row is added or deleted."""
        return self._values[: self.row_count : stride, 0]

    def get_keys(self) -> HashArray:
        return self._keys[: self.row_count].copy()

    def find_rows(self, keys: HashArray) -> RowArray:
        return self._index.find_rows(keys, self._keys)

    def find_or_add_rows(self, keys: HashArray) -> RowArray:
        rows = self.find_rows(keys)
        if len(new_indices := np.flatnonzero(rows == NO_ROW)):
            new_keys, key_indices = np.unique(keys[new_indices], return_inverse=True)
            rows[new_indices] = self.row_count + key_indices
            self._add_empty_rows(new_keys)
        return rows

    def _add_empty_rows(self, keys: HashArray) -> None:
        start, stop = self.row_count, self.row_count + len(keys)
        if stop > len(self._keys):
            self._resize_arrays(stop + stop // _GROWTH_DIVISOR)
        if stop > self._index.capacity:
            self._rebuild_index(stop)
        self._keys[start:stop], self._values[start:stop] = keys, self.empty_row
        self._index.insert_keys(keys, start)
        self.row_count = stop

    def _resize_arrays(self, row_count: int) -> None:
        self._keys.resize(row_count, refcheck=False)
        self._values.resize((row_count, len(self.empty_row)), refcheck=False)

    def _rebuild_index(self, min_capacity: int) -> None:
        del self._index
        self._index = HashIndex(self._keys[: self.row_count], min_capacity)

    def read_rows(self, rows: RowArray) -> ValueArray:
        return self._values.take(rows, axis=0)

    def write_rows(
        self, rows: RowArray, values: ValueArray, previous_values: ValueArray | None = None
    ) -> None:
        """`previous_values` go to the undo log, if given."""
        if len(self._is_snapshot_pending):
            old_rows = rows[rows < len(self._is_snapshot_pending)]
            self._move_to_snapshot(old_rows[self._is_snapshot_pending[old_rows]])
        if previous_values is not None:
            self.undo_log.append((rows, previous_values))
        self._values[rows] = values

    def roll_back(self, undo_count: int = 0) -> None:
        """Undo writes until the undo log has `undo_count` entries. An added row becomes empty."""
        while len(self.undo_log) > undo_count:
            self.write_rows(*self.undo_log.pop())

    def retain_rows(self, is_retained: NDArray[np.bool_]) -> None:
        """Delete the other rows. This renumbers rows, so the undo log must be empty."""
        row_count = 0
        for start in range(0, self.row_count, _COMPACTION_CHUNK_SIZE):
            rows = start + np.flatnonzero(is_retained[start : start + _COMPACTION_CHUNK_SIZE])
            destination = slice(row_count, row_count := row_count + len(rows))
            self._keys[destination], self._values[destination] = (
                self._keys[rows],
                self.read_rows(rows),
            )
        is_pending = self._is_snapshot_pending
        self._is_snapshot_pending = is_pending[is_retained[: len(is_pending)]]
        self.row_count = row_count
        self._resize_arrays(row_count + 1)
        self._rebuild_index(row_count)

    def delete_keys(self, keys: HashArray) -> None:
        """The undo log must be empty."""
        rows = self.find_rows(keys)
        if len(rows := rows[rows != NO_ROW]):
            is_retained = np.ones(self.row_count, bool)
            is_retained[rows] = False
            self.retain_rows(is_retained)

    def begin_snapshot(self) -> None:
        """`take_snapshot_rows` then returns the rows as they are now, whatever is written later."""
        self._is_snapshot_pending = self._values[: self.row_count, 0] > NEVER
        self._snapshot_parts = []

    def end_snapshot(self) -> None:
        self._is_snapshot_pending, self._snapshot_parts = np.zeros(0, bool), []

    @property
    def has_snapshot_rows(self) -> bool:
        return bool(self._snapshot_parts) or bool(self._is_snapshot_pending.any())

    def take_snapshot_rows(self, scan_row_count: int) -> tuple[HashArray, ValueArray]:
        """Return the rows overwritten since the last call, and up to `scan_row_count` others."""
        if self._is_snapshot_pending.any():
            start = int(self._is_snapshot_pending.argmax())
            is_pending = self._is_snapshot_pending[start : start + scan_row_count]
            self._move_to_snapshot(start + np.flatnonzero(is_pending))
        keys, values = zip((self._keys[:0], self._values[:0]), *self._snapshot_parts, strict=True)
        self._snapshot_parts = []
        return np.concatenate(keys), np.concatenate(values)

    def _move_to_snapshot(self, rows: RowArray) -> None:
        if len(rows):
            self._snapshot_parts.append((self._keys[rows], self.read_rows(rows)))
            self._is_snapshot_pending[rows] = False
