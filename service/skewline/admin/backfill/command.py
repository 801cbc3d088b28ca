"""The steps of `skewline aggregates backfill`, and its summary."""

import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from itertools import compress
from pathlib import Path

import numpy as np

from skewline.admin.backfill.amounts import AmountScaler
from skewline.admin.backfill.erased_rows import find_erased_rows
from skewline.admin.backfill.fingerprints import (
    Fingerprints,
    LedgerMatch,
    Mask,
    find_counted_amounts,
    match_ledger,
    select_distinct_events,
)
from skewline.admin.backfill.history import History, is_plausible_time, read_history
from skewline.admin.backfill.ledger import BackfillWriter
from skewline.admin.backfill.past_cases import attach_aggregates
from skewline.admin.backfill.service_state import ServiceState
from skewline.aggregates.hash_index import RowArray
from skewline.bus.port import Bus, BusError
from skewline.bus.provision import provision_topics
from skewline.datasets.columns import ColumnSelection
from skewline.datasets.field_check import require_field_names
from skewline.datasets.file_content import spool_content, translate_read_errors
from skewline.datasets.skip_counts import describe_skip_counts, reject_empty_selection
from skewline.datasets.table import Table
from skewline.datasets.times import reject_missing_times
from skewline.errors import SkewlineError
from skewline.settings.commands import BackfillSettings

_MAX_ABSENT_FRACTION = 0.01
"""Of a file's size: the counted events of its period that it may lack and still be complete."""


def backfill_file(bus: Bus, path: Path, settings: BackfillSettings) -> Iterator[str]:
    """Yield the lines of a summary as the steps complete."""
    ids = tuple(filter(None, [settings.id]))
    columns = ColumnSelection(
        None,
        settings.id,
        settings.time,
        identifiers=(*settings.entity, *ids),
        time_format=settings.time_format,
        where=settings.where,
        amount_names=tuple(filter(None, [settings.amount])),
    )
    with spool_content(path, columns, settings) as content_path:
        table, now = Table(path, columns, content_path), time.time()
        id_table = Table(path, replace(columns, identifiers=ids), content_path)
        scaler = AmountScaler(settings)
        history = _read_valid_history(table, scaler, settings, now)
        rows, fingerprints = select_distinct_events(history, now, settings.get_entity_hash_key())
        try:
            history = scaler.scale_amounts(history, id_table, bus)
            is_erased = find_erased_rows(bus, table, content_path, history, settings, now)[rows]
            service, match, is_new, completed_count = _send_events(
                bus, history, rows, is_erased, fingerprints, settings, now
            )
        except BusError as error:
            raise BusError(
                f"{error}. Once no other backfill is running, run the command again: "
                "it continues where it stopped"
            ) from None
        yield from _describe_events(history, rows, is_new, is_erased, service, match, settings)
        if completed_count:
            yield f"{completed_count:,} events of an earlier backfill got their amounts."
        if not settings.amount:
            yield "No amount was added. If the service has --amount, run the command again with it."
        yield from _describe_skipped_rows(history, len(rows), now)
        yield from filter(None, [scaler.summary, *table.list_warnings()])
        if not settings.id:
            return
        times = fingerprints.times
        is_absent = (match.unmatched_times > times[0]) & (match.unmatched_times < times[-1])
        if is_absent.sum() > _MAX_ABSENT_FRACTION * len(rows):
            yield (
                f"No case got aggregates: the file lacks {is_absent.sum():,} backfilled events of "
                "its period, so they would be too low. Backfill one file with all the events."
            )
        elif case_count := attach_aggregates(bus, id_table, history, rows[~is_erased], settings):
            yield f"{case_count:,} labelled cases got the aggregates of their own time."


def _read_valid_history(
    table: Table, scaler: AmountScaler, settings: BackfillSettings, now: float
) -> History:
    names_by_option = {
        "entity": settings.entity,
        "amount": table.columns.amount_names,
        "where": [condition.field_name for condition in settings.where],
    }
    with require_field_names(table.open_chunks(), names_by_option, table.column_names) as chunks:
        history = read_history(table, scaler.sample_chunks(chunks), settings)
    events = history.events
    with translate_read_errors(table.path):
        reject_empty_selection(history.skip_counts, len(events))
        reject_missing_times(np.where(history.is_skipped, 0, events.times), settings.time)
        if not is_plausible_time(events.times, now).any():
            raise SkewlineError(
                f"every {settings.time} is in the future or before 1970; check --time"
            )
        for name in compress(settings.entity, ~events.hashes.any(axis=1)):
            raise SkewlineError(f"no row has a string or a number for --entity {name}; omit it")
        if settings.amount and np.isnan(events.amounts).all():
            raise SkewlineError(
                f"no row has a number for --amount {settings.amount}; write amounts as 12.50"
            )
    return history


