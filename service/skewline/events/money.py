"""Reads amounts that are written as text, in JSON events and in CSV files alike.

A value is read whenever it has one meaning. A field's format decides only `1,234` and `1.234`.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skewline.events.currencies import CURRENCY_ABBREVIATIONS, CURRENCY_CODES, CURRENCY_SIGNS
from skewline.events.typed_values import decode_decimal
from skewline.messages.layout import MoneyFormat

MAX_AMOUNT_LENGTH = 64

_AMOUNT_PATTERN = re.compile(
    r"((?:[^\d.,]|(?<=[^\W\d])\.)*+)"  # The dot of "Rs.50" is part of the prefix.
    r"([.,]?[0-9](?:[0-9.,]|[ '](?=[0-9]))*+)([eE][-+]?[0-9]+)?(\D*)"
)
# Indian grouping has pairs of digits before the last three.
_POINT_PATTERN = re.compile(
    r"([0-9]*+|[1-9][0-9]{0,2}(?:(?:,[0-9]{2})+,[0-9]{3}|(?:[, '][0-9]{3})+))(?:\.([0-9]*))?"
)
_COMMA_PATTERN = re.compile(r"([0-9]*+|[1-9][0-9]{0,2}(?:[. '][0-9]{3})+)(?:,([0-9]*))?")
_DOT_GROUPED_PATTERN = re.compile(r"-?[0-9]{1,3}(?:\.[0-9]{3})*")
_DOT_PROBE_COUNT = 200
_GROUP_SEPARATORS = str.maketrans("", "", ",. '")
_ASCII_MARKS = str.maketrans("\u2212\u2013\u2019", "--'")
_AFFIX_TOKEN_PATTERN = re.compile(rf"[A-Z]{{0,3}}[{CURRENCY_SIGNS}]U?|S/|[^\s.()%+-]+|[^\s.]")
_BOOKING_LETTERS = {"D", "DB", "C"}
"""Debit and credit. Unlike DR and CR, they count only after an amount with cents."""
_SIGN_PATTERN = re.compile(rf"[A-Z]{{0,3}}[{CURRENCY_SIGNS}]U?")
_CODE_PATTERN = re.compile(r"(?:^| )[A-Z]{3}(?: |$)")
_CENTS_PATTERN = re.compile(r".*[.,][0-9]{2}")
_PREFIXED_ID_PATTERN = re.compile(r"[A-Za-z]+-?[0-9]+")
_BASE64_PATTERN = re.compile(r"[A-Za-z0-9+/]{2,11}={0,2}")
"""At most 8 bytes. A longer value is more likely to be a hash or a ciphertext."""


class _Affixes(NamedTuple):
    """The meaning of the text before and after the digits."""

    sign: str
    is_percentage: bool
    is_money: bool
    needs_cents: bool
    """True for an unlisted code. Without cents, the text is more likely an id: `INV 1042`."""
    currency: str
    """The sign or the code, in upper case. It can be empty."""


@lru_cache(1024)
def _parse_affixes(prefix: str, suffix: str) -> _Affixes | None:
    has_booking_letter = suffix.strip() in _BOOKING_LETTERS
    if has_booking_letter:
        suffix = "CR" if "C" in suffix else "DR"
    tokens = _AFFIX_TOKEN_PATTERN.findall(f"{prefix} {suffix}".upper())
    is_parenthesized = "(" in prefix and ")" in suffix
    marks = {"-", "+", "%", "DR", "CR", *("()" if is_parenthesized else "")}
    currencies = [token for token in tokens if token not in marks]
    unlisted_currencies = [
        token
        for token in currencies
        if token not in CURRENCY_CODES
        and token not in CURRENCY_ABBREVIATIONS
        and not _SIGN_PATTERN.fullmatch(token)
    ]
    has_code = any(
        affix != affix.strip() and _CODE_PATTERN.search(affix) for affix in (prefix, suffix)
    )
    if len(currencies) > 2 or tokens.count("-") + tokens.count("+") > 1:
        return None
    if unlisted_currencies and not (has_code and len(currencies) == 1):
        return None
    return _Affixes(
        # A payment is a debit, so a credit has the sign of a refund.
        sign="-" if is_parenthesized or "-" in tokens or "CR" in tokens else "",
        is_percentage="%" in tokens,
        is_money=bool(currencies) or "DR" in tokens or "CR" in tokens,
        needs_cents=has_booking_letter or bool(unlisted_currencies),
        currency=" ".join(currencies),
    )


def _split_amount(text: str) -> tuple[_Affixes, str, str] | None:
    """Return the affixes, the digits with their separators, and the exponent."""
    if len(text) > MAX_AMOUNT_LENGTH:
        return None
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_ASCII_MARKS)
    if not (match := _AMOUNT_PATTERN.fullmatch(text)):
        return None
    prefix, digits, exponent, suffix = match.groups("")
    if suffix.startswith("-") and digits[-1] in ".,":
        # "12,-" is a whole amount, not a negative one.
        digits, suffix = digits[:-1], suffix.lstrip("-")
    affixes = _parse_affixes(prefix, suffix)
    if not affixes or (affixes.needs_cents and not _CENTS_PATTERN.fullmatch(digits)):
        return None
    if affixes.is_percentage:
        exponent = f"e{int(exponent[1:] or 0) - 2}"
    return affixes, digits, exponent


def normalize_amount(text: str, money_format: MoneyFormat | None) -> str | None:
    """Return `text` as `float` reads it, or None if it is not an amount.

    >>> normalize_amount("1 234,56 PLN", None), normalize_amount("($1,234)", "decimal_point")
    ('1234.56', '-1234')
    """
    if not (parts := _split_amount(text)):
        return None
    affixes, digits, exponent = parts
    if money_format == "decimal_comma":
        match = _COMMA_PATTERN.fullmatch(digits) or _POINT_PATTERN.fullmatch(digits)
    else:
        match = _POINT_PATTERN.fullmatch(digits) or _COMMA_PATTERN.fullmatch(digits)
    if not match:
        return None
    whole, fraction = match.groups()
    if not whole.isdigit():
        whole = whole.translate(_GROUP_SEPARATORS)
    return f"{affixes.sign}{whole}{'' if fraction is None else '.'}{fraction or ''}{exponent}"


def parse_amount(value: Any, money_format: MoneyFormat | None) -> float:
    """Return NaN unless `value` is a number, or a string that holds an amount."""
    value_type = type(value)
    if value_type is str:
        if money_format == "base64" and _is_base64_integer(value):
            return float(decode_decimal(value, 0))
        return float(normalize_amount(value, money_format) or "nan")
    is_number = value_type is float or (value_type is int and value.bit_length() < 1024)
    return float(value) if is_number else math.nan


def parse_currency(value: Any) -> str | None:
    """Return the currency that the text of an amount names.

    >>> parse_currency("-R$ 5,00"), parse_currency("12 eur"), parse_currency("12")
    ('R$', 'EUR', None)
    """
    parts = _split_amount(value) if type(value) is str else None
    return (parts and parts[0].currency) or None


def _is_base64_integer(text: str) -> bool:
    return not len(text) % 4 and bool(_BASE64_PATTERN.fullmatch(text))


def are_base64_decimals(texts: Sequence[str]) -> bool:
    """Some must have padding, since `1250` and `high` are valid base64 too."""
    return all(map(_is_base64_integer, texts)) and any(text.endswith("=") for text in texts)


def parse_amounts(values: Sequence[Any], money_format: MoneyFormat | None) -> NDArray[np.float64]:
    """Apply `parse_amount` to a column. Without a format, `1,234` is 1234."""
    if set(map(type, values)) <= {float, int, type(None)}:
        try:
            return np.array(values, float)
        except OverflowError:
            pass
    return np.array([parse_amount(value, money_format) for value in values], float)


class MoneyEvidence(NamedTuple):
    readable_fraction: float
    money_format: MoneyFormat | None
    """None if the texts do not show which mark is the decimal mark."""
    has_currency: bool
    """Whether most amounts have a currency, DR or CR."""


def _have_currency_prefixes(texts: Sequence[str]) -> bool:
    """True for `JPY980` beside `JPY12500`. Ids have one length, or at most two."""
    return len(set(map(len, texts))) > 2 and all(text[:3] in CURRENCY_CODES for text in texts)


def has_thousands_dots(texts: Iterable[str]) -> bool:
    """Whether `texts`, which may all look like plain numbers, are such as `950` and `1.250`."""
    probes = list(islice(texts, _DOT_PROBE_COUNT))
    return (
        all(map(_DOT_GROUPED_PATTERN.fullmatch, probes))
        and examine_amounts(probes).money_format == "decimal_comma"
    )


def examine_amounts(texts: Iterable[str]) -> MoneyEvidence:
    """Return what the strings of one field show about its format."""
    texts = list(texts)
    # `R01` and `PEN0042` are codes, although each could be an amount.
    if all(map(_PREFIXED_ID_PATTERN.fullmatch, texts)) and not _have_currency_prefixes(texts):
        return MoneyEvidence(0.0, None, False)
    counts: Counter[str] = Counter()
    for affixes, digits, _ in filter(None, map(_split_amount, texts)):
        is_point, is_comma = _POINT_PATTERN.fullmatch(digits), _COMMA_PATTERN.fullmatch(digits)
        if is_point or is_comma:
            counts["readable"] += 1
            counts["currency"] += affixes.is_money
            counts["point"] += not is_comma
            counts["comma"] += not is_point
            counts["dotted"] += "." in digits
            counts["trailing_zero"] += "." in digits and digits.endswith("0")
            counts["hundreds"] += len(digits) == 3 and digits.isdigit()
    has_currency = 2 * counts["currency"] > counts["readable"]
    money_format: MoneyFormat | None = None
    if counts["point"] != counts["comma"]:
        money_format = "decimal_point" if counts["point"] > counts["comma"] else "decimal_comma"
    elif not counts["point"] and (
        (has_currency and 0 < counts["dotted"] < counts["readable"])
        or (counts["trailing_zero"] and counts["hundreds"])
    ):
        # Beside "950", the dot of "1.250" separates thousands: decimals would give 1.25 or 950.000.
        money_format = "decimal_comma"
    return MoneyEvidence(counts["readable"] / len(texts), money_format, has_currency)
