"""Removes the label from a JSON event. The event keeps its envelope and its other members."""

import base64
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec

from skewline.events.envelopes import OLD_ROW_KEYS
from skewline.events.parsing import parse_json
from skewline.events.raw_members import JSON_ERRORS, find_keys
from skewline.events.typed_values import expand_value
from skewline.names import list_unwrapped_names

_BASE64_KEY = "data_base64"


def split_enveloped_label(line: bytes, name: str) -> tuple[bytes, list[Any]]:
    """Return `line` without any copy of the label, and their values, the current row's first.

    >>> split_enveloped_label(b'{"before": {"y": {"N": "0"}}, "after": {"y": 1}}', "after.y")
    (b'{"before":{},"after":{}}', [1, 0])
    """
    values: list[Any] = []
    spellings = (name, *list_unwrapped_names(name))
    # A name such as `fraud.BOOL` removes the whole wrapper, by its spelling without the suffix.
    for spelling in spellings:
        if not any(spelling.startswith(f"{other}.") for other in spellings):
            line = _remove_from_json(line, spelling, values, is_root=True) or line
    return line, list(map(expand_value, values))


def _remove_field(node: Any, name: str, values: list[Any], *, is_root: bool) -> Any:
    """Return `node` without the field `name`, whose value is appended to `values`.

    If `is_root`, `node` is an event or an envelope.
    """
    if type(node) is str and node.lstrip().startswith(("{", "[")):
        return (
            _remove_from_json(node.encode(), name, values, is_root=is_root) or b""
        ).decode() or node
    if type(node) is list and len(node) == 1:
        return [_remove_field(node[0], name.removeprefix("0."), values, is_root=is_root)]
    if type(node) is not dict:
        return node
    if node.keys() == {"M"} and not find_keys(node, name):
        node["M"] = _remove_field(node["M"], name, values, is_root=is_root)
    for key, remainder in find_keys(node, name):
        if remainder:
            node[key] = _remove_field(node[key], remainder, values, is_root=False)
        else:
            values.append(node.pop(key))
    container_keys = [key for key in node if is_root and _is_container_key(key)]
    for key in sorted(container_keys, key=OLD_ROW_KEYS.__contains__):
        if key != _BASE64_KEY:
            node[key] = _remove_field(node[key], name, values, is_root=True)
            continue
        with suppress(ValueError, TypeError):
            if text := _remove_from_json(base64.b64decode(node[key]), name, values, is_root=True):
                node[key] = base64.b64encode(text).decode()
    return node


@lru_cache(1024)
def _is_container_key(key: str) -> bool:
    """Return True if an envelope can hold an event, or another envelope, under `key`."""
    return key in {*OLD_ROW_KEYS, _BASE64_KEY} or "id" in list_unwrapped_names(f"{key}.id")


def _remove_from_json(text: bytes, name: str, values: list[Any], *, is_root: bool) -> bytes | None:
    """Return None if `text` is unchanged."""
    value_count = len(values)
    with suppress(*JSON_ERRORS):
        node = _remove_field(parse_json(text), name, values, is_root=is_root)
        if len(values) > value_count:
            return msgspec.json.encode(node)
    return None
