"""Interprets a JSON value as a number or a category, for both inference and decoding."""

import math
from typing import Any

import msgspec

Scalar = str | int | float | bool | None

# Larger magnitudes are treated as missing: sums of squares would overflow.
MAX_NUMBER_MAGNITUDE = 1e30
MAX_TEXT_LENGTH = 200
"""The maximum length of a category value and of a key."""


def is_supported_key(key: str) -> bool:
    """A msgspec Struct cannot match a key that needs JSON escaping."""
    return len(key) <= MAX_TEXT_LENGTH and key.isprintable() and not {'"', "\\"} & set(key)


def convert_to_float(value: Any) -> float | None:
    """Convert a number or a numeric string of any magnitude, as msgspec's lax decoding does."""
    if type(value) is not float:
        try:
            value = msgspec.convert(value, float, strict=False)
        except msgspec.ValidationError, OverflowError:
            return None
    return value


def parse_number(value: Any) -> float | None:
    """Return `value` as a float, or None unless its magnitude is below MAX_NUMBER_MAGNITUDE."""
    number = convert_to_float(value)
    return number if number is not None and math.fabs(number) < MAX_NUMBER_MAGNITUDE else None


def normalize_category(value: Any) -> str:
    """Return one canonical string for true and "TRUE", and for 5411, 5411.0 and "5411"."""
    if type(value) is float and value.is_integer():
        value = int(value)
    text = str(value)
    return text.lower() if text.lower() in ("true", "false") else text


def list_equivalent_values(text: str) -> list[Scalar]:
    """Return the JSON values that belong to the category `text`."""
    if text in ("true", "false"):
        return [text, text.title(), text.upper(), text == "true"]
    if text.removeprefix("-").isdecimal() and str(int(text)) == text:
        return [text, int(text)]
    number = parse_number(text)
    return [text, number] if number is not None and str(number) == text else [text]
