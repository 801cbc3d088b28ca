"""Reads the label, the id and the time of JSON events. Only the label is removed."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from operator import itemgetter
from typing import Any

import msgspec
import polars as pl

from skewline.datasets.json_labels import split_enveloped_label
from skewline.datasets.pattern_names import escape_name
from skewline.events.envelope_scanner import EnvelopeScanner
from skewline.events.parsing import (
    MAX_FEATURE_DEPTH,
    Event,
    InvalidEventError,
    parse_event,
    parse_json,
)
from skewline.events.raw_members import JSON_ERRORS, split_members
from skewline.events.typed_values import expand_value
from skewline.names import Path, get_candidate_paths, resolve_name

_encode_json = msgspec.json.Encoder().encode


class JsonRows:
    """A batch of lines, split into events and labels."""

    def __init__(self, lines: Sequence[bytes], label_name: str | None) -> None:
        self._members = list(map(_parse_members, lines))
        self.events = list(lines)
        """An invalid line is unchanged, so that it is counted as a dead letter."""
        self.labels: list[Any] = [None] * len(lines)
        self.has_enveloped_label = False
        if label_name is not None:
            self._remove_labels(label_name)

    def _remove_labels(self, name: str) -> None:
        get_paths = _create_path_resolver(name)
        wrapped_rows = set(EnvelopeScanner(name.split(".")[:-1]).find_rows(self.events))
        for row, members in enumerate(self._members):
            if row in wrapped_rows and not (members and name in members):
                self.events[row], values = split_enveloped_label(self.events[row], name)
                if values:
                    self._members[row] = _parse_members(self.events[row])
                    self.labels[row], self.has_enveloped_label = values[0], True
            elif members is not None:
                label = _find_value(members, get_paths(tuple(members)), remove=True)
                self.labels[row] = expand_value(label) if row in wrapped_rows else label
                self.events[row] = _encode_json(members)

    def read_fields(
        self, names: Sequence[str], plain_events: Sequence[bytes | None]
    ) -> dict[str, list[Any]]:
        """Return the values by name. `plain_events` are `events` without their envelopes."""
        all_members = self._members
        if names and plain_events is not self.events:
            all_members = [
                members if plain_event is event else _parse_members(plain_event or b"")
                for members, event, plain_event in zip(
                    self._members, self.events, plain_events, strict=True
                )
            ]
        return {name: _read_values(all_members, name) for name in names}


def is_json_lines(head: bytes) -> bool:
    """The first line may be a comment, or the rest of a truncated line."""
    lines = list(filter(bytes.strip, head.split(b"\n")))
    return head.startswith((b"{", b'"{\\"')) or (len(lines) > 1 and bool(_parse_members(lines[1])))


def flatten_line(line: bytes | None) -> dict[str, Any]:
    """Return the leaves by dotted name, or nothing if `line` is invalid."""
    try:
        return {".".join(path): value for path, value in iter_fields(parse_event(line))}
    except InvalidEventError:
        return {}


def iter_fields(event: Event, parent_path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Yield the path and the value of each leaf, including a null one."""
    for key, value in event.items():
        if type(value) is dict and len(parent_path) < MAX_FEATURE_DEPTH - 1:
            yield from iter_fields(value, (*parent_path, key))
        else:
            yield (*parent_path, key), value


def build_string_series(name: str, values: list[Any]) -> pl.Series:
    """An array or an object becomes its JSON text."""
    texts = [
        _encode_json(value).decode()
        if type(value) in (dict, list)
        else None
        if value is None
        else str(value)
        for value in values
    ]
    return pl.Series(escape_name(name), texts, pl.String)


def _read_values(all_members: Sequence[Any], name: str) -> list[Any]:
    # Usually every line has the exact name as a top-level key, and one call decodes the values.
    with suppress(KeyError, TypeError, *JSON_ERRORS):
        return msgspec.json.decode(b"[%b]" % b",".join(map(itemgetter(name), all_members)))
    get_paths = _create_path_resolver(name)
    return [
        _find_value(members, get_paths(tuple(members))) if members else None
        for members in all_members
    ]


def _create_path_resolver(name: str) -> Callable[[tuple[str, ...]], list[Path]]:
    """Files that were concatenated can spell a top-level key in several ways."""

    @lru_cache(256)
    def get_paths(keys: tuple[str, ...]) -> list[Path]:
        return [*get_candidate_paths(name), *filter(None, [resolve_name(name, zip(keys))])]

    return get_paths


def _parse_members(line: bytes) -> Event | None:
    """Return the top-level members, with raw values unless `line` needs the lenient parser."""
    try:
        return split_members(line)
    except JSON_ERRORS:
        with suppress(InvalidEventError):
            return parse_event(line)
    return None


def _find_value(event: Event, paths: list[Path], *, remove: bool = False) -> Any:
    for path in paths:
        node: Any = event
        for key in path:
            if type(node) is not dict or key not in node:
                break
            parent, node = node, node[key]
            if type(node) is msgspec.Raw:
                try:
                    node = parent[key] = parse_json(bytes(node))
                except ValueError, RecursionError:
                    node = None
        else:
            if remove:
                del parent[key]
            return node
    return None
