"""Replaces encoded values with plain JSON: JSON in strings, decimals and type wrappers."""

import binascii
import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from skewline.events.parsing import parse_json

DYNAMODB_TYPES: dict[str, type] = {
    **dict.fromkeys(["S", "N", "B"], str),
    **dict.fromkeys(["BOOL", "NULL"], bool),
    **dict.fromkeys(["L", "SS", "NS", "BS"], list),
    "M": dict,
}
WRAPPER_KEY_REGEX = rf"""\s*"(?:\$|scale"|(?:{"|".join(DYNAMODB_TYPES)})")"""
_ENCODED_VALUE_PATTERN = re.compile(rf'\{{(?:{WRAPPER_KEY_REGEX}|\s*\\[nrt"])'.encode())
_JSON_TEXT_PATTERN = re.compile(r'\s*(?:\[\s*)?\{\s*"')
_INTEGER_PATTERN = re.compile(r"-?[0-9]{1,40}")
_MAX_DEPTH = 64
_MAX_DECIMAL_LENGTH, _MAX_DECIMAL_SCALE = 256, 256
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def may_have_encoded_values(json_object: bytes) -> bool:
    start = json_object.find(b"{", 1)
    return start > 0 and _ENCODED_VALUE_PATTERN.search(json_object, start) is not None


def expand_value(value: Any, depth: int = 0) -> Any:
    """
    >>> expand_value({"mcc": {"N": "5411"}, "card": '{"id": {"$numberLong": "7"}}'})
    {'mcc': 5411, 'card': {'id': 7}}
    """
    value_type = type(value)
    if depth > _MAX_DEPTH:
        return value
    if value_type is dict:
        if len(value) <= 2:
            try:
                if (unwrapped_value := _remove_wrapper(value, depth)) is not value:
                    return unwrapped_value
            except ValueError, TypeError, LookupError, OverflowError:
                pass  # It only resembles a wrapper.
        return _expand_members(value, depth)
    if value_type is list:
        return [expand_value(item, depth + 1) for item in value]
    if value_type is str and _JSON_TEXT_PATTERN.match(value):
        with suppress(ValueError, RecursionError):
            return expand_value(parse_json(value.encode()), depth + 1)
    return value


def decode_decimal(text: str, scale: int) -> int | float:
    """Decode a big-endian two's complement integer in base64. Raise ValueError if it is invalid.

    >>> decode_decimal("CEE=", 2), decode_decimal("/w==", 0)
    (21.13, -1)
    """
    if len(text) > _MAX_DECIMAL_LENGTH or abs(scale) > _MAX_DECIMAL_SCALE:
        raise ValueError("the decimal is too long")
    number = int.from_bytes(binascii.a2b_base64(text, strict_mode=True), signed=True)
    return number / 10**scale if scale > 0 else number * 10**-scale


def _expand_members(node: dict[str, Any], depth: int) -> dict[str, Any]:
    return {key: expand_value(child, depth + 1) for key, child in node.items()}


def _remove_wrapper(node: dict[str, Any], depth: int) -> Any:
    """Return `node` itself if it is no wrapper."""
    if len(node) == 2 and type(node.get("scale")) is int:
        # A decimal string, such as "1250", can be valid base64 too.
        if type(node["value"]) is str and not _INTEGER_PATTERN.fullmatch(node["value"]):
            return decode_decimal(node["value"], node["scale"])
    elif len(node) == 1:
        [(key, value)] = node.items()
        has_dynamodb_type = DYNAMODB_TYPES.get(key) is type(value)
        if key in _CONVERTERS and (has_dynamodb_type or key.startswith("$")):
            return _CONVERTERS[key](value)
        if has_dynamodb_type:
            is_map = key == "M"
            return _expand_members(value, depth) if is_map else expand_value(value, depth + 1)
    return node


def _parse_number(text: Any) -> int | float | None:
    if _INTEGER_PATTERN.fullmatch(str(text)):
        return int(text)
    return number if math.isfinite(number := float(text)) else None


def _format_date(value: Any) -> str:
    if type(value) is str:
        return value
    milliseconds = int(value["$numberLong"] if type(value) is dict else value)
    time = _EPOCH + timedelta(milliseconds=milliseconds)
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(["N", "$numberInt", "$numberLong"], _parse_number),
    **dict.fromkeys(["$numberDouble", "$numberDecimal"], _parse_number),
    **dict.fromkeys(["$oid", "$uuid", "$symbol"], str),
    **dict.fromkeys(["NULL", "$undefined"], lambda _: None),
    "NS": lambda texts: list(map(_parse_number, texts)),
    "$date": _format_date,
    "$timestamp": lambda value: _format_date(1000 * int(value["t"])),
    "$binary": lambda value: value["base64"],
}
