"""Resolves the offset, abbreviation or name of a time zone."""

import re
from contextlib import suppress
from datetime import timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo

_ABBREVIATIONS_BY_OFFSET_HOURS = {
    -10: "HST",
    -9: "AKST",
    -8: "PST AKDT",
    -7: "PDT MST",
    -6: "MDT CST",
    -5: "CDT EST",
    -4: "EDT",
    -3.5: "NST",
    -3: "ADT BRT ART",
    -2.5: "NDT",
    0: "Z UT UTC GMT WET",
    1: "BST CET WEST WAT",
    2: "CEST EET SAST CAT",
    3: "EEST MSK EAT TRT",
    5: "PKT",
    7: "ICT WIB",
    8: "HKT SGT MYT PHT AWST",
    9: "JST KST",
    9.5: "ACST",
    10: "AEST",
    10.5: "ACDT",
    11: "AEDT",
    12: "NZST",
    13: "NZDT",
}
"""The US zones are those of RFC 2822. IST and AST are omitted: each has several common meanings."""
_ZONES_BY_ABBREVIATION = {
    abbreviation: timezone(timedelta(hours=hours))
    for hours, abbreviations in _ABBREVIATIONS_BY_OFFSET_HOURS.items()
    for abbreviation in abbreviations.split()
}
_OFFSET_PATTERN = re.compile(r"(?:GMT|UTC)?([-+])(\d\d?)(?::?([0-5]\d))?")
_NAME_REGEX = r"[A-Z][A-Za-z]+(?:/[A-Z][-+\w]+){1,2}"
ZONE_REGEX = (
    rf"(?:GMT|UTC)?[-+]\d\d?(?::?\d\d)?|{_NAME_REGEX}"
    rf"|(?:{'|'.join(_ZONES_BY_ABBREVIATION)})(?![A-Za-z])"
)


@lru_cache(1024)
def parse_zone(text: str) -> tzinfo | None:
    """`text` matches ZONE_REGEX. Return None if it is no zone.

    >>> str(parse_zone("PST")), str(parse_zone("GMT+5:30"))
    ('UTC-08:00', 'UTC+05:30')
    """
    with suppress(KeyError, ValueError, OSError):
        if match := _OFFSET_PATTERN.fullmatch(text):
            offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
            return timezone(-offset if match[1] == "-" else offset)
        return _ZONES_BY_ABBREVIATION.get(text) or ZoneInfo(text)
    return None
