"""Distinguishes measurements from identifiers, counters, timestamps and free text."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skewline.events.masking import is_private_text
from skewline.events.sensitive_names import split_words

_WORD_PATTERN = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_CODE_WORDS = {
    *("id", "uuid", "guid", "key", "ref", "reference", "number", "no", "nr", "code", "mcc", "bin"),
    *("iin", "zip", "zipcode", "postcode", "phone", "pan", "iban", "account", "acct", "ssn"),
}
_COUNTER_WORDS = {"seq", "sequence", "offset", "index", "idx", "row", "serial", "nonce", "counter"}
_MONEY_WORDS = {"amount", "amt", "balance", "price", "cost", "cents", "units", "minor", "limit"}
_DATE_PATTERN = re.compile(
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.](\d\d?|[A-Za-z]{3})[-/.]\d{2,4}|\d\d?:\d\d"
)
_MIN_SAMPLE_COUNT = 20
_PERIODS_BY_NAME = {
    re.compile(rf"(?<![^_])(?:{words})(?![^_])"): period
    for words, period in {
        "seconds?_of_(?:the_)?day|time_of_day|seconds_since_midnight": 86_400,
        "minutes?_of_(?:the_)?day|minutes_since_midnight": 1440,
        "day_?of_?year|doy": 366,
        "hour_?of_?week": 168,
        "minute|second|week(?:_?of_?year)?": 60,
        "day(?:_?of_?month)?|dom": 31,
        "hour(?:_?of_?day)?|hr|hh|hora|heure|stunde": 24,
        "month": 12,
        "week_?day|day_?of_?week|dow": 7,
    }.items()
}
_UNNAMED_PERIODS = (7, 12, 24, 31, 60, 168, 366)


def _get_last_word(name: str) -> str:
    words = _WORD_PATTERN.findall(name)
    return words[-1].lower() if words else ""


def is_code_name(name: str) -> bool:
    """Whether integers in the field `name` are codes, such as merchant ids, not quantities."""
    return _get_last_word(name) in _CODE_WORDS


def is_money_name(name: str) -> bool:
    return _get_last_word(name) in _MONEY_WORDS


def is_cycle(name: str, numbers: NDArray[np.float64]) -> bool:
    """Whether `numbers` (in arrival order) rise and wrap around, as the hour of the day does.

    A short sample covers a part of one cycle, and then only the name shows it.
    """
    lowest, highest = numbers.min(), numbers.max()
    if lowest < 0 or highest > max(_PERIODS_BY_NAME.values()):
        return False
    words = split_words(name)
    if any(
        highest <= period and pattern.search(words) for pattern, period in _PERIODS_BY_NAME.items()
    ):
        return True
    steps = np.diff(numbers)
    # A file can also list its newest row first.
    direction = np.sign(np.sign(steps).sum())
    return any(
        0.75 * period <= highest <= period
        and abs(np.sign(steps).sum()) > np.count_nonzero(steps) / 2
        and (direction * steps < -period / 2).any()
        for period in _UNNAMED_PERIODS
    )


def get_numeric_exclusion_reason(name: str, numbers: NDArray[np.float64]) -> str | None:
    """Return why `numbers` (in arrival order) are not measurements, or None if they are."""
    # In minor units or in rupiah, an amount can look like an id or a time.
    if is_money_name(name):
        return None
    sorted_numbers = np.sort(numbers)
    # Seconds, milliseconds, microseconds or nanoseconds since 1970, from 2001 to 2049, or a mix.
    time_count = sum(
        sorted_numbers.searchsorted(2.5e9 * unit, "right") - sorted_numbers.searchsorted(1e9 * unit)
        for unit in (1, 1e3, 1e6, 1e9)
    )
    if time_count >= 0.9 * len(numbers):
        return "timestamp"
    are_integers = bool((numbers == np.round(numbers)).all())
    if len(numbers) < _MIN_SAMPLE_COUNT or is_cycle(name, numbers):
        return None
    distinct_fraction = (1 + np.count_nonzero(np.diff(sorted_numbers))) / len(numbers)
    if distinct_fraction > 0.05 and _is_mostly_monotonic(numbers):
        return "counter"
    if not are_integers or distinct_fraction <= 0.98:
        return None
    if _get_last_word(name) in _COUNTER_WORDS:
        return "counter"
    low_quantile, high_quantile = np.quantile(numbers, [0.05, 0.95])
    return "identifier" if low_quantile >= 1e7 and high_quantile < 20 * low_quantile else None


def _is_mostly_monotonic(numbers: NDArray[np.float64]) -> bool:
    """Whether `numbers` mostly increase or decrease, allowing for jumps between partitions."""
    step_signs = np.sign(np.diff(numbers))
    nonzero_step_count = np.count_nonzero(step_signs)
    if (
        nonzero_step_count >= _MIN_SAMPLE_COUNT - 1
        and abs(step_signs.sum()) > 0.8 * nonzero_step_count
    ):
        return True
    ranks = np.unique(numbers, return_inverse=True)[1]
    # The correlation of the ranks with the positions.
    x, y = ranks - ranks.mean(), np.arange(len(ranks)) - (len(ranks) - 1) / 2
    return bool(abs(x @ y) > 0.95 * np.sqrt((x @ x) * (y @ y)))


def are_dates(values: Sequence[Any]) -> bool:
    first_values = values[:50]
    return sum(
        type(value) is str and bool(_DATE_PATTERN.match(value)) for value in first_values
    ) > 0.8 * len(first_values)


def are_private(values: Sequence[Any]) -> bool:
    """Whether most of `values` hold an e-mail address, a card number or an IBAN."""
    spaced_values = values[:: 1 + len(values) // 50]
    return 2 * sum(is_private_text(str(value)) for value in spaced_values) > len(spaced_values)


def are_free_text(values: Sequence[Any]) -> bool:
    first_values = values[:50]
    return sum(str(value).count(" ") >= 3 for value in first_values) > 0.5 * len(first_values)
