"""Finds the events of a file that earlier backfills have counted.

Two events are compared on the columns that both backfills had, so adding or omitting --id,
--amount or an --entity does not make an event look new.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from skewline.admin.backfill.history import History, is_plausible_time
from skewline.aggregates.hash_index import RowArray
from skewline.aggregates.hashing import EntityHasher
from skewline.messages.aggregates import HashArray, ValueArray, unpack_hashes, unpack_values
from skewline.messages.backfill import AMOUNT_COLUMN, LedgerRecord

type Mask = NDArray[np.bool_]

SALT_SECONDS = 60
"""A spreadsheet drops the seconds of a time, so an id is compared together with its minute."""
_ID_COLUMN_PREFIX = "id/"


@dataclass(frozen=True)
class Fingerprints:
    """The columns are the entity fields' ids, `amount`, and `id/` with the id field's id."""

    times: ValueArray
    columns: dict[str, HashArray]

    @classmethod
    def from_history(cls, history: History, rows: RowArray, secret_key: bytes | None) -> Self:
        events = history.events.select_events(rows)
        columns = dict(zip(history.field_ids, events.hashes, strict=True))
        if (has_amount := ~np.isnan(events.amounts)).any():
            cents = np.round(np.nan_to_num(events.amounts) * 100).astype(np.int64)
            columns[AMOUNT_COLUMN] = (_mix_bits(cents.view(np.uint64)) | 1) * has_amount
        if history.id_field_id:
            columns[_ID_COLUMN_PREFIX + history.id_field_id] = history.id_hashes[rows]
        return cls.from_hashes(events.times, columns, secret_key)

    @classmethod
    def from_hashes(
        cls, times: ValueArray, columns: Mapping[str, HashArray], secret_key: bytes | None
    ) -> Self:
        key = EntityHasher("backfill", secret_key).hash_values(["fingerprints"])
        salts = _mix_bits((times // SALT_SECONDS).astype(np.uint64) ^ key)
        return cls(
            np.floor(times),
            {name: _mix_bits(hashes ^ salts) * (hashes != 0) for name, hashes in columns.items()},
        )

    @classmethod
    def from_records(cls, records: Sequence[LedgerRecord]) -> Self:
        """`records` have the same columns."""
        return cls(
            unpack_values(b"".join(record.times for record in records)),
            {
                name: unpack_hashes(b"".join(record.fingerprints[name] for record in records))
                for name in records[0].fingerprints
            },
        )

    def select_events(self, indices: Any) -> Fingerprints:
        columns = {name: column[indices] for name, column in self.columns.items()}
        return Fingerprints(self.times[indices], columns)

    def pack_columns(self) -> dict[str, Any]:
        """Return the `times` and `fingerprints` of a `LedgerRecord`."""
        columns = {name: column.astype("<u8").tobytes() for name, column in self.columns.items()}
        return {"times": self.times.astype("<f8").tobytes(), "fingerprints": columns}

    def get_ids(self, names: Iterable[str]) -> HashArray:
        """Return the id column if it is one of `names`, and otherwise zeros."""
        id_columns = (self.columns[name] for name in names if name.startswith(_ID_COLUMN_PREFIX))
        return next(id_columns, np.zeros(len(self.times), np.uint64))

    def compute_content_keys(self, names: Iterable[str]) -> HashArray:
        keys = _mix_bits(self.times.astype(np.uint64))
        for name in names:
            if not name.startswith(_ID_COLUMN_PREFIX):
                keys += self.columns[name]
        return keys

    def find_repeated_rows(self) -> Mask:
        """A row repeats an earlier one only if it has an id, and every column is equal."""
        ids = self.get_ids(self.columns)
        if not ids.any():
            return np.zeros(len(ids), bool)
        return (ids != 0) & (_count_earlier(self.compute_content_keys(self.columns) + ids) > 0)


def select_distinct_events(
    history: History, now: float, secret_key: bytes | None
) -> tuple[RowArray, Fingerprints]:
    """Return the rows in time order, without implausible times and repeated rows."""
    times = history.events.times
    rows = np.flatnonzero(is_plausible_time(times, now))
    rows = rows[np.argsort(times[rows], stable=True)]
    fingerprints = Fingerprints.from_history(history, rows, secret_key)
    is_distinct = ~fingerprints.find_repeated_rows()
    return rows[is_distinct], fingerprints.select_events(is_distinct)


class LedgerMatch(NamedTuple):
    is_counted: Mask
    """A row for each entity field and a column for each event."""
    unmatched_times: ValueArray
    """The counted events that the file lacks, of the field that lacks the most."""


def match_ledger(
    events: Fingerprints, field_ids: Sequence[str], records: Sequence[LedgerRecord]
) -> LedgerMatch:
    records = [record for record in records if not record.is_amount_only]
    matches = [_match_field(events, field_id, records) for field_id in field_ids]
    is_counted, unmatched_times = zip(*matches, strict=True)
    return LedgerMatch(np.array(is_counted), max(unmatched_times, key=len))


def find_counted_amounts(
    events: Fingerprints, field_ids: Sequence[str], records: Sequence[LedgerRecord]
) -> Mask:
    """Return the events whose amounts each field's table has, in the shape of `is_counted`."""
    records = [record for record in records if record.has_amounts]
    return np.array([_match_field(events, field_id, records)[0] for field_id in field_ids])


