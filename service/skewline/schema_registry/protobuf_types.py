"""Converts Protobuf's well-known and common message types to plain values."""

from collections.abc import Callable
from datetime import date, time
from decimal import Decimal
from operator import attrgetter
from typing import Any

from skewline.schema_registry.values import convert_decimal, convert_timestamp, shorten_float

_WRAPPED_TYPES = ("Double", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")


def _add_nanos(units: int, nanos: int) -> Decimal:
    """
    >>> str(_add_nanos(-12, -500_000_000)), str(_add_nanos(100, 0))
    ('-12.5', '100')
    """
    return Decimal(units * 10**9 + nanos) / 10**9


def _convert_struct(message: Any) -> dict[str, Any]:
    return {key: _convert_value(message.fields[key]) for key in sorted(message.fields)}


def _convert_list(message: Any) -> list[Any]:
    return list(map(_convert_value, message.values))


def _convert_value(message: Any) -> Any:
    match message.WhichOneof("kind"):
        case None | "null_value":
            return None
        case "struct_value":
            return _convert_struct(message.struct_value)
        case "list_value":
            return _convert_list(message.list_value)
        case "number_value":
            # A Struct stores integers as doubles. Codes and ids must not gain a fraction.
            number = message.number_value
            return int(number) if abs(number) < 2**63 and number.is_integer() else number
        case field_name:
            return getattr(message, field_name)


def _convert_date(message: Any) -> date | dict[str, int]:
    try:
        return date(message.year, message.month, message.day)
    except ValueError:
        # A part may be 0, as in a card's expiry date.
        return {"year": message.year, "month": message.month, "day": message.day}


def _convert_time_of_day(message: Any) -> time:
    # The type allows 24:00:00 and leap seconds.
    seconds = min(message.seconds, 59)
    return time(message.hours % 24, message.minutes, seconds, message.nanos // 1000)


def _convert_decimal_text(message: Any) -> Decimal | None:
    number = Decimal(message.value or 0)
    return number if number.is_finite() else None


CONVERTERS_BY_TYPE_NAME: dict[str, Callable[[Any], Any]] = {
    **{f"google.protobuf.{name}Value": attrgetter("value") for name in _WRAPPED_TYPES},
    "google.protobuf.FloatValue": lambda message: shorten_float(message.value),
    "google.protobuf.Timestamp": lambda message: convert_timestamp(
        message.seconds * 10**6 + message.nanos // 1000
    ),
    "google.protobuf.Duration": lambda message: _add_nanos(message.seconds, message.nanos),
    "google.protobuf.Struct": _convert_struct,
    "google.protobuf.ListValue": _convert_list,
    "google.protobuf.Value": _convert_value,
    "google.type.Date": _convert_date,
    "google.type.TimeOfDay": _convert_time_of_day,
    "google.type.Decimal": _convert_decimal_text,
    "google.type.Money": lambda message: {
        "currency_code": message.currency_code,
        "amount": _add_nanos(message.units, message.nanos),
    },
    "confluent.type.Decimal": lambda message: convert_decimal(message.value, message.scale),
}
