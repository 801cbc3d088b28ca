"""Finds IBANs in text, in any grouping and letter case."""

import re
from collections.abc import Iterator

from skewline.events.card_numbers import Replacement
from skewline.names import Path

_COUNTRIES_BY_LENGTH = {
    15: "NO",
    16: "BE",
    18: "DK FI FK FO GL NL SD",
    19: "MK SI",
    20: "AT BA EE KZ LT LU MN XK",
    21: "CH HR LI LV",
    22: "BG BH CR DE GB GE IE ME RS VA",
    23: "AE GI IL IQ OM SO TL",
    24: "AD CZ ES MD PK RO SA SE SK TN VG",
    25: "AO CV GW LY MZ PT ST",
    26: "DZ IR IS TR",
    27: "BI CF CG CM DJ FR GA GQ GR IT KM MC MG MR SM TD",
    28: "AL AZ BF BJ BY CI CY DO GT HN HU LB MA ML NE NI PL SN SV TG",
    29: "BR EG PS QA UA",
    30: "JO KW MU YE",
    31: "MT SC",
    32: "LC",
    33: "RU",
}
_SEPARATOR = r"[\s.+_/\-\u200b\u2010-\u2015\udca0]{0,3}+"
_REMAINDER_PATTERNS = {
    country: re.compile(rf"(?:{_SEPARATOR}[0-9A-Za-z]){{{length - 4}}}(?![0-9A-Za-z])")
    for length, countries in _COUNTRIES_BY_LENGTH.items()
    for country in countries.split()
}
_IBAN_FORMAT_PATTERN = re.compile(r" *[A-Za-z]{2} ?[0-9]{2}(?:[\s.-]?[0-9A-Za-z]){10,32} *")
_PREFIX_PATTERN = re.compile(r"(?:\b|(?<=_)|(?<=(?i:iban)))([A-Za-z]{2})[ -]?[0-9]{2}", re.ASCII)


def find_ibans(text: str) -> Iterator[Replacement]:
    end = 0
    for prefix in _PREFIX_PATTERN.finditer(text):
        pattern = _REMAINDER_PATTERNS.get(prefix[1].upper())
        if prefix.start() < end or not (remainder := pattern and pattern.match(text, prefix.end())):
            continue
        iban = "".join(filter(str.isalnum, prefix[0] + remainder[0]))
        if int("".join(str(int(character, 36)) for character in iban[4:] + iban[:4])) % 97 == 1:
            end = remainder.end()
            yield prefix.start(), end, _mask_iban(iban)


def mask_unchecked_iban(path: Path, text: str) -> str | None:
    """Mask a mistyped IBAN in a field that is named as one. Return None for any other value."""
    if _IBAN_FORMAT_PATTERN.fullmatch(text) and "iban" in ".".join(path[-2:]).lower():
        return _mask_iban("".join(filter(str.isalnum, text)))
    return None


def _mask_iban(iban: str) -> str:
    return iban[:4].ljust(len(iban) - 4, "*") + iban[-4:]
