"""Unwraps, for a fit, the events that were stored with an envelope. The stored ones stay whole."""

from collections.abc import Sequence
from dataclasses import replace

from skewline.events.unwrapper import EventUnwrapper
from skewline.messages.state import Case, SampledEvent


def unwrap_records[R: (Case, SampledEvent)](
    records: Sequence[R], unwrapper: EventUnwrapper
) -> Sequence[R]:
    values = [record.event.json if record.event else b"{}" for record in records]
    if (plain_values := unwrapper.unwrap_stored_values(values)) is values:
        return records
    return [
        record.model_copy(update={"event": replace(record.event, json=value)})
        if record.event and value != record.event.json
        else record
        for record, value in zip(records, plain_values, strict=True)
    ]
