"""The value types that Avro and Protobuf share, in the form that `encode_json` should write."""

import math
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import msgspec

from skewline.schema_registry.errors import PayloadError

MAX_DECIMAL_BYTES = 128
MAX_DECIMAL_SCALE = 1000
UTC_EPOCH, LOCAL_EPOCH = datetime(1970, 1, 1, tzinfo=UTC), datetime(1970, 1, 1)

_FLOAT_GRIDS = {
    2.0 ** (exponent - 53): (
        10.0 ** math.floor((24 - exponent) * math.log10(2)),
        2.0 ** (exponent - 25),
    )
    for exponent in range(-39, 24)
}
"""By a double's ULP: 1 / the finest decimal step above the float's ULP, and half that ULP."""

encode_json = msgspec.json.Encoder(decimal_format="number").encode
"""Writes bytes as base64, times as ISO 8601, and NaN and infinities as null."""


def read_varint(data: bytes, offset: int) -> tuple[int, int]:
    """Return the zigzag-encoded integer at `offset`, and the offset after it.

    >>> read_varint(bytes([0x81, 0x01]), 0)
    (-65, 2)
    """
    number = shift = 0
    while (byte := data[offset]) > 0x7F:
        number |= (byte & 0x7F) << shift
        shift += 7
        offset += 1
        if shift > 63:
            raise PayloadError("an integer exceeds 10 bytes")
    number |= byte << shift
    return (number >> 1) ^ -(number & 1), offset + 1


def shorten_float(number: float) -> float:
    """Return the shortest decimal number that rounds to the same 32-bit float.

    A number below 1e-12 or above 2**23 is returned as is. numpy's `str` is three times slower.

    >>> shorten_float(12.989999771118164)
    12.99
    """
    if (grid := _FLOAT_GRIDS.get(math.ulp(number))) is None:
        return number
    scale, tolerance = grid
    rounded_number = math.floor(number * scale + 0.5) / scale
    if abs(rounded_number - number) < tolerance:
        return rounded_number
    scale *= 10.0
    return math.floor(number * scale + 0.5) / scale


def convert_decimal(unscaled_bytes: bytes, scale: int) -> Decimal:
    """`unscaled_bytes` is a big-endian two's complement integer."""
    if len(unscaled_bytes) > MAX_DECIMAL_BYTES or abs(scale) > MAX_DECIMAL_SCALE:
        raise PayloadError(
            f"a decimal exceeds {MAX_DECIMAL_BYTES} bytes or a scale of {MAX_DECIMAL_SCALE}"
        )
    return Decimal(f"{int.from_bytes(unscaled_bytes, signed=True)}E{-scale}")


def convert_timestamp(microseconds: int, epoch: datetime = UTC_EPOCH) -> datetime | None:
    """Return None outside the years 1 to 9999, where databases put their `infinity`."""
    try:
        return epoch + timedelta(0, 0, microseconds)
    except OverflowError:
        return None


def convert_date(days: int) -> date | None:
    timestamp = convert_timestamp(days * 86_400_000_000)
    return timestamp.date() if timestamp else None


def convert_time(microseconds: int) -> time | None:
    timestamp = convert_timestamp(microseconds)
    return timestamp.time() if timestamp else None
