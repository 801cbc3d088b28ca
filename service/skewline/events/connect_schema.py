"""Decodes the decimals of a Kafka Connect payload, whose scales only its schema has."""

from contextlib import suppress
from functools import lru_cache
from typing import Any

from skewline.events.parsing import parse_json
from skewline.events.typed_values import decode_decimal

type DecimalScales = int | dict[str | None, DecimalScales]
"""A decimal's scale, or the scales in an object by key. None stands for every item or value."""

_DECIMAL_NAME = "org.apache.kafka.connect.data.Decimal"
_MAX_CACHED_SCHEMA_BYTES = 2**18


def find_decimal_scales(schema_json: bytes) -> DecimalScales:
    is_cached = len(schema_json) <= _MAX_CACHED_SCHEMA_BYTES
    return (_parse_cached_schema if is_cached else _parse_schema)(schema_json)


def decode_decimals(value: Any, scales: DecimalScales) -> Any:
    """Convert `value` in place. A decimal that is already a number, or is invalid, stays."""
    if isinstance(scales, int):
        # `suppress` would cost more than the decoding.
        try:
            return decode_decimal(value, scales)
        except ValueError, TypeError, OverflowError:
            return value
    if None in scales and type(value) in (list, dict):
        for key in value if type(value) is dict else range(len(value)):
            value[key] = decode_decimals(value[key], scales[None])
    elif type(value) is dict:
        for key in scales.keys() & value.keys():
            value[key] = decode_decimals(value[key], scales[key])
    return value


def _parse_schema(schema_json: bytes) -> DecimalScales:
    with suppress(ValueError, RecursionError):
        return _collect_scales(parse_json(schema_json))
    return {}


_parse_cached_schema = lru_cache(64)(_parse_schema)


def _collect_scales(schema: Any) -> DecimalScales:
    with suppress(ValueError, TypeError, LookupError, AttributeError):
        if schema.get("name") == _DECIMAL_NAME:
            return int(schema["parameters"]["scale"])
        children = {field["field"]: field for field in schema.get("fields", ())}
        children = children or {None: schema.get("items") or schema["values"]}
        scales = {key: _collect_scales(child) for key, child in children.items()}
        return {key: scale for key, scale in scales.items() if scale != {}}
    return {}