def _send_events(
    bus: Bus,
    history: History,
    rows: RowArray,
    is_erased: Mask,
    fingerprints: Fingerprints,
    settings: BackfillSettings,
    now: float,
) -> tuple[ServiceState, LedgerMatch, Mask, int]:
    """Also return each field's added values, and how many counted events got their amounts."""
    topics = provision_topics(bus, settings.name, ("changelog", "snapshots"))
    service, events = ServiceState(bus, topics), history.events.select_events(rows)
    service.validate_hash_key(settings.entity_names, history.field_ids)
    with closing(BackfillWriter(bus, topics)) as writer:
        ledger = writer.load_ledger(service, (events.times[0], events.times[-1]))
        # Erased rows are matched too, or their ledger rows could match other events.
        match = match_ledger(fingerprints, history.field_ids, ledger.records)
        is_new = _find_past_entities(history, rows, service) & ~match.is_counted & ~is_erased
        has_amount = find_counted_amounts(fingerprints, history.field_ids, ledger.records)
        # A block of amounts can outlast the block that counted its events.
        amounts = np.where((is_new & has_amount).any(axis=0), np.nan, events.amounts)
        new_events = replace(events, amounts=amounts)
        writer.write_events(new_events, fingerprints, history.field_ids, is_new, now)
        lacks_amount = match.is_counted & ~has_amount & ~np.isnan(events.amounts) & ~is_erased
        writer.write_events(
            events, fingerprints, history.field_ids, lacks_amount, now, is_amount_only=True
        )
    return service, match, is_new, int(lacks_amount.any(axis=0).sum())


def _find_past_entities(history: History, rows: RowArray, service: ServiceState) -> Mask:
    """Mask each field's values that precede its live start time."""
    start_times = np.array(service.get_live_start_times(history.field_ids))
    return (history.events.hashes != 0)[:, rows] & (
        history.events.times[rows] < start_times[:, None]
    )


def _describe_events(
    history: History,
    rows: RowArray,
    is_new: Mask,
    is_erased: Mask,
    service: ServiceState,
    match: LedgerMatch,
    settings: BackfillSettings,
) -> Iterator[str]:
    is_added, times = is_new.any(axis=0), history.events.times[rows]
    period = f"{_format_time(times[0])} to {_format_time(times[-1])}"
    yield f"{is_added.sum():,} of {len(history.events):,} events added. The file spans {period}."
    if is_added.any():
        name_count_pairs = zip(settings.entity, is_new.sum(axis=1), strict=True)
        yield (
            "By field: " + ", ".join(f"{name} {count:,}" for name, count in name_count_pairs) + "."
        )
    if is_erased.any():
        yield f"{is_erased.sum():,} skipped: `labels forget` erased their entity or id."
    is_backfilled = match.is_counted.any(axis=0) & ~is_added & ~is_erased
    if is_backfilled.any():
        yield f"{is_backfilled.sum():,} skipped: an earlier backfill counted them."
    has_entity = history.events.hashes.any(axis=0)[rows]
    if (is_live := has_entity & ~is_added & ~is_backfilled & ~is_erased).any():
        start_time = min(service.get_live_start_times(history.field_ids))
        yield (
            f"{is_live.sum():,} skipped: the service has counted live events since "
            f"{_format_time(start_time)}."
        )
    if (lacks_entity := ~has_entity & ~is_erased).any():
        yield f"{lacks_entity.sum():,} skipped: they have no entity."
    if service.live_field_ids and (
        unused_names := [
            name
            for name, field_id in zip(settings.entity, history.field_ids, strict=True)
            if field_id not in service.live_field_ids
        ]
    ):
        yield (
            f"The service does not aggregate {', '.join(unused_names)} yet, and its next snapshot "
            "drops them. Restart it with those --entity fields now, and run this command again."
        )


def _describe_skipped_rows(history: History, distinct_count: int, now: float) -> Iterator[str]:
    is_plausible = is_plausible_time(history.events.times, now)
    if history.skip_counts:
        yield f"Skipped, as the service does: {describe_skip_counts(history.skip_counts)}."
    if repeated_count := is_plausible.sum() - distinct_count:
        yield f"{repeated_count:,} skipped: they repeat an earlier row, with its id."
    if len(rows := np.flatnonzero(~is_plausible & ~history.is_skipped)):
        yield (
            f"{len(rows):,} skipped: their time is over a day in the future, or before 1970. "
            f"The first is data row {rows[0] + 1}."
        )


def _format_time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"
