"""Parses a time that is text: in a common spelling, or by a strptime pattern."""

import re
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from functools import lru_cache
from typing import Literal

from skewline.events.times.zones import ZONE_REGEX, parse_zone

type DateOrder = Literal["day", "month"] | None
"""What comes first in 01/02/2027. With None, a date is valid only if it has a single reading."""

NUMERIC_DATE_REGEX = r"\b\d\d?[-/. ]+\d\d?[-/., ]+\d\d"
"""Matches every date that `DateOrder` applies to."""
DIRECTIVE_WIDTHS = {"Y": 4, "j": 3, **dict.fromkeys("ymdHIMS", 2)}
_TIME_PATTERN = re.compile(
    r"(?:(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<date>\d{8}|[^\W_]+[-/. ]+[^\W_]+(?:[-/., ]+\d{2,4}|(?<=\d)[-/. ]\d)??)"
    r"(?:(?:[Tt]|,? | at |(?<=/\d{4}):)"
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r"(?: ?(?P<meridiem>[AaPp])\.?[Mm]\.?)?"
    rf"(?:z|[ \[]?(?P<zone>{ZONE_REGEX})\]?)?"
    # Java's Date.toString() ends with the year. Others repeat the zone after its offset.
    r"(?: (?P<year>\d{4})|(?(zone)(?:\[[-+:\w/]+\]| \([^()]+\)| [A-Z]{3,5}| [-+]\d+)))?)?",
    re.ASCII,
)
_DATE_PARTS_PATTERN = re.compile(r"\d{4}(?: \d\d?){3,5}", re.ASCII)
_DATE_AND_HOUR_PATTERN = re.compile(r"\S+[-/.]\S+[-/.]\S+ \d\d?", re.ASCII)
_MIDNIGHT_BEFORE_TIME_PATTERN = re.compile(r"[T ]00:00:00(?:\.0+)?Z?(?= \d\d?:\d\d)")
"""A database exports a date column as its midnight, and a column with the time of day follows."""
_DATE_FORMATS = ["%Y-%m-%d", "%d-%b-%Y", "%b-%d-%Y", "%Y-%b-%d", "%d-%b-%y", "%b-%d-%y"]
_DATE_FORMATS_BY_ORDER = {"day": ["%d-%m-%Y", "%d-%m-%y"], "month": ["%m-%d-%Y", "%m-%d-%y"]}
_EXTRA_FRACTION_PATTERN = re.compile(r"(?<=[.,:]\d{6})\d{1,3}")
_NUMERIC_FORMAT_PATTERN = re.compile(rf"(?:%[{''.join(DIRECTIVE_WIDTHS)}]){{2,}}")
_ZONE_PATTERN = re.compile(rf"(?<![A-Za-z])(?=[A-Z])(?:{ZONE_REGEX})", re.ASCII)


def convert_to_epoch_seconds(time: datetime, zone: tzinfo = UTC) -> float:
    """`zone` applies if `time` has none."""
    return (time if time.tzinfo else time.replace(tzinfo=zone)).timestamp()


def parse_common_spelling(text: str, date_order: DateOrder) -> float:
    """Return seconds since 1970, or raise ValueError.

    >>> parse_common_spelling("Thu Jan 01 02:00:00 CET 1970", None)
    3600.0
    """
    # Java writes a narrow no-break space before AM and PM.
    text = " ".join(text.split())
    if match := _TIME_PATTERN.fullmatch(text):
        with suppress(ValueError):
            return _convert_match(match, date_order)
    if _DATE_PARTS_PATTERN.fullmatch(text):
        return datetime(*map(int, text.split()), tzinfo=UTC).timestamp()  # type: ignore[misc, arg-type]
    if _DATE_AND_HOUR_PATTERN.fullmatch(text):
        return parse_common_spelling(f"{text}:00", date_order)
    if match := _MIDNIGHT_BEFORE_TIME_PATTERN.search(text):
        return parse_common_spelling(text[: match.start()] + text[match.end() :], date_order)
    return convert_to_epoch_seconds(datetime.fromisoformat(text))


def _convert_match(match: re.Match[str], date_order: DateOrder) -> float:
    date_text, hour_text, minute, second_text, meridiem, zone_text, year = match.groups()
    date = _parse_date(f"{date_text} {year}" if year else date_text, date_order)
    zone = parse_zone(zone_text) if zone_text else UTC
    hour, seconds = int(hour_text or 0), float((second_text or "0").replace(",", "."))
    if not date or not zone or seconds >= 61 or (meridiem and hour > 12):
        raise ValueError("the date, the clock time or the zone is invalid")
    if meridiem:
        hour = hour % 12 + 12 * (meridiem in "Pp")
    time = datetime(date.year, date.month, date.day, hour, int(minute or 0), tzinfo=zone)
    return time.timestamp() + round(seconds, 6)


@lru_cache(2**14)
def _parse_date(text: str, date_order: DateOrder) -> datetime | None:
    if text.isdigit():
        text = f"{text[:4]}-{text[4:6]}-{text[6:]}"
    text = re.sub(r"(?<=\d)(?:st|nd|rd|th)|(?<=[A-Za-z]{3})[A-Za-z]+", "", text)
    text = re.sub(r"[-/., ]+", "-", text)
    formats = list(_DATE_FORMATS)
    for order, order_formats in _DATE_FORMATS_BY_ORDER.items():
        formats += order_formats if date_order in (None, order) else []
    dates = _parse_dates(text, formats)
    if dates and date_order is None:
        # 27-01-31 can also start with the year.
        dates |= _parse_dates(text, ["%y-%m-%d"])
    return dates.pop() if len(dates) == 1 else None


def _parse_dates(text: str, formats: list[str]) -> set[datetime]:
    dates = set()
    for date_format in formats:
        with suppress(ValueError):
            dates.add(datetime.strptime(text, date_format))
    return dates


def parse_with_pattern(text: str, pattern: str) -> float:
    """Return seconds since 1970, or raise ValueError.

    Unlike strptime's own, %Z applies the zone's offset, and %f reads nanoseconds.

    >>> parse_with_pattern("10170 30 PST", "%d%m%y %H%M %Z")
    30600.0
    """
    text, zone = text.strip(), parse_zone("UTC")
    if "%Z" in pattern:
        matches = list(_ZONE_PATTERN.finditer(text))
        zone = parse_zone(matches[-1][0]) if matches else None
        if zone:
            text = f"{text[: matches[-1].start()]}UTC{text[matches[-1].end() :]}"
            pattern = pattern.replace("%Z", "UTC")
    if not zone:
        raise ValueError("the time zone is missing or unknown")
    if "%f" in pattern:
        text = _EXTRA_FRACTION_PATTERN.sub("", text)
    widths = _list_digit_counts(pattern)
    if any(widths) and len(words := text.split()) == len(widths):
        # 01:23:45 stored as an integer is 12345, which strptime would read as 12:34:05.
        text = " ".join(map(str.zfill, words, widths, strict=True))
    return convert_to_epoch_seconds(datetime.strptime(text, pattern), zone)


@lru_cache(64)
def _list_digit_counts(pattern: str) -> list[int]:
    """Return the width of each word of `pattern` that is a run of numeric directives, else 0."""
    return [
        sum(map(DIRECTIVE_WIDTHS.__getitem__, word[1::2]))
        if _NUMERIC_FORMAT_PATTERN.fullmatch(word)
        else 0
        for word in pattern.split()
    ]