def _match_field(
    events: Fingerprints, field_id: str, records: Sequence[LedgerRecord]
) -> tuple[Mask, ValueArray]:
    records_by_columns: Mapping[frozenset[str], list[LedgerRecord]] = defaultdict(list)
    for record in records:
        if field_id in record.counted_field_ids:
            records_by_columns[frozenset(record.fingerprints)].append(record)
    is_counted = np.zeros(len(events.times), bool)
    groups = [
        _LedgerGroup(Fingerprints.from_records(group), events, field_id)
        for group in records_by_columns.values()
    ]
    # A group with fewer columns could take an event that only another group's row identifies.
    groups.sort(key=lambda group: -len(group.names))
    for group in groups:
        group.match_by_id(is_counted)
    for group in groups:
        group.match_by_content(is_counted)
    unmatched_times = [group.get_unmatched_times() for group in groups]
    return is_counted, np.concatenate([np.empty(0), *unmatched_times])


class _LedgerGroup:
    """Counted events with the same columns. Each matches at most one event of the file."""

    def __init__(self, counted_events: Fingerprints, events: Fingerprints, field_id: str) -> None:
        self._counted_events, self._events, self._field_id = counted_events, events, field_id
        self.names = counted_events.columns.keys() & events.columns.keys()
        self._counted_ids = counted_events.get_ids(self.names)
        self._ids = events.get_ids(self.names)
        self._is_unmatched = np.ones(len(counted_events.times), bool)
        # An erased entity has no column.
        if field_id in self.names:
            self._is_unmatched = counted_events.columns[field_id] != 0

    def match_by_id(self, is_counted: Mask) -> None:
        keys, counted_keys = self._ids, self._counted_ids
        # Two files can both number their rows from 1, so the entity must be equal too.
        if self._field_id in self.names:
            keys = keys + self._events.columns[self._field_id]
            counted_keys = counted_keys + self._counted_events.columns[self._field_id]
        self._match_keys(keys, self._ids != 0, counted_keys, self._counted_ids != 0, is_counted)

    def match_by_content(self, is_counted: Mask) -> None:
        """Two events that have different ids are never equal."""
        keys = self._events.compute_content_keys(self.names)
        counted_keys = self._counted_events.compute_content_keys(self.names)
        self._match_keys(keys, self._ids != 0, counted_keys, self._counted_ids == 0, is_counted)
        self._match_keys(keys, self._ids == 0, counted_keys, self._is_unmatched, is_counted)

    def get_unmatched_times(self) -> ValueArray:
        return self._counted_events.times[self._is_unmatched]

    def _match_keys(
        self,
        keys: HashArray,
        mask: Mask,
        counted_keys: HashArray,
        counted_mask: Mask,
        is_counted: Mask,
    ) -> None:
        """Intersect two multisets: the n-th occurrence of a key matches only the n-th."""
        rows = np.flatnonzero(mask & ~is_counted)
        counted_rows = np.flatnonzero(counted_mask & self._is_unmatched)
        if len(rows) and len(counted_rows):
            keys, counted_keys = keys[rows], counted_keys[counted_rows]
            _, indices, counted_indices = np.intersect1d(
                _mix_bits(keys) + _count_earlier(keys),
                _mix_bits(counted_keys) + _count_earlier(counted_keys),
                assume_unique=True,
                return_indices=True,
            )
            is_counted[rows[indices]] = True
            self._is_unmatched[counted_rows[counted_indices]] = False


def _count_earlier(keys: HashArray) -> HashArray:
    """Return each key's occurrence index.

    >>> _count_earlier(np.array([7, 3, 7, 7], np.uint64)).tolist()
    [0, 0, 1, 2]
    """
    order = np.argsort(keys, stable=True)
    sorted_keys, counts = keys[order], np.empty(len(keys), np.uint64)
    counts[order] = np.arange(len(keys)) - sorted_keys.searchsorted(sorted_keys)
    return counts


def _mix_bits(values: HashArray) -> HashArray:
    """The finalizer of SplitMix64. Stored fingerprints depend on it."""
    values = (values ^ values >> 30) * np.uint64(0xBF58_476D_1CE4_E5B9)
    values = (values ^ values >> 27) * np.uint64(0x94D0_49BB_1331_11EB)
    return values ^ values >> 31
