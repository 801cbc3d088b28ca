"""The entity hashes, times and aggregates of the rows of an imported file."""

import shlex
import time
from contextlib import suppress
from functools import cached_property

import msgspec
import numpy as np

from skewline.admin.backfill.amounts import AmountScaler
from skewline.admin.backfill.fingerprints import match_ledger, select_distinct_events
from skewline.admin.backfill.history import (
    EntityReader,
    is_plausible_time,
    iter_past_aggregates,
    read_history,
)
from skewline.admin.backfill.ledger import Ledger
from skewline.admin.backfill.service_state import ServiceState
from skewline.aggregates.event_columns import EventColumns
from skewline.bus.port import Bus, BusError
from skewline.datasets.table import Table
from skewline.drivers.snapshot_reader import read_snapshot_state
from skewline.errors import SkewlineError
from skewline.events.parsing import Event
from skewline.features.aggregate_columns import format_entity_hashes
from skewline.messages.stored_event import StoredEvent
from skewline.messages.topics import Topics
from skewline.settings.commands import ImportSettings
from skewline.step_output import StepOutput


class ImportedEntities:
    """A field that the file lacks is no error, since the settings may be those of the service."""

    def __init__(self, bus: Bus, table: Table, settings: ImportSettings) -> None:
        self._settings, self._now = settings, time.time()
        self._table, self._scaler = table, AmountScaler(settings)
        self._history = read_history(table, self._scaler.sample_chunks(table), settings)
        self._events_by_row: dict[int, StoredEvent] = {}
        topics = Topics(settings.name)
        if _has_aggregate_topics(bus, topics):
            service = ServiceState(bus, topics)
            service.validate_hash_key(settings.entity_names, self._history.field_ids)
            self._events_by_row = self._compute_aggregates(bus, topics, service)

    def _compute_aggregates(
        self, bus: Bus, topics: Topics, service: ServiceState
    ) -> dict[int, StoredEvent]:
        """Return nothing unless the file has every backfilled event up to its last one.

        A file of selected cases would give undercounts, from which a model could tell the class.
        """
        history, settings = self._history, self._settings
        rows, fingerprints = select_distinct_events(
            history, self._now, settings.get_entity_hash_key()
        )
        has_entities = (history.events.hashes != 0)[:, rows]
        lacks_amounts = settings.amount and "amount" not in fingerprints.columns
        if not has_entities.any(axis=1).all() or lacks_amounts:
            return {}
        end_time = fingerprints.times[-1]
        records = Ledger(bus, topics, service, (0, end_time)).records
        match = match_ledger(fingerprints, history.field_ids, records)
        if (match.unmatched_times < end_time).any():
            return {}
        # From the first row that was not backfilled, nothing shows that the file is complete.
        is_verified = np.logical_and.accumulate((match.is_counted == has_entities).all(axis=0))
        if not match.is_counted[:, is_verified].any():
            return {}
        selected_rows = np.intersect1d(rows[is_verified], history.labelled_rows)
        history = self._scaler.scale_amounts(history, self._table, bus)
        return dict(iter_past_aggregates(history, rows, selected_rows, settings))

    def describe_row(self, row: int) -> StoredEvent:
        """Return what a label states besides its event's JSON."""
        return self._events_by_row.get(row) or self._describe_event(self._history.events, row)

    def describe_embedded_event(self, event: Event) -> StoredEvent:
        """The same for the `event` column of a row."""
        return self._describe_event(self._reader.read_events([msgspec.json.encode(event)], {}), 0)

    @cached_property
    def _reader(self) -> EntityReader:
        return EntityReader(self._settings)

    def _describe_event(self, events: EventColumns, index: int) -> StoredEvent:
        hashes = format_entity_hashes(self._settings.entity_names, events.hashes[:, index])
        event_time = float(events.times[index])
        is_plausible = is_plausible_time(event_time, self._now)
        return StoredEvent.from_values(b"{}", None, hashes, event_time if is_plausible else None)


def _has_aggregate_topics(bus: Bus, topics: Topics) -> bool:
    return all(map(bus.get_partition_count, (topics.snapshots, topics.changelog)))


def format_backfill_command(bus: Bus, settings: ImportSettings) -> str | None:
    """Return None unless the deployment uses aggregates, as far as the ACLs reveal."""
    topics, names = Topics(settings.name), list(settings.entity)
    with suppress(BusError, SkewlineError):
        if not names and _has_aggregate_topics(bus, topics):
            manifest = read_snapshot_state(bus, topics.snapshots, StepOutput()).manifest
            names = list(manifest.field_ids) if manifest else ["FIELD"]
    if not names:
        return None
    options = [
        ("name", None if settings.name == Topics().name else settings.name),
        ("id", settings.id or "id"),
        ("time", settings.time or "FIELD"),
        ("time-format", settings.time_format),
        *(("where", condition) for condition in settings.where),
        ("amount", settings.amount or (None if settings.entity else "FIELD")),
        *(("entity", name) for name in names),
        ("entity-hash-key-file", settings.entity_hash_key_file),
    ]
    flags = " ".join(f"--{name} {shlex.quote(str(value))}" for name, value in options if value)
    return f"skewline aggregates backfill FILE --brokers … {flags}"
