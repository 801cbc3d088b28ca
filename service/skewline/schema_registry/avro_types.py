"""Converts Avro's logical types, and the types that Debezium marks with `connect.name`."""

import struct
import uuid
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from skewline.schema_registry.codegen import convert_to_dict
from skewline.schema_registry.values import (
    LOCAL_EPOCH,
    convert_date,
    convert_decimal,
    convert_time,
    convert_timestamp,
    read_varint,
)

type ValueConverter = Callable[[Any], Any]

LOGICAL_TYPE_KEY = "skewline.logicalType"
"""The name of the attribute `logicalType` in a parsed schema."""


def _convert_big_decimal(data: bytes) -> Decimal:
    size, offset = read_varint(data, 0)
    return convert_decimal(data[offset : offset + size], read_varint(data, offset + size)[0])


def _convert_variable_scale_decimal(record: Any) -> Decimal:
    fields = convert_to_dict(record)
    return convert_decimal(fields["value"], fields["scale"])


def _convert_duration(data: bytes) -> str:
    months, days, milliseconds = struct.unpack("<III", data)
    return f"P{months}M{days}DT{Decimal(milliseconds) / 1000}S"


_CONVERTERS: dict[tuple[str, str | None], ValueConverter] = {
    ("int", "date"): convert_date,
    ("int", "time-millis"): lambda count: convert_time(count * 1000),
    ("long", "time-micros"): convert_time,
    ("long", "time-nanos"): lambda count: convert_time(count // 1000),
    ("long", "timestamp-millis"): lambda count: convert_timestamp(count * 1000),
    ("long", "timestamp-micros"): convert_timestamp,
    ("long", "timestamp-nanos"): lambda count: convert_timestamp(count // 1000),
    ("long", "local-timestamp-millis"): lambda count: convert_timestamp(count * 1000, LOCAL_EPOCH),
    ("long", "local-timestamp-micros"): lambda count: convert_timestamp(count, LOCAL_EPOCH),
    ("long", "local-timestamp-nanos"): lambda count: convert_timestamp(count // 1000, LOCAL_EPOCH),
    ("bytes", "big-decimal"): _convert_big_decimal,
    ("fixed", "uuid"): lambda data: uuid.UUID(bytes=data),
    ("fixed", "duration"): _convert_duration,
    ("record", "variable-scale-decimal"): _convert_variable_scale_decimal,
}
_LOGICAL_TYPES_BY_CONNECT_NAME = {
    "io.debezium.time.Date": "date",
    "io.debezium.time.Time": "time-millis",
    "io.debezium.time.MicroTime": "time-micros",
    "io.debezium.time.NanoTime": "time-nanos",
    "io.debezium.time.Timestamp": "timestamp-millis",
    "io.debezium.time.MicroTimestamp": "timestamp-micros",
    "io.debezium.time.NanoTimestamp": "timestamp-nanos",
    "io.debezium.data.VariableScaleDecimal": "variable-scale-decimal",
}


def find_value_converter(schema: dict[str, Any]) -> ValueConverter | None:
    """Return None if the value stays as it is read. Avro ignores an unknown logical type."""
    connect_name = schema.get("connect.name", schema.get("name", ""))
    logical_type = schema.get(LOGICAL_TYPE_KEY, _LOGICAL_TYPES_BY_CONNECT_NAME.get(connect_name))
    if logical_type == "decimal" and schema["type"] in ("bytes", "fixed"):
        scale = int(schema.get("scale", 0))
        return lambda data: convert_decimal(data, scale)
    return _CONVERTERS.get((schema["type"], logical_type))
