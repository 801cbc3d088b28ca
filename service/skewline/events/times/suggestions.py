"""Finds the --time-format that reads given values, for errors and warnings."""

import calendar
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from skewline.events.times.digit_dates import COMPACT_DATE_PATTERN, iter_digit_dates
from skewline.events.times.parser import MAX_TIME_TEXT_LENGTH, Seconds, parse_seconds
from skewline.events.times.text import DIRECTIVE_WIDTHS
from skewline.events.times.zones import ZONE_REGEX
from skewline.settings.time_format import normalize_time_format

_DATE_ORDERS = ("Ymd", "dmY", "mdY", "dmy", "mdy", "ymd")
_MAX_PATTERN_COUNT = 2
_MAX_PLAUSIBLE_SECONDS = 4.2e9
"""About the year 2100."""
_SHORT_DATE_PATTERN = re.compile(r"\s*(\d\d)[-/. ]+\d\d?[-/., ]+(\d\d)(?!\d)")
_MIN_DAY_COUNT = 4
_WORDS_BY_DIRECTIVE: dict[str, Sequence[str]] = {
    "%B": calendar.month_name[1:],
    "%b": calendar.month_abbr[1:],
    "%A": calendar.day_name[:],
    "%a": calendar.day_abbr[:],
    "%p": ("AM", "PM"),
}
_DIRECTIVES_BY_WORD = {
    word.lower(): directive for directive, words in _WORDS_BY_DIRECTIVE.items() for word in words
}
_TOKEN_PATTERN = re.compile(
    r"(?P<clock>(?<!\d)\d\d?:\d\d(?P<second>:\d\d(?:(?P<point>[.,])\d+)?)?)"
    r"(?:(?P<space> ?)(?P<offset>[-+]\d\d:?\d\d))?"
    rf"|(?P<zone>(?=[A-Z])(?:{ZONE_REGEX}))|(?P<word>[A-Za-z]+)|(?P<digits>\d+)|%",
    re.ASCII,
)
_LITERAL_WORD_PATTERN = re.compile(r"[A-Za-z]|at|[A-Z]{1,4}T")
"""A pattern is logged, so it may not repeat other text of an event."""
_UNITS_BY_NAME_WORD = {
    **dict.fromkeys(["step", "steps", "hour", "hours", "hr", "hrs"], "hours"),
    **dict.fromkeys(["day", "days", "date"], "days"),
    **dict.fromkeys(["minute", "minutes", "min", "mins"], "minutes"),
    **dict.fromkeys(["week", "weeks"], "weeks"),
    **dict.fromkeys(["ms", "millis", "milliseconds"], "milliseconds"),
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], "seconds"),
}
_MAX_COUNTS_BY_UNIT = {"milliseconds": 1e8, "minutes": 5e7, "hours": 8e5, "days": 3e4, "weeks": 4e3}
"""A larger number is taken as seconds, whatever its name says."""
_MIN_SERIAL_DATE, _MAX_SERIAL_DATE, _MAX_SERIAL_DAY_COUNT = 36_526, 54_789, 3660
"""The years 2000 to 2050 in days since 1900, and ten years."""


def suggest_patterns(values: Sequence[Any]) -> list[str]:
    """Return the patterns that read all of `values`. Two mean that the date order is ambiguous.

    >>> suggest_patterns(["16:07:04 Feb 28, 2026 PST"])
    ['%H:%M:%S %b %d, %Y %Z']
    """
    patterns_by_result: dict[bytes, str] = {}
    # "May" is both a full and an abbreviated name, so the first value may not suffice.
    for value in dict.fromkeys(map(str, [*values[:1], *values[-1:]])):
        for date_order in _DATE_ORDERS if len(value) <= MAX_TIME_TEXT_LENGTH else ():
            try:
                pattern = normalize_time_format(_build_pattern(value, date_order))
            except ValueError:
                continue
            seconds = parse_seconds(values, pattern)
            if ((seconds >= 0) & (seconds < _MAX_PLAUSIBLE_SECONDS)).all():
                patterns_by_result.setdefault(seconds.tobytes(), pattern)
    return list(patterns_by_result.values())[:_MAX_PATTERN_COUNT]


