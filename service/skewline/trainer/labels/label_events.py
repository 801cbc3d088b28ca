"""Builds the stored form of an event that arrives inside a label."""

from dataclasses import replace

import msgspec

from skewline.aggregates.event_reader import EventColumnReader
from skewline.aggregates.event_time import DAY_SECONDS
from skewline.events.redaction import MASK, EventRedactor
from skewline.features.aggregate_columns import format_entity_hashes
from skewline.messages.public import Label
from skewline.messages.stored_event import StoredEvent
from skewline.names import normalize_name
from skewline.settings.aggregates import EntitySettings


class LabelEventBuilder:
    def __init__(self, redactor: EventRedactor, settings: EntitySettings) -> None:
        self._redactor, self._settings = redactor, settings
        self._reader = EventColumnReader(settings) if settings.entity else None

    def hash_entities(self, event_json: bytes) -> dict[str, str]:
        if not self._reader:
            return {}
        columns = self._reader.build_columns(self._reader.read_values([event_json]))
        return format_entity_hashes(self._settings.entity_names, columns.hashes[:, 0])

    def build_event(self, label: Label, known_event: StoredEvent | None, now: float) -> StoredEvent:
        """What `label` does not state is taken from its `event`, or else from `known_event`."""
        event = StoredEvent.from_label(self._redactor.redact_event(label.event or {}), label)
        known_event = known_event or StoredEvent(b"{}")
        hashes, time = dict(known_event.entity_hashes), known_event.time
        if self._reader and not (event.entity_hashes and event.time is not None):
            # With the public key, only values that may be stored as they are get a hash.
            is_public = self._settings.stores_public_hashes
            event_json = event.json if is_public else msgspec.json.encode(label.event)
            values_by_name = self._reader.read_values([event_json])
            columns = self._reader.build_columns(values_by_name)
            own_hashes = format_entity_hashes(self._settings.entity_names, columns.hashes[:, 0])
            # A masked value, as in a copy of a query's event, has lost its identity.
            masked_names = {
                normalize_name(name)
                for name, [value] in values_by_name.items()
                if MASK in str(value)
            }
            hashes = (
                own_hashes
                | hashes
                | {name: own_hashes[name] for name in own_hashes.keys() - masked_names}
            )
            if columns.times[0] <= now + DAY_SECONDS:
                time = float(columns.times[0])
            time = now if time is None else time
        event = replace(
            event,
            aggregates=event.aggregates or known_event.aggregates,
            entity_hashes=event.entity_hashes or tuple(hashes.items()),
            time=time if event.time is None else event.time,
        )
        return self._redactor.remove_reversible_hashes(event)
