"""Masks card numbers, IBANs, secrets and e-mail addresses in text and in unparsable bytes."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from skewline.events.card_numbers import (
    DIGIT_RUN_PATTERN,
    MASK,
    Replacement,
    find_card_numbers,
    is_card_number,
    mask_digits,
)
from skewline.events.escapes import Finder, may_have_escapes, replace_decoded_spans, replace_spans
from skewline.events.ibans import find_ibans
from skewline.events.named_values import find_named_values
from skewline.events.sensitive_names import is_card_field
from skewline.names import FieldNames

__all__ = [
    "MASK",
    "holds_card_numbers",
    "is_private_text",
    "mask_bytes",
    "mask_key",
    "mask_text",
    "may_need_masking",
]

_MAX_FALSE_REFUSAL_PROBABILITY = 2e-4
_MAX_JUDGED_ID_COUNT = 200

may_need_masking = re.compile(
    r"[\d%\\:=>{\[\0&*\uff1a\uff1dBJk](?:(?<![\dBJk])"
    r"|(?<=[ #]\d)(?<=(?i:cv.|v.2|pin|csc|ode|ord| is|.. )[ #]\d)\d\d"  # "CVV 123"
    r"|(?:[\W_]{0,5}+\d){10}"  # A card number.
    r"|(?<=[A-Za-z]\d)\d(?s:.{0,20}?)\d{3}|(?<=[A-Za-z][ -]\d)\d(?s:.{0,20}?)\d{3}"  # An IBAN.
    r"|earer |(?<=eyJ)|_live_)"  # A credential.
).search
"""A fast filter: text without a match holds no number to mask, credential, named value or JSON."""

# The digits of a masked number, a UUID or a digest are no part of a card number.
_OPAQUE_TOKEN_PATTERN = re.compile(
    r"(?<![0-9])([0-9]{4,6}\*{3,9}[0-9]{4}(?![0-9])|\b[A-Za-z]{2}[0-9]{2}\*{7,25}\w{4}\b"
    r"|\b[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\b"
    r"|\b(?=[0-9]{0,11}[a-f])(?:[0-9a-f]{64}|[0-9a-f]{40}|[0-9a-f]{32})\b)"
)
# Earlier releases stored track data with only the card number masked.
_TRACK_PATTERN = re.compile(
    r"(?<![0-9*])([0-9][0-9*]{11,18})"
    r"(?:\^[^^]{0,40}\^[^?\"&\n]{0,80}|=[0-9=]{4,}+|([Dd])[0-9]{2}(?:0[1-9]|1[0-2])[0-9]{3,}+[Ff]?)"
)
# Java, pandas and spreadsheets print a card number that was stored as a float in this notation.
_EXPONENT_PATTERN = re.compile(r"(?<![\w.])([2-6])\.([0-9]{11,18})[eE]\+?(1[1-8])(?![0-9])")
_URL_PASSWORD_PATTERN = re.compile(r"://[^\s:/@\"]{0,128}+:([^\s/@\"]{1,256}+)@")
# A bearer token, a JSON Web Token, or a live key as Stripe and other processors format it.
_CREDENTIAL_PATTERN = re.compile(
    r"\bBearer (?![a-z]++(?![\w~+/=-]))([\w.~+/-]{16,}+=*+)"
    r"|(?<![\w-])(eyJ[\w-]{8,}+\.[\w-]{2,}+\.[\w.-]*+)"
    r"|\b[sr]k_live_(\w{16,}+)"
)
# A member whose value is a float as JSON encoders print it. No finder of values matches within one.
_FLOAT_MEMBER_PATTERN = re.compile(
    r'": ?-?(?:0\.[0-9]++|(?=[0-9.]{3,18}+[,}])[0-9]{1,10}+\.[0-9]++)(?=, ?"|\})'
)
_EMAIL_PATTERN = re.compile(r"(?<![\w.+'-])[\w.+'-]++@[\w-]++(?:\.[\w-]++)++(?<![0-9])")


def _find_track_data(text: str) -> Iterator[Replacement]:
    if "=" in text or "^" in text or "D" in text or "d" in text:
        for match in _TRACK_PATTERN.finditer(text):
            # The separator of EMV's hexadecimal track 2 also occurs in digests.
            if not match[2] or MASK in match[1] or is_card_number(match[1]):
                yield *match.span(), mask_digits(match[1])


def _find_card_numbers_outside_tokens(text: str) -> Iterator[Replacement]:
    if not DIGIT_RUN_PATTERN.search(text):
        return
    offset = 0
    for index, segment in enumerate(_OPAQUE_TOKEN_PATTERN.split(text)):
        if index % 2 == 0:
            for start, end, mask in find_card_numbers(segment):
                yield offset + start, offset + end, mask
        offset += len(segment)


def _find_card_numbers_with_exponent(text: str) -> Iterator[Replacement]:
    if "." in text:
        for match in _EXPONENT_PATTERN.finditer(text):
            digits = match[1] + match[2].ljust(exponent := int(match[3]), "0")
            if len(match[2]) <= exponent and is_card_number(digits):
                yield *match.span(), mask_digits(digits)


def _find_url_passwords(text: str) -> Iterator[Replacement]:
    if "@" in text:
        for match in _URL_PASSWORD_PATTERN.finditer(text):
            yield *match.span(1), MASK


def _find_credentials(text: str) -> Iterator[Replacement]:
    if "Bearer " in text or "eyJ" in text or "k_live_" in text:
        for match in _CREDENTIAL_PATTERN.finditer(text):
            yield *match.span(match.lastindex or 0), MASK


def _find_email_addresses(text: str) -> Iterator[Replacement]:
    if "@" in text:
        for match in _EMAIL_PATTERN.finditer(text):
            yield *match.span(), f"{MASK}@{MASK}"


_VALUE_FINDERS = (
    _find_url_passwords,
    _find_credentials,
    _find_track_data,
    find_ibans,
    _find_card_numbers_with_exponent,
    _find_card_numbers_outside_tokens,
)


def _apply_finders(text: str, finders: Sequence[Finder]) -> str:
    """Repeat until nothing changes, since a mask changes the context of adjacent digits."""
    while True:
        previous_text, has_escapes = text, may_have_escapes(text)
        for find in finders:
            # "%41" is an escape in "%41111…" or a percent sign before a card number: try both.
            text = replace_spans(text, find(text))
            if has_escapes:
                text = replace_decoded_spans(text, find)
        if text == previous_text:
            return text


def mask_text(text: str, redacted_fields: FieldNames | None = None) -> str:
    """Mask card numbers, IBANs, track data, credentials, and secret and redacted fields' values.

    >>> mask_text("paid with 4111 1111 1111 1111, cvv=123")
    'paid with 411111******1111, cvv=***'
    """
    if not may_need_masking(text):
        return text
    find_values = partial(find_named_values, redacted_fields=redacted_fields)
    return _apply_finders(text, (*_VALUE_FINDERS, find_values))


def mask_key(key: str) -> str:
    """Also mask e-mail addresses, for text that reaches logs and models."""
    if "@" in key or may_have_escapes(key):
        return _apply_finders(key, (_find_email_addresses, *_VALUE_FINDERS, find_named_values))
    return mask_text(key)


def is_private_text(text: str) -> bool:
    """Return True if `text` contains a card number, an IBAN, a secret or an e-mail address."""
    return mask_key(text) != text


def mask_bytes(value: bytes) -> bytes:
    """Mask bytes in an unknown encoding, and preserve the rest of them."""
    if b"\0" in value and (encoding := json.detect_encoding(value)).startswith("utf-16"):
        if encoding == "utf-16":
            encoding = "utf-16-le" if value[0] == 0xFF else "utf-16-be"
        even_length = len(value) // 2 * 2
        with suppress(UnicodeError):
            text = mask_text(value[:even_length].decode(encoding, "surrogatepass"))
            value = text.encode(encoding, "surrogatepass") + value[even_length:]
    if _is_harmless_json(text := value.decode(errors="surrogateescape")):
        return value
    return mask_text(text).encode(errors="surrogateescape")


def _is_harmless_json(text: str) -> bool:
    """A shortcut for a broken event that is mostly floats. If True, `mask_text` changes nothing."""
    short_text = _FLOAT_MEMBER_PATTERN.sub('":0', text)
    return (
        2 * len(short_text) < len(text)
        and not may_have_escapes(short_text)
        and not any(any(find(short_text)) for find in _VALUE_FINDERS)
        and not any(find_named_values(text))
    )


def holds_card_numbers(values: Sequence[str], field_name: str | None = None) -> bool:
    """Return True if a column of ids holds card numbers.

    A tenth of all long ids pass the Luhn check. Unless `field_name` names a card number, the
    distinct values must therefore pass it too often for chance, which takes at least four.
    """
    distinct_values = [value for value in dict.fromkeys(values) if value]
    distinct_values = distinct_values[:: len(distinct_values) // _MAX_JUDGED_ID_COUNT + 1]
    value_count = len(distinct_values)
    card_count = sum(
        _apply_finders(value, [_find_card_numbers_outside_tokens]) != value
        for value in distinct_values
    )
    if field_name and is_card_field((field_name,)):
        long_number_count = sum(bool(DIGIT_RUN_PATTERN.fullmatch(v)) for v in distinct_values)
        return card_count > 0 or 2 * long_number_count > value_count
    chance_probability = sum(
        math.comb(value_count, count) * 0.1**count * 0.9 ** (value_count - count)
        for count in range(card_count, value_count + 1)
    )
    return 3 * card_count > value_count and chance_probability < _MAX_FALSE_REFUSAL_PROBABILITY
