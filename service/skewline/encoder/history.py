"""Computes the aggregates of rows in any order, given the rows that the encoder was fitted on."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from skewline.aggregates.entity_tables import EntityTables
from skewline.aggregates.event_columns import EventColumns
from skewline.aggregates.event_reader import EventColumnReader
from skewline.aggregates.event_time import parse_times
from skewline.events.times.parser import join_time_fields
from skewline.events.times.suggestions import suggest_number_format, suggest_patterns
from skewline.features.aggregate_columns import AggregateBatch
from skewline.learn.predictors import IntArray
from skewline.messages.aggregates import ValueArray
from skewline.messages.layout import Layout
from skewline.settings.aggregates import EntitySettings

_CHUNK_EVENT_COUNT = 4096


def read_event_columns(
    events: Sequence[bytes], settings: EntitySettings, layout: Layout
) -> EventColumns:
    """Raise ValueError for a row without a valid time: it has no record timestamp to use."""
    reader = EventColumnReader(settings)
    reader.set_layout(layout)
    values_by_name = reader.read_values(events)
    columns = reader.build_columns(values_by_name)
    if not settings.time_format and 0 < np.isnan(columns.times).sum() < len(events):
        # Among other seconds, a number such as 20270131 is no date.
        time_values = join_time_fields([values_by_name[name] for name in settings.time_names])
        if not np.isnan(seconds := parse_times(time_values, "seconds")).any():
            columns.times[:] = seconds
    if len(invalid_rows := np.flatnonzero(np.isnan(columns.times))):
        row = int(invalid_rows[0])
        values = reader.sample_time_values(reader.read_values([events[row]]))
        patterns = suggest_patterns([value for value in values if isinstance(value, str | int)])
        example_text = f", such as {' or '.join(map(repr, patterns))}" if patterns else ""
        raise ValueError(
            f"time={settings.time!r} is missing, ambiguous or invalid in row {row} of X; "
            f"correct the row, or set time_format to a unit or a strptime pattern{example_text}"
        )
    return columns


def check_time_unit(event: bytes, times: ValueArray, settings: EntitySettings) -> None:
    """Raise ValueError if `times` were read as seconds from numbers of another unit."""
    reader = EventColumnReader(settings)
    [value] = reader.sample_time_values(reader.read_values([event]))
    if settings.time_format or not str(value).replace(".", "", 1).isdigit():
        return
    if time_format := suggest_number_format(settings.time or "", times):
        raise ValueError(
            f"time={settings.time!r} runs from {times.min():g} to {times.max():g}, which may not "
            f"be seconds; set time_format={time_format!r}, or 'seconds' if they are"
        )


def compute_aggregates(
    events: EventColumns, history: EventColumns | None, settings: EntitySettings
) -> AggregateBatch:
    """Return each event's aggregates over the earlier ones of `history` and `events`."""
    if not settings.entity:
        return AggregateBatch.from_times(events.times)
    indices = np.arange(len(events))
    if history is not None:
        events, indices = _merge_events(history, events)
    order = np.argsort(events.times, stable=True)
    tables = EntityTables(settings, EventColumnReader(settings).field_ids)
    batches = []
    for chunk in events.select_events(order).split_events(_CHUNK_EVENT_COUNT):
        batches.append(tables.compute_aggregates(chunk, used_at=0.0))
        for table in tables.event_tables.values():
            table.undo_log.clear()
    return AggregateBatch.concatenate(batches).select_events(order.argsort()[indices])


def _merge_events(history: EventColumns, events: EventColumns) -> tuple[EventColumns, IntArray]:
    """Return the union of both, and the index in it of each of `events`.

    An event that is also in `history` counts once.
    """
    keys, history_keys = _build_keys(events), _build_keys(history).with_row_index()
    matches = keys.join(history_keys, on=keys.columns, how="left", maintain_order="left")["index"]
    is_new, indices = matches.is_null().to_numpy(), matches.fill_null(0).to_numpy().astype(np.intp)
    indices[is_new] = len(history) + np.arange(is_new.sum())
    return EventColumns.concatenate([history, events.select_events(is_new)]), indices


def _build_keys(events: EventColumns) -> pl.DataFrame:
    """The occurrence number distinguishes events with equal times, amounts and entities."""
    columns = [events.times, events.amounts, *events.hashes]
    keys = pl.DataFrame({f"key_{index}": column for index, column in enumerate(columns)})
    return keys.with_columns(occurrence=pl.int_range(pl.len()).over(keys.columns))
