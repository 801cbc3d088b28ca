"""Evaluates the conditions of --where and --chargeback-where on a batch of events."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from skewline.events.parsing import InvalidEventError
from skewline.events.raw_members import JSON_ERRORS, Members, find_keys, find_scalar, split_members
from skewline.events.unwrapper import UnwrappedBatch, find_list_value, get_envelope_name
from skewline.features.named_reader import NamedFieldReader
from skewline.features.values import (
    Scalar,
    list_equivalent_values,
    normalize_category,
    parse_number,
)
from skewline.settings.filters import Condition

_CONTAINER = object()
"""Stands for an object or a list that is not empty. It is present, and equals no value."""


class ConditionEvaluator:
    """Evaluates one batch. A field is read once, and only for the rows that still depend on it."""

    def __init__(self, batch: UnwrappedBatch, readers: dict[str, NamedFieldReader]) -> None:
        """`readers` caches a reader for each field name."""
        self._batch, self._readers = batch, readers
        # Omit the envelope's fields that the unwrapper copied: `data.id` must not match its `id`.
        self._events = list(batch.values)
        for row, event in batch.events.items():
            self._events[row] = event.json
        self._values_by_name: dict[str, dict[int, Scalar]] = {}
        self.errors: dict[int, InvalidEventError] = {}
        """By row, the values that were read and are not JSON objects."""

    def select_rows(self, conditions: Sequence[Condition], rows: list[int]) -> list[int]:
        for condition in conditions:
            values, is_negated = self._read_field(condition.field_name, rows), condition.is_negated
            accepted_values = _list_accepted_values(condition)
            rows = [
                row
                for row in rows
                if row in values and (values[row] in accepted_values) != is_negated
            ]
        return rows

    def count_values(self) -> Counter[tuple[str, bool]]:
        """Count the values that were read, by field name and by whether they were present."""
        counts: Counter[tuple[str, bool]] = Counter()
        for name, values in self._values_by_name.items():
            counts[name, False] = list(values.values()).count(None)
            counts[name, True] = len(values) - counts[name, False]
        return counts

    def read_id_field(self, name: str, rows: list[int]) -> dict[int, Scalar]:
        """Return the values by row. As for --id, the event takes precedence over its envelope."""
        values = self._read_event_field(name, rows)
        for row in self._batch.events.keys() & values.keys():
            event = self._batch.events[row]
            if (list_value := find_list_value(event.json or b"", name)) is not None:
                values[row] = list_value
            elif values[row] is None:
                values[row] = find_scalar(event.envelope, get_envelope_name(name))
        return dict(sorted(values.items()))

    def _read_event_field(self, name: str, rows: list[int]) -> dict[int, Scalar]:
        """Return the values by row, ignoring envelopes. An invalid row goes to `errors`."""
        if not rows:
            return {}
        if name not in self._readers:
            self._readers[name] = NamedFieldReader([name], untyped_names=[name])
        reader, events = self._readers[name], self._events
        columns, values_by_name = reader.read_columns([events[row] for row in rows])
        if columns.rejected_rows:
            self.errors |= {rows[index]: error for index, error in columns.rejected_rows.items()}
            rows = [row for index, row in enumerate(rows) if index not in columns.rejected_rows]
        column = values_by_name[name]
        if not {dict, list}.isdisjoint(map(type, column)):
            column = list(map(_replace_container, column))
        values = dict(zip(rows, column, strict=True))
        # A shorter path lacks the envelope's keys. The reader has one only once an event had it.
        if any(len(".".join(path)) < len(name) for path in reader.field_reader.scalar_paths):
            values |= self._read_literal_names(name, values)
        return values

    def _read_literal_names(self, name: str, values: dict[int, Any]) -> dict[int, Scalar]:
        """In a plain event that has its own `data`, `data.type` is not the top-level `type`."""
        literal_values = {}
        for row, value in values.items():
            event = self._batch.events.get(row)
            if value not in (None, _CONTAINER) and not (event and event.envelope):
                with suppress(*JSON_ERRORS):
                    if find_keys(members := split_members(self._events[row] or b""), name):
                        literal_values[row] = find_scalar(members, name)
        return literal_values

    def _read_field(self, name: str, rows: list[int]) -> dict[int, Scalar]:
        """The envelope takes precedence: its `type` or `op` is what tells events apart."""
        if values := self._values_by_name.setdefault(name, {}):
            rows = [row for row in rows if row not in values]
        if events := self._batch.events:
            envelope_name = get_envelope_name(name)
            for row in events.keys() & rows:
                value = find_scalar(events[row].envelope, envelope_name)
                if value is None:
                    value = find_list_value(events[row].json or b"", name)
                if value is not None:
                    values[row] = value
            rows = [row for row in rows if row not in values]
        values |= self._read_event_field(name, rows)
        return values


def is_rejected_by_envelope(conditions: Sequence[Condition], envelope: Members) -> bool:
    """Whether one of `conditions` fails on a field of `envelope`, whatever its event is."""
    return any(
        (value := find_scalar(envelope, get_envelope_name(condition.field_name))) is not None
        and (value in _list_accepted_values(condition)) == condition.is_negated
        for condition in conditions
    )


def _replace_container(value: Any) -> Any:
    if type(value) in (dict, list):
        return _CONTAINER if value else None
    return value


def _list_accepted_values(condition: Condition) -> set[Any]:
    values: set[Any] = set(condition.values)
    for text in condition.values:
        values.update(list_equivalent_values(normalize_category(text)))
        if text in ("", "null"):
            values.add(None)
        elif "." in text and (number := parse_number(text)) is not None:
            values.add(number)
    return values
