"""Distinguishes whole numbers that are codes from those that are measurements."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skewline.events.money import parse_amounts
from skewline.features import field_roles, field_types
from skewline.features.category_values import MAX_SMALL_CATEGORY_VALUES

_MIN_SAMPLE_COUNT = 50
_MIN_LONG_CODE = 1e12
_MIN_INEXACT_FLOAT = 2**53
_MIN_TIME_RANGE_SPAN_RATIO = 1.02
"""About a year. The times of recent batches repeat too, but lie closer together."""
_MIN_SHORT_CODE = 1000
_MAX_MAGNITUDE_RATIO = 6.0
"""Of the 90th to the 25th percentile. Codes that are drawn uniformly from 0 upwards have 3.6."""
_MIN_MEDIAN_GAP = 4
_MIN_FRAUD_COUNT, _MIN_SPIKE_FRAUD_COUNT, _MIN_SPIKE_LIFT = 12, 4, 5.0
_MIN_SPIKED_VALUE_COUNT = 15


def are_codes(name: str, numbers: NDArray[np.float64], fraud_values: Sequence[Any]) -> bool:
    """Whether the order and the size of `numbers`, a sample of the field `name`, mean nothing."""
    if (numbers % 1).any():
        return False
    is_quantity = field_roles.is_relative_quantity_name(name)
    if field_types.is_code_name(name) and not is_quantity:
        return True
    values, counts = np.unique(numbers, return_counts=True)
    # A flag is the same feature either way.
    if values[0] >= 0 and values[-1] <= 1:
        return False
    # As floats, neighbouring codes of this size are even equal.
    if np.median(np.abs(values)) >= _MIN_INEXACT_FLOAT and _have_one_width(values):
        return not field_roles.is_amount_name((name,))
    if field_roles.is_measurement_name(name):
        return False
    # `amount_local_currency` is told from `amount_currency` by its number of values.
    if field_roles.is_category_name(name) and not (
        field_roles.is_amount_name((name,)) and len(values) > MAX_SMALL_CATEGORY_VALUES
    ):
        return True
    if field_types.is_cycle(name, numbers):
        return False
    if len(numbers) < _MIN_SAMPLE_COUNT or len(values) < 2 or _are_round(values):
        return False
    if np.median(np.abs(values)) >= _MIN_LONG_CODE and _have_one_width(values):
        return True
    # A measurement that repeats its values also takes those between them.
    is_repeated = counts[counts > 1].sum() > len(numbers) / 2
    return bool(is_repeated) and (
        _are_sparse_codes(values, counts) or _has_fraud_spikes(values, counts, fraud_values)
    )


def are_codes_in_time_range(name: str, numbers: NDArray[np.float64]) -> bool:
    """Whether `numbers`, which could all be times since 1970, are codes of that size."""
    if (numbers % 1).any() or field_roles.is_time_name(name):
        return False
    if field_types.is_code_name(name) or field_roles.is_category_name(name):
        return True
    values = np.unique(numbers)
    return bool(
        len(numbers) >= max(_MIN_SAMPLE_COUNT, 3 * len(values))
        and values[-1] > _MIN_TIME_RANGE_SPAN_RATIO * values[0]
        and _have_one_width(values)
        and not _are_round(values)
    )


def _are_round(values: NDArray[np.float64]) -> bool:
    """Prices and limits repeat a few values too: 500, 1250, 1999."""
    exact_values = values[np.abs(values) < _MIN_INEXACT_FLOAT]
    is_round = (exact_values % 5 == 0) | (exact_values % 50 == 49)
    return bool(is_round.sum() > 0.8 * len(values))


def _have_one_width(values: NDArray[np.float64]) -> bool:
    """A measurement that belongs to an entity, such as its city's population, varies more."""
    low_quantile, high_quantile = np.quantile(np.abs(values), [0.25, 0.9])
    return bool(
        low_quantile >= _MIN_SHORT_CODE and high_quantile <= _MAX_MAGNITUDE_RATIO * low_quantile
    )


def _are_sparse_codes(values: NDArray[np.float64], counts: NDArray[np.intp]) -> bool:
    gaps = np.diff(values)
    # Multiples of a unit, such as 3600 or 1024, are measurements.
    has_unit = len(values) > 2 and gaps.min() > 1 and not (gaps % gaps.min()).any()
    # With a few frequent values among unique ones, it is a measurement with defaults.
    has_mostly_repeats = 4 * np.count_nonzero(counts > 1) > len(values)
    return bool(
        _have_one_width(values)
        and has_mostly_repeats
        and not has_unit
        and np.median(gaps) >= _MIN_MEDIAN_GAP
    )


def _has_fraud_spikes(
    values: NDArray[np.float64], counts: NDArray[np.intp], fraud_values: Sequence[Any]
) -> bool:
    """Whether most frauds have a few values whose neighbours are harmless, as in shops 1 to 60."""
    is_consecutive = values[-1] - values[0] < 2 * len(values)
    if (
        len(fraud_values) < _MIN_FRAUD_COUNT
        or len(values) < _MIN_SPIKED_VALUE_COUNT
        or not is_consecutive
    ):
        return False
    fraud_numbers = parse_amounts(fraud_values, None)
    fraud_counts = (fraud_numbers == values[:, None]).sum(axis=1)
    lifts = fraud_counts / len(fraud_numbers) / (counts / counts.sum())
    is_spike = (
        (fraud_counts[1:-1] >= _MIN_SPIKE_FRAUD_COUNT)
        & (lifts[1:-1] >= _MIN_SPIKE_LIFT)
        & (lifts[1:-1] >= _MIN_SPIKE_LIFT * np.maximum(lifts[:-2], lifts[2:]))
    )
    return bool(2 * fraud_counts[1:-1][is_spike].sum() > len(fraud_numbers))