def _build_pattern(text: str, date_order: str) -> str:
    """Assign the numbers of `text` to the directives of `date_order`, and then to a clock time."""
    tokens = list(_TOKEN_PATTERN.finditer(text))
    words = {_DIRECTIVES_BY_WORD.get(token[0].lower()) for token in tokens}
    hour = "I" if "%p" in words else "H"
    directives = list(date_order.replace("m", "") if words & {"%b", "%B"} else date_order)
    directives += [] if any(token["clock"] for token in tokens) else [hour, *"MSf"]

    def replace_token(token: re.Match[str]) -> str:
        if token["clock"]:
            second = ":%S" * bool(token["second"]) + (f"{token['point']}%f" * bool(token["point"]))
            return f"%{hour}:%M{second}" + (f"{token['space']}%z" if token["offset"] else "")
        if token["digits"]:
            pattern, digit_count = "", len(token[0])
            while digit_count > 0 and directives:
                digit_count -= DIRECTIVE_WIDTHS.get(directive := directives.pop(0), digit_count)
                pattern += f"%{directive}"
            return pattern
        if token["zone"]:
            return "%Z"
        is_literal = _LITERAL_WORD_PATTERN.fullmatch(token[0])
        return _DIRECTIVES_BY_WORD.get(token[0].lower(), token[0] if is_literal else "")

    return _TOKEN_PATTERN.sub(replace_token, text.strip())


def find_digit_patterns(texts: Sequence[str]) -> list[str]:
    """Return the patterns of `texts` if all are dates that would be read as numbers since 1970.

    >>> find_digit_patterns(["2027013109", "2027013110"])
    ['%Y%m%d%H']
    """
    if not texts or not all(re.fullmatch(r"\s*[0-9]{10,20}\s*", text) for text in texts):
        return []
    numbers = np.array(texts, float)
    patterns = [p for p, mask in iter_digit_dates(numbers, 0, np.inf) if mask.all()]
    return patterns if np.isnan(parse_seconds(texts)).any() else []


def find_short_date_patterns(texts: Sequence[str]) -> list[str]:
    """Return the likely patterns of `texts` if they may start with the year and not the day.

    >>> find_short_date_patterns(["27-01-29", "27-01-30", "27-01-31", "27-02-01"])
    ['%y-%m-%d']
    >>> find_short_date_patterns(["27-01-31"])
    ['%y-%m-%d', '%d-%m-%y']
    """
    matches = list(filter(None, map(_SHORT_DATE_PATTERN.match, texts)))
    if not texts or len(matches) < len(texts):
        return []
    first_count, last_count = (len({match[index] for match in matches}) for index in (1, 2))
    # A file spans more days than years.
    if first_count >= max(2 * last_count + 1, _MIN_DAY_COUNT):
        return []
    dates = [match[0].strip() for match in matches]
    year_first_dates = [re.sub(r"\D+", "-", date) for date in dates]
    seconds = parse_seconds(year_first_dates, "%y-%m-%d")
    if np.isnan(seconds).any() or (seconds == parse_seconds(dates, None, "day")).all():
        return []
    is_year_first = last_count >= max(2 * first_count + 1, _MIN_DAY_COUNT)
    return [_build_pattern(texts[0], order) for order in ("ymd", "dmy")[: 2 - is_year_first]]


def suggest_number_format(name: str, numbers: Seconds) -> str | None:
    """Return the likely format of a field's `numbers` unless it is seconds. None of them is NaN.

    >>> suggest_number_format("step", np.array([1, 667])), suggest_number_format("t", np.ones(1))
    ('hours', None)
    """
    low, high = numbers.min(), numbers.max()
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name.rsplit(".", 1)[-1])
    units = {_UNITS_BY_NAME_WORD.get(word.lower()) for word in words}
    if "seconds" in units:
        return None
    if low >= _MIN_SERIAL_DATE and high <= min(_MAX_SERIAL_DATE, low + _MAX_SERIAL_DAY_COUNT):
        return "spreadsheet"
    if 19e6 <= low <= high < 21e6:
        dates = parse_seconds(np.unique(numbers).tolist(), COMPACT_DATE_PATTERN)
        return None if np.isnan(dates).any() else COMPACT_DATE_PATTERN
    return next(
        (unit for unit, limit in _MAX_COUNTS_BY_UNIT.items() if unit in units and high < limit),
        None,
    )


def describe_format_options(time_formats: Sequence[str]) -> str:
    """
    >>> describe_format_options(["hours", "%d %m %Y"])
    "--time-format hours or --time-format '%d %m %Y'"
    """
    return " or ".join(
        f"--time-format {text if text.isalpha() else repr(text)}" for text in time_formats
    )
