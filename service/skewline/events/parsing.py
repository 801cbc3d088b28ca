"""Parses a single event and iterates over its field paths and values."""

import json
from collections.abc import Iterator
from typing import Any

import msgspec

from skewline.names import Path

MAX_FEATURE_DEPTH = 8

_FALLBACK_PARSER_MARKERS = (b"NaN", b"Infinity", b"\xef\xbb\xbf", b"\\u")

Event = dict[str, Any]


class InvalidEventError(Exception):
    def __init__(self, cause: str, detail: str) -> None:
        super().__init__(detail)
        self.cause = cause


def parse_event(value: bytes | None) -> Event:
    if value is None:
        raise InvalidEventError("tombstone", "the record value is null; expected a JSON object")
    try:
        event = parse_json(value)
    except UnicodeDecodeError:
        raise InvalidEventError(
            "not_utf8", "the value is not UTF-8; encode the JSON as UTF-8"
        ) from None
    except RecursionError:
        raise InvalidEventError(
            "too_deep", "the value exceeds the JSON parser's recursion limit; reduce its nesting"
        ) from None
    except ValueError as error:
        if not value.strip():
            raise InvalidEventError("empty", "the value is empty; send a JSON object") from None
        raise InvalidEventError("not_json", f"the value is not JSON ({error})") from None
    if type(event) is not dict:
        raise InvalidEventError(
            "not_object", "the top-level JSON value is not an object; send a JSON object"
        )
    return event


def parse_json(value: bytes) -> Any:
    try:
        return msgspec.json.decode(value)
    except msgspec.DecodeError as error:
        if not isinstance(error, msgspec.ValidationError) and not any(
            map(value.__contains__, _FALLBACK_PARSER_MARKERS)
        ):
            # Raise UnicodeDecodeError instead if `value` is not valid UTF-8.
            value.decode()
            raise ValueError(error) from None
        # Python producers emit NaN and Infinity, which only the slower `json` module accepts.
        parsed_value = json.loads(value.decode("utf-8-sig"))
        # Replace lone surrogates, e.g. from a truncated emoji: UTF-8 cannot encode them.
        sanitized_json = json.dumps(parsed_value, ensure_ascii=False).encode(errors="replace")
        return json.loads(sanitized_json, parse_constant=lambda _: None)


def is_envelope(event: Event) -> bool:
    """Return True if `event` is a Kafka Connect envelope with `schema` and `payload`."""
    return event.keys() == {"schema", "payload"} and type(event["payload"]) is dict


def iter_leaves(event: Event) -> Iterator[tuple[Path, Any]]:
    return (
        _iter_node_leaves(event["payload"], ("payload",))
        if is_envelope(event)
        else _iter_node_leaves(event, ())
    )


def _iter_node_leaves(node: Event, parent_path: Path) -> Iterator[tuple[Path, Any]]:
    for key, value in node.items():
        if type(value) is dict and len(parent_path) < MAX_FEATURE_DEPTH - 1:
            yield from _iter_node_leaves(value, (*parent_path, key))
        elif value is not None:
            yield (*parent_path, key), value
