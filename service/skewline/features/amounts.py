"""Applies a field's money format, sentinels and currency factors to a column."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skewline.events.money import parse_amount, parse_amounts
from skewline.features.derivations import sum_amounts
from skewline.features.values import Scalar, normalize_category, parse_number
from skewline.messages.layout import Field, Layout


def parse_field_number(field: Field, value: Any) -> float | None:
    """Return one value of a numeric field as the decoder reads it. A tuple holds addends."""
    if type(value) is tuple:
        return sum_amounts(value, field.money_format)
    is_converted = field.money_format or field.derivation
    return parse_number(parse_amount(value, field.money_format) if is_converted else value)


def normalize_currency(value: Scalar) -> str:
    """Return the key of `value` in `Field.currency_factors`."""
    return normalize_category(value).upper()


def get_currency_factor(field: Field, currency: Scalar) -> float:
    """An amount without a currency is taken as it is. One in an unknown currency is missing."""
    if currency is None or currency == "":
        return 1.0
    return field.currency_factors.get(normalize_currency(currency), math.nan)


def read_amounts(
    field: Field, values: Sequence[Any], currencies: Sequence[Scalar] | None = None
) -> NDArray[np.float64]:
    """Return `values` on the reference currency's scale, with NaN for each that is unusable.

    `currencies` holds each event's value at `field.currency_path`, if the field has one.
    """
    amounts = parse_amounts(values, field.money_format)
    if field.sentinels:
        amounts[np.isin(amounts, field.sentinels)] = np.nan
    if field.currency_factors and currencies is not None:
        factors = {currency: get_currency_factor(field, currency) for currency in set(currencies)}
        with np.errstate(over="ignore"):
            amounts *= np.fromiter(map(factors.__getitem__, currencies), float, len(amounts))
    return amounts


class NumberConverter:
    """Does the work of `read_amounts` on the decoder's columns. It copies only what it changes."""

    def __init__(self, layout: Layout) -> None:
        number_fields = [field for field in layout.features if field.kind == "number"]
        category_fields = [field for field in layout.features if field.kind == "category"]
        category_indices = {field.path: index for index, field in enumerate(category_fields)}
        self._sentinels = {i: f.sentinels for i, f in enumerate(number_fields) if f.sentinels}
        self._conversions = []
        for index, field in enumerate(number_fields):
            if field.currency_path:
                category_index = category_indices[field.currency_path]
                currencies = category_fields[category_index].category_frequencies
                # The last two codes are those of any other currency and, as -1, of none.
                factors = [*(get_currency_factor(field, text) for text in currencies), math.nan, 1]
                self._conversions.append((index, category_index, np.array(factors)))

    def remove_sentinels(self, numbers: NDArray[np.float64]) -> NDArray[np.float64]:
        numbers = numbers.copy() if self._sentinels else numbers
        for index, sentinels in self._sentinels.items():
            for sentinel in sentinels:
                numbers[numbers[:, index] == sentinel, index] = np.nan
        return numbers

    def convert_currencies(
        self, numbers: NDArray[np.float64], codes: NDArray[np.int64]
    ) -> NDArray[np.float64]:
        numbers = numbers.copy() if self._conversions else numbers
        for index, category_index, factors in self._conversions:
            with np.errstate(over="ignore"):
                numbers[:, index] *= factors[codes[:, category_index]]
        return numbers
