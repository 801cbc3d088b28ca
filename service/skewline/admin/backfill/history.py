"""Reads a file's times, amounts and entity hashes, as a scorer reads them from live events."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from skewline.aggregates.entity_tables import EntityTables
from skewline.aggregates.entity_validator import EntityValidator
from skewline.aggregates.event_columns import EventColumns
from skewline.aggregates.event_reader import EventColumnReader
from skewline.aggregates.event_time import DAY_SECONDS
from skewline.aggregates.hash_index import RowArray
from skewline.aggregates.hashing import EntityHasher
from skewline.datasets.columns import UNKNOWN_LABEL, RowChunk, reject_card_number_ids
from skewline.datasets.file_content import translate_read_errors
from skewline.datasets.table import Table
from skewline.datasets.times import TimeColumn
from skewline.errors import SkewlineError
from skewline.features.aggregate_columns import LABEL_STATISTICS, list_aggregate_paths
from skewline.features.values import Scalar
from skewline.messages.aggregates import HashArray, ValueArray
from skewline.messages.stored_event import StoredEvent
from skewline.names import FieldNames, get_candidate_paths
from skewline.settings.aggregates import KEY_REMEDY
from skewline.settings.commands import BackfillSettings, ImportSettings

_PROBE_COUNT = 64
_CHUNK_EVENT_COUNT = 4096

type HistorySettings = BackfillSettings | ImportSettings


@dataclass(frozen=True)
class History:
    """`events` and `id_hashes` have one element for each row of the file, in its order."""

    events: EventColumns
    field_ids: tuple[str, ...]
    id_hashes: HashArray
    """0 for a row without an id."""
    id_field_id: str | None
    labelled_rows: RowArray
    is_skipped: NDArray[np.bool_]
    """True for a row that a scorer would skip. It has no time and no entity."""
    skip_counts: Counter[str]


def is_plausible_time(times: ValueArray | float, now: float) -> Any:
    """A row's sums are as of its latest event, so one time far ahead would erase them."""
    return (times >= 0) & (times <= now + DAY_SECONDS)


def _reject_redacted_fields(settings: HistorySettings) -> None:
    redacted_names = FieldNames(settings.redact, at_any_depth=True)
    for name in settings.entity if settings.stores_public_hashes else ():
        if any(path in redacted_names for path in get_candidate_paths(name)):
            raise SkewlineError(
                f"--entity {name} is redacted, and its hashes could be reversed without a secret "
                f"key; {KEY_REMEDY}"
            )


class EntityReader:
    """Refuses to hash a private or redacted field with the public key."""

    def __init__(self, settings: HistorySettings) -> None:
        self._reader = EventColumnReader(settings)
        self.field_ids = self._reader.field_ids
        public_names = settings.entity if settings.stores_public_hashes else ()
        self._validators = {name: EntityValidator(name) for name in public_names}
        self._value_counts: Counter[str] = Counter()
        _reject_redacted_fields(settings)

    def read_events(
        self, events: Sequence[bytes | None], identifiers: Mapping[str, list[Any]]
    ) -> EventColumns:
        """`identifiers` take precedence over the values in `events`."""
        values_by_name = self._reader.read_values(events) | dict(identifiers)
        for name in self._validators:
            self._validate_values(name, list(filter(None, values_by_name[name])))
        return self._reader.build_columns(values_by_name)

    def _validate_values(self, name: str, values: list[Scalar]) -> None:
        if not values:
            return
        probes = values[:: 1 + len(values) // _PROBE_COUNT]
        if error := self._validators[name].find_error(probes, self._value_counts[name]):
            raise SkewlineError(error)
        self._value_counts[name] += len(values)


def read_history(table: Table, chunks: Iterable[RowChunk], settings: HistorySettings) -> History:
    """`chunks` are those of `table`. A missing time is NaN."""
    # The time column has more formats than a live event's time, so it is parsed apart.
    reader = EntityReader(settings.model_copy(update={"time": None}))
    time_column = TimeColumn(settings.time_format)
    id_name = settings.id or "id"
    id_hasher = EntityHasher(id_name, settings.get_entity_hash_key())
    parts = [EventColumns(np.empty(0), np.empty(0), np.empty((len(settings.entity), 0), np.uint64))]
    id_hashes, labels = [np.empty(0, np.uint64)], [np.empty(0, np.int8)]
    skipped_masks, skip_counts = [np.empty(0, bool)], Counter[str]()
    for chunk in chunks:
        skipped_masks.append(is_skipped := chunk.get_skipped_mask())
        skip_counts.update(chunk.skip_reasons.values())
        with translate_read_errors(table.path):
            parts.append(reader.read_events(chunk.plain_events, chunk.identifiers))
            parts[-1].hashes[:, is_skipped] = 0
            if chunk.times is not None:
                is_selected = pl.Series(~is_skipped)
                time_column.add_cells(chunk.times.select(pl.when(is_selected).then(pl.all())))
            if chunk.ids and settings.stores_public_hashes:
                reject_card_number_ids(chunk.ids[:1000], id_name)
        labels.append(chunk.labels)
        ids = chunk.identifiers.get(id_name) or chunk.ids
        id_hashes.append(id_hasher.hash_values(ids) if ids else np.zeros(len(chunk), np.uint64))
    events = EventColumns.concatenate(parts)
    if table.columns.time:
        with translate_read_errors(table.path):
            events = replace(events, times=time_column.collect_seconds())
    id_field_id = id_hasher.field_id if table.columns.id else None
    labelled_rows = np.flatnonzero(np.concatenate(labels) != UNKNOWN_LABEL)
    return History(
        events,
        reader.field_ids,
        np.concatenate(id_hashes),
        id_field_id,
        labelled_rows,
        np.concatenate(skipped_masks),
        skip_counts,
    )


def iter_past_aggregates(
    history: History, rows: RowArray, selected_rows: RowArray, settings: HistorySettings
) -> Iterator[tuple[int, StoredEvent]]:
    """Yield each of `selected_rows` with its aggregates over the earlier of `rows`, and no JSON.

    `rows` are in time order. The label statistics are omitted, since nothing records when past
    labels arrived.
    """
    tables = EntityTables(settings, history.field_ids)
    is_known = [path[0] not in LABEL_STATISTICS for path in list_aggregate_paths(settings)]
    is_selected = np.isin(rows, selected_rows)
    for start in range(0, np.flatnonzero(is_selected).max(initial=-1) + 1, _CHUNK_EVENT_COUNT):
        chunk = slice(start, start + _CHUNK_EVENT_COUNT)
        batch = tables.compute_aggregates(history.events.select_events(rows[chunk]), 0.0)
        for table in tables.event_tables.values():
            table.undo_log.clear()
        names = tuple(compress(batch.names, is_known))
        batch = replace(batch, names=names, values=batch.values[is_known])
        for index in np.flatnonzero(is_selected[chunk]).tolist():
            yield int(rows[start + index]), batch.build_stored_event(index, b"{}")
