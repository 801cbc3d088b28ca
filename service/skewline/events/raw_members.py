"""Reads the members of a JSON object without parsing their values."""

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec

from skewline.events.parsing import parse_json
from skewline.events.typed_values import expand_value
from skewline.names import normalize_name

type Members = dict[str, msgspec.Raw]

JSON_ERRORS = (ValueError, RecursionError, msgspec.MsgspecError)
split_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
split_items = msgspec.json.Decoder(list[msgspec.Raw]).decode
_MAX_CACHED_KEY_COUNT = 64


def get_first_byte(value: msgspec.Raw | None) -> bytes:
    """It shows the type. A missing value is like null."""
    return b"n" if value is None else bytes(memoryview(value)[:1])


def find_keys(members: Mapping[str, Any], name: str) -> list[tuple[str, str]]:
    """Return each key with which `name` starts, and the rest of `name`."""
    find = _find_cached_keys if len(members) <= _MAX_CACHED_KEY_COUNT else _find_keys
    return find(tuple(members), name)


def find_scalar(members: Members, name: str, *, reads_lists: bool = True) -> Any:
    """Return the value of `name`, or None. A name can pass through a list's first item, or JSON
    in a string. A type wrapper is removed.

    >>> find_scalar(split_members(b'{"a": [{"B": 1}, {"B": 2}]}'), "a.b")
    1
    """
    for key, remainder in find_keys(members, name):
        value, result = members[key], None
        with suppress(*JSON_ERRORS, IndexError):
            if remainder and reads_lists and get_first_byte(value) == b"[":
                value, remainder = split_items(value)[0], remainder.removeprefix("0.")
            if remainder and get_first_byte(value) == b'"':
                value = msgspec.Raw(parse_json(bytes(value)))
            if remainder:
                result = find_scalar(split_members(value), remainder, reads_lists=reads_lists)
            elif get_first_byte(value) != b"[":
                result = parse_json(bytes(value))
                result = expand_value(result) if type(result) is dict else result
        if result is not None and type(result) not in (dict, list):
            return result
    return None


def _find_keys(keys: tuple[str, ...], name: str) -> list[tuple[str, str]]:
    name = normalize_name(name).replace("[0]", ".0")
    return [
        (key, name[len(prefix) :])
        for key in keys
        if f"{name}.".startswith(prefix := f"{normalize_name(key)}.")
    ]


_find_cached_keys = lru_cache(512)(_find_keys)
