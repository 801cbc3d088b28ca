"""Computes the hour and the weekday of stored events that were not scored with them."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np

from skewline.aggregates.event_reader import EventColumnReader
from skewline.features.aggregate_columns import TIME_NAMES, compute_time_values
from skewline.messages.stored_event import StoredEvent
from skewline.settings.aggregates import EntitySettings

_HOUR_KEY = msgspec.json.encode(TIME_NAMES[0])


def add_time_aggregates(
    events: Sequence[StoredEvent], settings: EntitySettings
) -> list[StoredEvent]:
    """An imported event, or one from before --time was set, gets them from its time field.

    `StoredEvent.time` is no substitute: it can be the time of the import, which predicts the class.
    """
    events = list(events)
    rows = [row for row, event in enumerate(events) if _HOUR_KEY not in event.aggregates]
    if not rows or not settings.event_time_names:
        return events
    reader = EventColumnReader(settings.model_copy(update={"entity": ()}))
    times = reader.build_columns(reader.read_values([events[row].json for row in rows])).times
    values = compute_time_values(times).T.tolist()
    for index in np.flatnonzero(~np.isnan(times)).tolist():
        event = events[rows[index]]
        aggregates = dict(zip(TIME_NAMES, values[index], strict=True))
        aggregates |= event.decode_aggregates() or {}
        events[rows[index]] = replace(event, aggregates=msgspec.json.encode(aggregates))
    return events
