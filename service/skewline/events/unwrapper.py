"""Unwraps batches of events, and keeps the envelope fields that the settings name."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, cast

import msgspec

from skewline.events.ambiguous_keys import get_marker_key, has_unmarked_key, list_ambiguous_keys
from skewline.events.envelope_scanner import EnvelopeScanner
from skewline.events.envelopes import InvalidContentError, UnwrappedEvent, unwrap_event
from skewline.events.raw_members import JSON_ERRORS, find_keys, find_scalar, split_members
from skewline.names import list_unwrapped_names

_ENVELOPE_PREFIX_PATTERN = re.compile(
    r"(?i)(?:(?:envelope|payload|dynamodb|records(?:\.0|\[0\])?)\.)+"
)


class UnwrappedBatch(NamedTuple):
    values: Sequence[bytes | None]
    """One for each input value. It is the input itself if no value may need unwrapping."""
    events: dict[int, UnwrappedEvent]
    """By row, those that were parsed."""
    errors: dict[int, InvalidContentError]


def get_envelope_name(name: str) -> str:
    """
    >>> get_envelope_name("envelope.id"), get_envelope_name("payload.source.lsn")
    ('id', 'source.lsn')
    >>> get_envelope_name("Records.0.dynamodb.SequenceNumber")
    'SequenceNumber'
    """
    match = _ENVELOPE_PREFIX_PATTERN.match(name)
    return name[match.end() :] if match else name


def find_list_value(event_json: bytes, name: str) -> Any:
    """Return the value of `name` if the name passes through a list, and otherwise None."""
    if "." in name and b"[" in event_json:
        with suppress(*JSON_ERRORS):
            members = split_members(event_json)
            for spelling in (name, *list_unwrapped_names(name)):
                if (value := find_scalar(members, spelling)) is not None:
                    is_plain = find_scalar(members, spelling, reads_lists=False) is not None
                    return None if is_plain else value
    return None


class EventUnwrapper:
    def __init__(self, field_names: Iterable[str] = (), condition_names: Iterable[str] = ()):
        """Each of `field_names` that only an envelope or a list has is copied into the event."""
        self._names = {name: get_envelope_name(name) for name in field_names if "*" not in name}
        names = (*self._names, *condition_names)
        self._ambiguous_keys = list_ambiguous_keys(names)
        self._scanner = EnvelopeScanner(
            key.removesuffix("[0]") for name in names for key in name.split(".")[:-1]
        )

    def unwrap_values(self, values: Sequence[bytes | None]) -> UnwrappedBatch:
        non_null_values = values if all(values) else [value or b"" for value in values]
        if not (rows := self._scanner.find_rows(cast("Sequence[bytes]", non_null_values))):
            return UnwrappedBatch(values, {}, {})
        plain_values, events, errors = list(values), {}, {}
        for row in rows:
            if value := values[row]:
                try:
                    event = unwrap_event(value)
                    if self._ambiguous_keys:
                        event = self._add_markers(event)
                    events[row] = event
                    plain_values[row] = self._copy_named_fields(event)
                except InvalidContentError as error:
                    # The traceback would keep the batch alive in a cycle.
                    errors[row] = error.with_traceback(None)
        return UnwrappedBatch(plain_values, events, errors)

    def unwrap_stored_values(self, values: Sequence[bytes]) -> Sequence[bytes]:
        """A value that has no single event stays as it is."""
        plain_values = self.unwrap_values(values).values
        if plain_values is values:
            return values
        return [plain or value for plain, value in zip(plain_values, values, strict=True)]

    def _add_markers(self, event: UnwrappedEvent) -> UnwrappedEvent:
        for event_key in event.event_keys:
            key = event_key.casefold().removesuffix("_base64")
            if event.json and key in self._ambiguous_keys and has_unmarked_key(event.json, key):
                members = split_members(event.json) | {get_marker_key(key): None}
                event = event._replace(json=msgspec.json.encode(members))
        return event

    def _copy_named_fields(self, event: UnwrappedEvent) -> bytes | None:
        if event.json is None:
            return None
        copied_values = {}
        for name, envelope_name in self._names.items():
            value = find_list_value(event.json, name)
            if value is None and find_keys(event.envelope, envelope_name):
                members = split_members(event.json)
                spellings = (name, *list_unwrapped_names(name))
                if not any(find_keys(members, spelling) for spelling in spellings):
                    value = find_scalar(event.envelope, envelope_name)
            if value is not None:
                copied_values[name] = value
        if not copied_values:
            return event.json
        return msgspec.json.encode(split_members(event.json) | copied_values)
