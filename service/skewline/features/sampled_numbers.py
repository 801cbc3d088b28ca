"""Reads a field's sampled values as numbers, and finds its money format and its sentinels."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skewline.events.money import (
    are_base64_decimals,
    examine_amounts,
    has_thousands_dots,
    parse_amount,
)
from skewline.features.values import MAX_NUMBER_MAGNITUDE, parse_number
from skewline.messages.layout import MoneyFormat

_PROBE_COUNT = 50
_MAX_CATEGORY_VALUE_COUNT = 12
"""Up to this many texts without a currency, such as "1", "2" and "3+", stay a category."""
_ZERO_PADDED_PATTERN = re.compile(r"[-+]?0[0-9]+")
_MIN_AMOUNT_TAIL_RATIO = 3.0
"""Of the 99th percentile to the median. Serial numbers and random ids have about 2."""
_NEGATIVE_SENTINELS = (-1.0, *(1.0 - 10**digit_count for digit_count in range(1, 10)))
_POSITIVE_SENTINELS = (*(10.0**digit_count - 1 for digit_count in range(2, 10)), 2.0**31 - 1)
_MIN_MEASURED_VALUE_COUNT = 5


class SampledNumbers(NamedTuple):
    numbers: NDArray[np.float64]
    is_numeric: bool
    """False if too many of the values are no numbers."""
    money_format: MoneyFormat | None = None
    is_money: bool = False
    """True if the values alone show that the field is an amount."""


def read_numbers(
    values: Sequence[Any], previous_format: MoneyFormat | None, *, is_measurement: bool
) -> SampledNumbers:
    """`is_measurement` is what the field's name or a setting says."""
    if set(map(type, values)) == {float}:
        numbers = np.array(values)
        numbers = numbers[np.abs(numbers) < MAX_NUMBER_MAGNITUDE]
        return SampledNumbers(numbers, bool(len(numbers)))
    plain_numbers = _convert_values(values, None)
    texts = [value for value in dict.fromkeys(values) if type(value) is str]
    if is_measurement and are_base64_decimals(texts):
        return _convert_values(values, "base64")._replace(is_money=True)
    if previous_format == "base64":
        # The producer has changed its format, so `1250` is a decimal number.
        previous_format = None
    formatted_texts = [text for text in texts if parse_number(text) is None]
    if not (
        examine_amounts(formatted_texts[:_PROBE_COUNT]).readable_fraction
        or has_thousands_dots(texts)
    ):
        # A rare "1,234.50" is not in every sample.
        return (
            _convert_values(values, previous_format) if previous_format and texts else plain_numbers
        )
    evidence = examine_amounts(texts)
    amounts = _convert_values(values, evidence.money_format or previous_format or "decimal_point")
    if not amounts.is_numeric:
        return amounts if is_measurement else plain_numbers
    if evidence.has_currency or is_measurement:
        return amounts._replace(is_money=evidence.has_currency)
    if 2 * sum(bool(_ZERO_PADDED_PATTERN.fullmatch(text)) for text in formatted_texts) > len(
        formatted_texts
    ):
        is_amount = _are_padded_amounts(amounts.numbers, len(formatted_texts) / len(texts))
        return amounts._replace(is_numeric=is_amount, is_money=is_amount)
    return amounts if len(texts) > _MAX_CATEGORY_VALUE_COUNT else plain_numbers


def _convert_values(values: Sequence[Any], money_format: MoneyFormat | None) -> SampledNumbers:
    """Numbers with a placeholder such as "n/a" are numeric; "1", "2", "3 to 4", "more" are not."""
    # True == 1, so booleans must not be keys.
    candidates = [value for value in values if type(value) is not bool]
    numbers_by_value = {
        value: parse_number(parse_amount(value, money_format) if money_format else value)
        for value in set(candidates)
    }
    numbers = np.array([n for n in map(numbers_by_value.get, candidates) if n is not None])
    distinct_counts = Counter(numbers_by_value.get(value) is not None for value in set(values))
    is_numeric = len(numbers) > 0.9 * len(values) or (
        len(numbers) > 0 and distinct_counts[True] >= 3 * distinct_counts[False]
    )
    return SampledNumbers(numbers, is_numeric, money_format)


def _are_padded_amounts(numbers: NDArray[np.float64], padded_fraction: float) -> bool:
    """Zero-padded digits are a code, unless they vary widely and have an amount's long tail."""
    median, high_quantile = np.quantile(np.abs(numbers), [0.5, 0.99])
    return bool(
        padded_fraction > 0.95
        and 4 * len(np.unique(numbers)) > len(numbers)
        and high_quantile > _MIN_AMOUNT_TAIL_RATIO * median
    )


def find_sentinels(
    numbers: NDArray[np.float64], previous_sentinels: Sequence[float], *, is_money: bool
) -> tuple[float, ...]:
    """Return those of -1, -999, 9999 and the like that recur outside the other values' range."""
    is_candidate = np.isin(numbers, _NEGATIVE_SENTINELS + (() if is_money else _POSITIVE_SENTINELS))
    if not (previous_sentinels or is_candidate.any()):
        return ()
    measured_values = np.unique(numbers[~is_candidate])
    if len(measured_values) < _MIN_MEASURED_VALUE_COUNT:
        return ()
    lowest, highest = measured_values[[0, -1]]
    values, counts = np.unique(numbers[is_candidate], return_counts=True)
    return tuple(
        value
        for value in sorted({*values[counts > 1].tolist(), *previous_sentinels})
        if value < min(2 * lowest, 0) or value > max(2 * highest, 0)
    )
