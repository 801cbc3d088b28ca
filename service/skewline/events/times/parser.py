"""Converts a batch of time values to seconds since 1970."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import repeat
from operator import sub
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from skewline.events.times.digit_dates import iter_digit_dates
from skewline.events.times.fixed_width import parse_fixed_width_times
from skewline.events.times.objects import parse_time_array, parse_time_object
from skewline.events.times.text import DateOrder, parse_common_spelling, parse_with_pattern
from skewline.messages.aggregates import MAX_TIME
from skewline.settings.time_format import TIME_UNITS

type Seconds = NDArray[np.float64]

MAX_TIME_TEXT_LENGTH = 100
_MAX_JSON_TEXT_LENGTH = 10_000
_PARSE_ERRORS = (ValueError, TypeError, KeyError, OverflowError, RecursionError)
_UNIT_STEP_COUNT = 3
"""From nanoseconds to seconds."""
_COMPACT_PATTERNS = {12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
"""By digit count. Eight digits may be seconds, so only a whole column shows that they are dates."""
_DOTNET_DATE_PATTERN = re.compile(r"/Date\((-?\d+)(?:[-+]\d{4})?\)/")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def join_time_fields(columns: Sequence[Sequence[Any]]) -> Sequence[Any]:
    """Return one value for each event. Several fields are joined with spaces.

    >>> join_time_fields([[2027, 2027], [1.0, None], [31, 31], ["09:30", "09:30"]])
    ['2027 1 31 09:30', None]
    """
    if len(columns) == 1:
        return columns[0]
    rows = zip(*map(_format_parts, columns), strict=True)
    return [" ".join(parts) if all(parts) else None for parts in rows]


def _format_parts(values: Sequence[Any]) -> Sequence[Any]:
    value_types = set(map(type, values))
    if value_types == {str} and "[" not in "".join(values):
        return values
    return list(map(str if value_types == {int} else _format_part, values))


def _format_part(value: Any) -> str | None:
    """An array is Jackson's LocalDate, or its LocalTime."""
    if type(value) is str and value.startswith("[") and len(value) <= MAX_TIME_TEXT_LENGTH:
        with suppress(msgspec.MsgspecError):
            value = msgspec.json.decode(value)
    if type(value) is list and set(map(type, value)) == {int}:
        return ("-" if value[0] > 24 else ":").join(f"{part:02}" for part in value[:3])
    if type(value) is float and value.is_integer():
        value = int(value)
    return str(value) if type(value) in (str, int, float) else None


def parse_seconds(
    values: Sequence[Any], time_format: str | None = None, date_order: DateOrder = None
) -> Seconds:
    """Return NaN for a value that is no time. A value's result does not depend on the others.

    Only a caller that checks a whole column has a `date_order`. Without one, a value with two
    readings, such as 27-01-31 or 2027013109, is NaN too.

    >>> parse_seconds(["1970-01-02T01:00+01:00", [1970, 1, 2], 1.8e12, "soon"]).tolist()
    [86400.0, 86400.0, 1800000000.0, nan]
    >>> parse_seconds([2, "1.5"], "hours").tolist()
    [7200.0, 5400.0]
    """
    value_types = set(map(type, values))
    if time_format is None or time_format in TIME_UNITS:
        with suppress(*_PARSE_ERRORS):
            if value_types <= {int, float, str, type(None)}:
                return convert_numbers(np.array(values, float), time_format, date_order)
    if time_format is None and value_types == {str}:
        with suppress(*_PARSE_ERRORS):
            seconds = _parse_iso_times(values)
            return np.where(np.abs(seconds) <= MAX_TIME, seconds, np.nan)
    # The higher the event rate, the more often a text recurs.
    distinct_values = list(dict.fromkeys(values)) if value_types == {str} else values
    seconds = _parse_values(distinct_values, time_format, date_order)
    if len(seconds) == len(values):
        return seconds
    seconds_by_value = dict(zip(distinct_values, seconds.tolist(), strict=True))
    return np.fromiter(map(seconds_by_value.__getitem__, values), float, len(values))


