"""Removes an event's envelopes, and replaces its encoded values with plain JSON."""

import base64
import codecs
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from skewline.events.connect_schema import DecimalScales, decode_decimals, find_decimal_scales
from skewline.events.parsing import InvalidEventError, parse_json
from skewline.events.raw_members import (
    JSON_ERRORS,
    Members,
    get_first_byte,
    split_items,
    split_members,
)
from skewline.events.typed_values import expand_value, may_have_encoded_values
from skewline.names import EVENT_LIST_KEYS

MAX_ENVELOPE_COUNT = 8
_DEBEZIUM_KEYS = {
    *("op", "before", "after", "source", "transaction", "message"),
    *("ts_ms", "ts_us", "ts_ns", "updateDescription"),
}
_DEBEZIUM_OPERATIONS = {f'"{operation}"'.encode() for operation in "crudtm"}
_INSERT_OPERATIONS = {b'"c"', b'"r"', b'"INSERT"', b'"insert"'}
_ENVELOPE_KEYS = {
    *("payload", "op", "specversion", "operationType", "dynamodb"),
    *("NewImage", "OldImage", "NotificationRequestItem", *EVENT_LIST_KEYS),
}
OLD_ROW_KEYS = {"before", "OldImage"}
"""They stay in the envelope of a deletion, so that `before.id` can be read."""
_CLOUD_EVENT_OPERATION_KEY = "iodebeziumop"
"""Debezium's CloudEvents converter moves `op` to this attribute."""
_NULL = msgspec.Raw(b"null")


class UnwrappedEvent(NamedTuple):
    json: bytes | None
    """None for a tombstone in an envelope."""
    envelope: Members
    """The members of the envelopes, without the event. An inner one takes precedence."""
    operation_key: str | None = None
    """For a database change other than an insert, the envelope's key that names the change."""
    event_keys: tuple[str, ...] = ()
    """The key that held the event in each envelope."""


class InvalidContentError(InvalidEventError):
    """The content of an envelope is not one event. Conditions can still read `envelope`."""

    def __init__(self, cause: str, detail: str, envelope: Members) -> None:
        super().__init__(cause, detail)
        self.envelope = envelope


type _Envelope = tuple[str | None, str | None]
"""The keys of the event and of the database operation. A truncation has no event."""


def unwrap_event(value: bytes) -> UnwrappedEvent:
    """Invalid JSON is returned unchanged. Raise InvalidContentError if it is inside an envelope,
    or for a list of several events.

    >>> unwrap_event(b'{"op": "c", "after": {"mcc": {"N": "5411"}}}').json
    b'{"mcc":5411}'
    """
    outer_members: Members = {}
    try:
        return _remove_envelopes(value, outer_members)
    except InvalidEventError as error:
        cause, detail = error.cause, str(error)
    except JSON_ERRORS:
        if not outer_members:
            return UnwrappedEvent(value, {})
        cause, detail = "not_json", "the event inside the envelope is not valid JSON"
    raise InvalidContentError(cause, detail, outer_members)


def _remove_envelopes(value: bytes, outer_members: Members) -> UnwrappedEvent:
    """Add the members of each envelope to `outer_members`."""
    if (event := _extract_object(value)) is None:
        return UnwrappedEvent(value, {})
    event, members = _split_value(split_members, event)
    scales: DecimalScales = {}
    change_key = None
    event_keys: tuple[str, ...] = ()
    for _ in range(MAX_ENVELOPE_COUNT):
        if _CLOUD_EVENT_OPERATION_KEY in outer_members and _is_row_pair(members):
            members["op"] = outer_members[_CLOUD_EVENT_OPERATION_KEY]
        if _ENVELOPE_KEYS.isdisjoint(members) or not (envelope := _match_envelope(members)):
            break
        event_key, operation_key = envelope
        if event_key == "payload" and "schema" in members:
            if members[event_key] == _NULL:
                return UnwrappedEvent(None, {})
            scales = {event_key: find_decimal_scales(bytes(members["schema"]))}
        try:
            inner_event = event_key and _read_event(members, event_key)
        except InvalidEventError:
            outer_members |= members
            raise
        if event_key and not inner_event:
            break
        if operation_key and bytes(members[operation_key]) not in _INSERT_OPERATIONS:
            change_key = operation_key
        outer_members |= members
        if not (event_key and inner_event):
            break
        event_keys += (event_key,)
        if event_key not in OLD_ROW_KEYS:
            del outer_members[event_key]
        scales = _get_child_scales(scales, event_key)
        if scales and get_first_byte(members[event_key]) == b"[":
            scales = _get_child_scales(scales, None)
        event, members = _split_value(split_members, inner_event)
    return UnwrappedEvent(_decode_values(event, scales), outer_members, change_key, event_keys)


