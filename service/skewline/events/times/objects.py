"""Parses the arrays and objects that serializers write for a time."""

from datetime import UTC, datetime
from typing import Any

_EPOCH_KEYS = {
    "epochSecond": "nano",
    "epochSeconds": "nanosecondsOfSecond",
    "seconds": "nanos",
    "_seconds": "_nanoseconds",
    "secs_since_epoch": "nanos_since_epoch",
}
"""Jackson, Kotlin, Gson and Protobuf, Firestore, and Serde."""
_MILLISECOND_KEYS = ("millis", "iMillis", "$date", "$numberLong")
_MAX_ARRAY_LENGTH = 7


def parse_time_array(parts: list[Any]) -> float:
    """Jackson omits trailing zeros from year, month, day, hour, minute, second and nanosecond.

    >>> parse_time_array([1970, 1, 1, 0, 1, 2, 500_000_000])
    62.5
    """
    if len(parts) > _MAX_ARRAY_LENGTH or set(map(type, parts)) != {int}:
        raise ValueError(f"expected 3 to {_MAX_ARRAY_LENGTH} integers")
    time = datetime(*parts[:6], tzinfo=UTC)  # type: ignore[misc]
    return time.timestamp() + _convert_nanoseconds(sum(parts[6:]))


def parse_time_object(members: dict[str, Any]) -> float:
    """Return seconds since 1970, or raise KeyError, TypeError or ValueError.

    >>> parse_time_object({"date": {"year": 1970, "month": 1, "day": 2}, "time": {"hour": 1}})
    90000.0
    """
    for seconds_key, nanoseconds_key in _EPOCH_KEYS.items():
        if seconds_key in members:
            nanoseconds = members.get(nanoseconds_key) or members.get("nanoseconds") or 0
            return float(members[seconds_key]) + _convert_nanoseconds(nanoseconds)
    for key in _MILLISECOND_KEYS:
        if key in members:
            value = members[key]
            return parse_time_object(value) if type(value) is dict else float(value) / 1000
    # Gson nests the fields of java.time. Without its java.time module, Jackson writes the getters.
    parts = members | members.get("dateTime", {})
    parts |= parts.get("date", {}) | parts.get("time", {})
    # java.util.Calendar counts months from 0.
    month = parts.get("monthValue") or parts["month"] + ("hourOfDay" in parts)
    date = [parts["year"], month, parts.get("dayOfMonth") or parts["day"]]
    clock = [parts.get("hourOfDay") or parts.get("hour", 0)]
    clock += [parts.get(key, 0) for key in ("minute", "second", "nano")]
    offset_seconds = ({"totalSeconds": 0} | parts.get("offset", {}))["totalSeconds"]
    return parse_time_array(date + clock) - float(offset_seconds)


def _convert_nanoseconds(nanoseconds: Any) -> float:
    """Truncate to microseconds, as `datetime` does with text."""
    return int(nanoseconds) // 1000 / 1e6
