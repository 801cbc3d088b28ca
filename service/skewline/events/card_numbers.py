"""Finds card numbers in text, in any grouping."""

import re
from collections.abc import Iterator

MASK = "***"
MIN_CARD_LENGTH, MAX_CARD_LENGTH = 12, 19

Replacement = tuple[int, int, str]
"""A start index, an end index and the text that replaces that span."""

# The networks' prefixes and lengths. They exclude epoch times and times such as 20270107212640.
_CARD_RANGE_PATTERN = re.compile(
    r"(?:5[06-9]|6\d|06)\d{10}|[4-6]\d{12,18}|3[0689]\d{12,17}|3[47]\d{13}|3\d{15,18}"
    r"|(?:1800|2131|2014|2149)\d{11}|2[2-7]\d{14}|220\d{14,16}"
    r"|(?:8[12]\d\d|8600|9704|9792|9860)\d{12}"
    r"|000[2-6]\d{15}|00003[47]\d{13}"  # Zero-padded to the 19 digits of a fixed-width field.
)
# U+DCA0 is a Latin-1 no-break space in bytes that were decoded with `surrogateescape`.
_SEPARATOR = r"[\s.+_/,:;|~()\-\xad\xb7\u200b-\u200d\u2010-\u2015\u2022\u2060\u2212\ufeff\udca0]"
DIGIT_RUN_PATTERN = re.compile(rf"[0-9](?:{_SEPARATOR}{{0,5}}+[0-9]){{10,}}+")
_DIGIT_GROUP_PATTERN = re.compile(r"[0-9]+")
_DECIMAL_PATTERN = re.compile(r"[+-]?\d+\.\d+(?:[eE][+-]?\d+)?")
_TRAILING_WORD_PATTERN = re.compile(r"[^\W\d][ #+_/-]{0,2}\Z")
_DOUBLED_DIGITS = str.maketrans("0123456789", "0246813579")
_MAX_PHONE_NUMBER_LENGTH = 14


def is_in_card_range(digits: str) -> bool:
    return bool(_CARD_RANGE_PATTERN.fullmatch(digits))


def is_card_number(digits: str) -> bool:
    """Return True if the ASCII `digits` are in a network's range and pass the Luhn check."""
    return is_in_card_range(digits) and passes_luhn_check(digits)


def passes_luhn_check(digits: str) -> bool:
    addends = digits[::-2] + digits[-2::-2].translate(_DOUBLED_DIGITS)
    return (sum(addends.encode()) - ord("0") * len(digits)) % 10 == 0


def mask_digits(digits: str) -> str:
    """
    >>> mask_digits("4111111111111111"), mask_digits("630451207041")
    ('411111******1111', '63045***7041')
    """
    prefix_length = min(6, len(digits) - 4 - len(MASK))
    return digits[:prefix_length].ljust(len(digits) - 4, "*") + digits[-4:]


def find_card_numbers(text: str) -> Iterator[Replacement]:
    for run in DIGIT_RUN_PATTERN.finditer(text):
        if _is_plain_decimal(text, run):
            continue
        groups = _DIGIT_GROUP_PATTERN.findall(run[0])
        # separators[index] precedes groups[index]. The first and the last are empty.
        separators = _DIGIT_GROUP_PATTERN.split(run[0])
        start, card_start, card_end, card_digits = run.start(), 0, 0, ""
        for first_index, first_group in enumerate(groups):
            digits, end = "", start
            for index in range(first_index, min(len(groups), first_index + MAX_CARD_LENGTH)):
                digits += groups[index]
                if len(digits) > MAX_CARD_LENGTH:
                    break
                end += len(groups[index]) + (len(separators[index]) if index > first_index else 0)
                if (
                    len(digits) >= MIN_CARD_LENGTH
                    and end > card_end
                    and is_card_number(digits)
                    and _is_card_grouping(
                        groups[first_index : index + 1], separators[first_index : index + 2]
                    )
                    and not _is_phone_number(text, start, digits)
                    and not (
                        index == first_index
                        and separators[index] == "."
                        and _is_decimal_fraction(text, start, groups[index - 1], digits)
                    )
                ):
                    if start < card_end:
                        # Either of two overlapping matches may be the card, so both are masked.
                        card_digits = card_digits[:6] + digits[6:]
                    else:
                        if card_digits:
                            yield card_start, card_end, mask_digits(card_digits)
                        card_start, card_digits = start, digits
                    card_end = end
            start += len(first_group) + len(separators[first_index + 1])
        if card_digits:
            yield card_start, card_end, mask_digits(card_digits)


def _is_plain_decimal(text: str, run: re.Match[str]) -> bool:
    """A shortcut for the most common run, since a broken event can hold many floats."""
    integer_part, _, fraction = run[0].partition(".")
    return (
        len(integer_part) < MIN_CARD_LENGTH
        and integer_part.isdigit()
        and fraction.isdigit()
        and _is_decimal_fraction(text, run.end() - len(fraction), integer_part, fraction)
    )


def _is_card_grouping(groups: list[str], separators: list[str]) -> bool:
    """`separators` includes the one before the first group and the one after the last."""
    lengths = [len(group) for group in groups]
    if lengths[:-1] in ([], [4, 6]) or (len(groups) > 2 and set(lengths[:-1]) == {4}):
        return True
    inner_separators = set(separators[1:-1])
    if not set("".join(inner_separators)).isdisjoint(",:;|()"):
        return False
    if any("." in separator for separator in inner_separators) and (
        len(groups) == 2 or len(inner_separators) > 1
    ):
        return False
    if len(inner_separators) > 1:
        return sum(lengths) >= 15 and not separators[0] and not separators[-1]
    return (
        inner_separators.isdisjoint((separators[0], separators[-1]))
        or lengths[0] >= 4
        or lengths in ([1] * 16, [2] * 8)
    )


def _is_phone_number(text: str, start: int, digits: str) -> bool:
    """A plus sign after a letter or a digit is a form-encoded space."""
    prefix = text[max(0, start - 2) : start]
    return len(digits) <= _MAX_PHONE_NUMBER_LENGTH and prefix in ("+", " +", '"+', "(+")


def _is_decimal_fraction(text: str, start: int, integer_part: str, fraction: str) -> bool:
    """A float prints up to 17 digits. After a word, as in "order 7.4111…", none is assumed."""
    number_start = start - 1 - len(integer_part)
    if _TRAILING_WORD_PATTERN.search(text, max(0, number_start - 3), number_start):
        return False
    return (
        integer_part == "0"
        or len(integer_part) + len(fraction) <= 17
        or (len(fraction) > 16 and len(text) < 64 and bool(_DECIMAL_PATTERN.fullmatch(text)))
    )