def _split_value[T](split: Callable[[bytes], T], value: bytes) -> tuple[bytes, T]:
    """Also return `value` as standard JSON: msgspec rejects NaN and lone surrogates."""
    try:
        return value, split(value)
    except JSON_ERRORS:
        value = msgspec.json.encode(parse_json(value))
        return value, split(value)


def _is_row_pair(members: Members) -> bool:
    return "after" in members and members.keys() <= _DEBEZIUM_KEYS


def _get_child_scales(scales: DecimalScales, key: str | None) -> DecimalScales:
    return scales.get(key, {}) if isinstance(scales, dict) else {}


def _decode_values(event: bytes, scales: DecimalScales) -> bytes:
    has_encoded_values = may_have_encoded_values(event)
    if not (scales or has_encoded_values):
        return event
    parsed_event = decode_decimals(parse_json(event), scales)
    if has_encoded_values:
        parsed_event = {key: expand_value(child) for key, child in parsed_event.items()}
    return msgspec.json.encode(parsed_event)


def _read_event(members: Members, key: str) -> bytes | None:
    value = bytes(members[key])
    if key == "data_base64" and value.startswith(b'"'):
        value = base64.b64decode(parse_json(value))
    return _extract_object(value)


def _extract_object(value: bytes) -> bytes | None:
    """Return the object that `value` is, or holds as a string or as a list of one."""
    if value[:1] == b"{":
        return value
    value = value.removeprefix(codecs.BOM_UTF8).strip()
    if value.startswith(b'"'):
        value = parse_json(value).encode().strip()
    if value.startswith(b"["):
        _, items = _split_value(split_items, value)
        if not items or any(get_first_byte(item) != b"{" for item in items):
            return None
        if len(items) > 1:
            raise InvalidEventError(
                "not_object",
                f"the value is a list of {len(items):,} events; publish one in each record",
            )
        return bytes(items[0])
    return value if value.startswith(b"{") else None


def _match_envelope(members: Members) -> _Envelope | None:
    if "payload" in members and len(members) == 1 + ("schema" in members):
        return "payload", None
    if "op" in members and _is_debezium(members):
        return _find_present_key(members, "after", "before"), "op"
    if "specversion" in members and (key := _find_present_key(members, "data", "data_base64")):
        return key, None
    if "operationType" in members and members.keys() & {"fullDocument", "documentKey"}:
        return _find_present_key(members, "fullDocument"), "operationType"
    if "eventName" in members and get_first_byte(members.get("dynamodb")) == b"{":
        return "dynamodb", "eventName"
    if key := _find_present_key(members, "NewImage", "OldImage", "NotificationRequestItem"):
        return (key, None) if get_first_byte(members[key]) == b"{" else None
    # Beside other fields, a list under a generic key is more likely to be part of the event.
    list_keys = EVENT_LIST_KEYS if len(members) == 1 else EVENT_LIST_KEYS[:2]
    key = _find_present_key(members, *list_keys)
    return (key, None) if key and get_first_byte(members[key]) == b"[" else None


def _is_debezium(members: Members) -> bool:
    if bytes(members["op"]) not in _DEBEZIUM_OPERATIONS:
        return False
    has_source = get_first_byte(members.get("source")) == b"{"
    has_row = "after" in members or "before" in members
    return has_source or has_row if members.keys() <= _DEBEZIUM_KEYS else has_source and has_row


def _find_present_key(members: Members, *keys: str) -> str | None:
    for key in keys:
        if members.get(key, _NULL) != _NULL:
            return key
    return None