def convert_numbers(numbers: Seconds, unit_name: str | None, date_order: DateOrder) -> Seconds:
    """Without `unit_name`, each number's magnitude selects its unit."""
    seconds = np.where(np.isfinite(numbers), numbers, np.nan)
    if unit_name:
        unit = TIME_UNITS[unit_name]
        with np.errstate(over="ignore"):
            # A fraction of a day has a rounding error of up to a microsecond.
            decimal_count = 3 if unit.seconds > 1 else 6
            seconds = np.round((seconds - unit.epoch) * unit.seconds, decimal_count)
    else:
        _convert_unitless_numbers(seconds, rejects_digit_dates=date_order is None)
    return np.where(np.abs(seconds) <= MAX_TIME, seconds, np.nan)


def _convert_unitless_numbers(numbers: Seconds, *, rejects_digit_dates: bool) -> None:
    """Convert `numbers` to seconds in place."""
    low = float(np.fmin.reduce(numbers, initial=np.inf))
    high = float(np.fmax.reduce(numbers, initial=-np.inf))
    seconds_by_row = {}
    for digit_count, pattern in _COMPACT_PATTERNS.items():
        century = 10 ** (digit_count - 2)
        if low < 21 * century and high >= 19 * century:
            is_in_range = (numbers >= 19 * century) & (numbers < 21 * century)
            for row in np.flatnonzero(is_in_range).tolist():
                with suppress(ValueError):
                    seconds_by_row[row] = parse_with_pattern(f"{numbers[row]:.0f}", pattern)
    for _, mask in iter_digit_dates(numbers, low, high) if rejects_digit_dates else ():
        numbers[mask] = np.nan
    if high > MAX_TIME:
        numbers[list(seconds_by_row)] = list(seconds_by_row.values())
        for _ in range(_UNIT_STEP_COUNT):
            np.divide(numbers, 1000, out=numbers, where=numbers > MAX_TIME)


def _parse_iso_times(texts: Sequence[str]) -> Seconds:
    """Raise TypeError if only some of `texts` have an offset."""
    if (seconds := parse_fixed_width_times(texts)) is not None:
        return seconds
    if any(map(str.isdigit, texts)):
        raise ValueError("a number is among the texts")
    datetimes = list(map(datetime.fromisoformat, texts))
    epoch = _EPOCH if datetimes[0].tzinfo else _EPOCH.replace(tzinfo=None)
    durations = map(sub, datetimes, repeat(epoch))
    return np.fromiter(map(timedelta.total_seconds, durations), float, len(texts))


def _parse_values(values: Sequence[Any], time_format: str | None, date_order: DateOrder) -> Seconds:
    has_pattern = time_format is not None and time_format not in TIME_UNITS
    seconds, numbers = np.full((2, len(values)), np.nan)
    for row, value in enumerate(values):
        try:
            if time_format and has_pattern:
                seconds[row] = parse_with_pattern(_limit_length(_format_part(value)), time_format)
            elif not math.isnan(number := _parse_number(value)):
                numbers[row] = number
            elif not time_format:
                seconds[row] = _parse_value(value, date_order)
        except _PARSE_ERRORS:
            continue
    seconds[~(np.abs(seconds) <= MAX_TIME)] = np.nan
    if has_pattern:
        return seconds
    return np.fmax(seconds, convert_numbers(numbers, time_format, date_order))


def _parse_number(value: Any) -> float:
    if type(value) in (int, float) or (type(value) is str and ":" not in value):
        with suppress(ValueError):
            return float(value)
    return math.nan


def _parse_value(value: Any, date_order: DateOrder) -> float:
    if type(value) is str and value.startswith(("[", "{")) and len(value) <= _MAX_JSON_TEXT_LENGTH:
        value = msgspec.json.decode(value)
    if type(value) is list:
        return parse_time_array(value)
    if type(value) is dict:
        if type(value.get("$date")) is not str:
            return parse_time_object(value)
        value = value["$date"]
    if match := _DOTNET_DATE_PATTERN.fullmatch(_limit_length(value)):
        return int(match[1]) / 1000
    return parse_common_spelling(value, date_order)


def _limit_length(text: str | None) -> str:
    if type(text) is not str or len(text) > MAX_TIME_TEXT_LENGTH:
        raise ValueError(f"expected a text of at most {MAX_TIME_TEXT_LENGTH} characters")
    return text
