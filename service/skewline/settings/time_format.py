"""The values of --time-format: a unit, or a strptime pattern."""

import re
from datetime import UTC, datetime
from typing import NamedTuple

from skewline.settings.values import DAY_SECONDS


class TimeUnit(NamedTuple):
    seconds: float
    epoch: float = 0
    """The value that means 1 January 1970."""


TIME_UNITS = {
    "nanoseconds": TimeUnit(1e-9),
    "microseconds": TimeUnit(1e-6),
    "milliseconds": TimeUnit(1e-3),
    "seconds": TimeUnit(1),
    "minutes": TimeUnit(60),
    "hours": TimeUnit(3600),
    "days": TimeUnit(DAY_SECONDS),
    "weeks": TimeUnit(7 * DAY_SECONDS),
    "spreadsheet": TimeUnit(DAY_SECONDS, epoch=25_569),
}
_UNITS_BY_ALIAS = {unit.removesuffix("s"): unit for unit in TIME_UNITS} | {
    **{"ns": "nanoseconds", "us": "microseconds", "ms": "milliseconds", "s": "seconds"},
    **{"%s": "seconds", "min": "minutes", "h": "hours", "d": "days"},
    **dict.fromkeys(["excel", "serial"], "spreadsheet"),
}
_EXPANDED_DIRECTIVES = {"F": "%Y-%m-%d", "T": "%H:%M:%S", "R": "%H:%M", "D": "%m/%d/%y"}
_MAX_PATTERN_LENGTH = 200
_EXAMPLE_TIME = datetime(2027, 1, 31, 9, 30, tzinfo=UTC)
_EXAMPLE_PATTERN = "'%d/%m/%Y %H:%M'"


def normalize_time_format(text: str) -> str:
    """Return a key of TIME_UNITS, or a pattern that `datetime.strptime` accepts.

    >>> normalize_time_format("Excel"), normalize_time_format("%-d.%-m.%Y %T")
    ('spreadsheet', '%d.%m.%Y %H:%M:%S')
    """
    name = text.strip() if "%" in text else text.strip().lower()
    if (unit := _UNITS_BY_ALIAS.get(name, name)) in TIME_UNITS:
        return unit
    if "%" not in text or len(text) > _MAX_PATTERN_LENGTH:
        raise ValueError(
            f"expected a strptime pattern of at most {_MAX_PATTERN_LENGTH} characters, such as "
            f"{_EXAMPLE_PATTERN}, or one of the units {', '.join(TIME_UNITS)}"
        )
    pattern = re.sub(r"%[-:]?(.)", lambda m: _EXPANDED_DIRECTIVES.get(m[1], f"%{m[1]}"), name)
    if not set(re.findall(r"%(.)", pattern)) & set("YyGcx"):
        raise ValueError(
            f"the pattern has no year (%Y or %y); expected one such as {_EXAMPLE_PATTERN}. "
            "If the date is in another field, name both: --time Date,Time"
        )
    try:
        datetime.strptime(_EXAMPLE_TIME.strftime(pattern), pattern.replace("%Z", "UTC"))
        if {"%Z", "%z"} <= set(re.findall(r"%.", pattern)):
            raise ValueError("it has both %Z and %z")
    except (ValueError, re.PatternError) as error:
        raise ValueError(f"the pattern is invalid: {error}") from None
    return pattern
